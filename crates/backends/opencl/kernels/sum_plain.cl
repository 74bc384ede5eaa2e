// A sum over the work-group, as a tree in local memory. All threads call it, and all get the result.

float4 sum_of_all(float4 value, local float4 *partial_sums) {
    uint thread = get_local_id(0);
    partial_sums[thread] = value;
    sync();
    for (uint reach = THREADS / 2; reach > 0; reach /= 2) {
        if (thread < reach) {
            partial_sums[thread] += partial_sums[thread + reach];
        }
        sync();
    }
    float4 sum = partial_sums[0];
    sync();
    return sum;
}
