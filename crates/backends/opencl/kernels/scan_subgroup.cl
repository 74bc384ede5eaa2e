// The sum of the counts of all earlier threads, and that of all threads, by subgroups. All threads call it.
//
// OpenCL does not say which threads make a subgroup, so each subgroup scans all counts, a stretch for each of its lanes.

uint2 scan(uint count, local uint *running_sums) {
    uint thread = get_local_id(0), len = div_ceil(THREADS, get_sub_group_size());
    uint start = len * get_sub_group_local_id(), end = min(start + len, THREADS), own = 0;
    running_sums[thread] = count;
    sync();
    for (uint i = start; i < end; i++) {
        own += running_sums[i];
    }
    sync();
    uint sum = sub_group_scan_exclusive_add(own), total = sub_group_reduce_add(own);
    if (get_sub_group_id() == 0) {
        for (uint i = start; i < end; i++) {
            sum += running_sums[i];
            running_sums[i] = sum;
        }
    }
    sync();
    return (uint2)(running_sums[thread] - count, total);
}
