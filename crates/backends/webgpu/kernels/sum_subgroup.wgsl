// A sum over the work-group, by subgroups. All threads call it, and all get the result.

var<workgroup> partial_sums: array<vec4f, THREADS>;

fn sum_of_all(value: vec4f, thread: u32) -> vec4f {
    // Some drivers run narrower subgroups than they report.
    let lanes = subgroupAdd(1u);
    let partial_sum = subgroupAdd(value);
    if thread % lanes == 0 {
        partial_sums[thread / lanes] = partial_sum;
    }
    workgroupBarrier();
    var sum = vec4f();
    for (var i = 0u; i < THREADS / lanes; i++) {
        sum += partial_sums[i];
    }
    workgroupBarrier();
    return sum;
}
