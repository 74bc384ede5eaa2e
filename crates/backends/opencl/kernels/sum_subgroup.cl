// A sum over the work-group, by subgroups. All threads call it, and all get the result.

float4 sum_of_all(float4 value, local float4 *partial_sums) {
    float4 partial_sum = (float4)(
        sub_group_reduce_add(value.x), sub_group_reduce_add(value.y),
        sub_group_reduce_add(value.z), sub_group_reduce_add(value.w)
    );
    if (get_sub_group_local_id() == 0) {
        partial_sums[get_sub_group_id()] = partial_sum;
    }
    sync();
    float4 sum = 0;
    for (uint i = 0; i < get_num_sub_groups(); i++) {
        sum += partial_sums[i];
    }
    sync();
    return sum;
}
