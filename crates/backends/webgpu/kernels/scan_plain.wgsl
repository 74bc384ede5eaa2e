// The sum of the counts of all earlier threads, and that of all threads, in local memory. All threads call it.

var<workgroup> running_sums: array<u32, THREADS>;

fn scan(count: u32, thread: u32) -> vec2u {
    var sum = count;
    running_sums[thread] = sum;
    workgroupBarrier();
    for (var reach = 1u; reach < THREADS; reach *= 2) {
        if thread >= reach {
            sum += running_sums[thread - reach];
        }
        workgroupBarrier();
        running_sums[thread] = sum;
        workgroupBarrier();
    }
    let total = running_sums[THREADS - 1];
    workgroupBarrier();
    return vec2(sum - count, total);
}
