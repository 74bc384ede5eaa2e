// A sum over the work-group, as a tree in local memory. All threads call it, and all get the result.

var<workgroup> partial_sums: array<vec4f, THREADS>;

fn sum_of_all(value: vec4f, thread: u32) -> vec4f {
    partial_sums[thread] = value;
    workgroupBarrier();
    for (var reach = THREADS / 2; reach > 0; reach /= 2) {
        if thread < reach {
            partial_sums[thread] += partial_sums[thread + reach];
        }
        workgroupBarrier();
    }
    let sum = partial_sums[0];
    workgroupBarrier();
    return sum;
}
