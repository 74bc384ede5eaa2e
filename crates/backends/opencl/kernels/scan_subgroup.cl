// The sum of the counts of all earlier threads, and that of all threads, by subgroups. All threads call it.

uint2 scan(uint count, local uint *subgroup_sums) {
    uint2 sums = (uint2)(sub_group_scan_exclusive_add(count), 0);
    if (get_sub_group_local_id() == get_sub_group_size() - 1) {
        subgroup_sums[get_sub_group_id()] = sums.x + count;
    }
    sync();
    for (uint i = 0; i < get_num_sub_groups(); i++) {
        sums += (uint2)(i < get_sub_group_id(), 1) * subgroup_sums[i];
    }
    sync();
    return sums;
}
