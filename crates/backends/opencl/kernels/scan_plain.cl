// The sum of the counts of all earlier threads, and that of all threads, in local memory. All threads call it.

uint2 scan(uint count, local uint *running_sums) {
    uint thread = get_local_id(0), sum = count;
    running_sums[thread] = sum;
    sync();
    for (uint reach = 1; reach < THREADS; reach *= 2) {
        sum += thread >= reach ? running_sums[thread - reach] : 0;
        sync();
        running_sums[thread] = sum;
        sync();
    }
    uint total = running_sums[THREADS - 1];
    sync();
    return (uint2)(sum - count, total);
}
