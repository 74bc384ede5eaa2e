// A sum over the work-group, by subgroups. All threads call it, and all get the result.
//
// WGSL does not say which threads make a subgroup, so each subgroup adds up all values.

var<workgroup> summands: array<vec4f, THREADS>;

fn sum_of_all(value: vec4f, thread: u32) -> vec4f {
    // Some drivers run narrower subgroups than they report.
    let lanes = subgroupAdd(1u);
    let lane = subgroupExclusiveAdd(1u);
    summands[thread] = value;
    workgroupBarrier();
    var sum = vec4f();
    for (var i = lane; i < THREADS; i += lanes) {
        sum += summands[i];
    }
    workgroupBarrier();
    return subgroupAdd(sum);
}
