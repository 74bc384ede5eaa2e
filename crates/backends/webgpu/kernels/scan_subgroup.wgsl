// The sum of the counts of all earlier threads, and that of all threads, by subgroups. All threads call it.
//
// WGSL does not say which threads make a subgroup, so each subgroup scans all counts, a stretch for each of its lanes.

var<workgroup> running_sums: array<u32, THREADS>;

fn scan(count: u32, thread: u32) -> vec2u {
    // Some drivers run narrower subgroups than they report.
    let len = div_ceil(THREADS, subgroupAdd(1u));
    let start = len * subgroupExclusiveAdd(1u);
    let end = min(start + len, THREADS);
    running_sums[thread] = count;
    workgroupBarrier();
    var own = 0u;
    for (var i = start; i < end; i++) {
        own += running_sums[i];
    }
    workgroupBarrier();
    var sum = subgroupExclusiveAdd(own);
    let total = subgroupAdd(own);
    if subgroupMin(thread) == 0 {
        for (var i = start; i < end; i++) {
            sum += running_sums[i];
            running_sums[i] = sum;
        }
    }
    workgroupBarrier();
    return vec2(running_sums[thread] - count, total);
}
