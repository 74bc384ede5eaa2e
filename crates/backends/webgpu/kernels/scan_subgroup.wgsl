// The sum of the counts of all earlier threads, and that of all threads, by subgroups. All threads call it.

var<workgroup> subgroup_sums: array<u32, THREADS>;

fn scan(count: u32, thread: u32) -> vec2u {
    // Some drivers run narrower subgroups than they report.
    let lanes = subgroupAdd(1u);
    var sums = vec2(subgroupExclusiveAdd(count), 0);
    if thread % lanes == lanes - 1 {
        subgroup_sums[thread / lanes] = sums.x + count;
    }
    workgroupBarrier();
    for (var i = 0u; i < THREADS / lanes; i++) {
        sums += vec2(u32(i < thread / lanes), 1) * subgroup_sums[i];
    }
    workgroupBarrier();
    return sums;
}
