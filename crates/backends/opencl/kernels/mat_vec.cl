// A projection of one row, for decoding. A work-group makes eight outputs, and its threads read neighbouring runs of
// their weights.

float4 four_products(const Params *p, global const uint4 *quads, uint first, uint index, Run inputs) {
    return (float4)(
        run_dot(weight_run(p, quads, first, index), inputs),
        run_dot(weight_run(p, quads, first + 1, index), inputs),
        run_dot(weight_run(p, quads, first + 2, index), inputs),
        run_dot(weight_run(p, quads, first + 3, index), inputs)
    );
}

KERNEL mat_vec(LINEAR_ARGUMENTS) {
    local float4 partial_sums[THREADS];
    uint thread = get_local_id(0), row = get_group_id(0), first = 8 * get_group_id(1);
    float4 low = 0, high = 0;
    for (uint index = thread; index < p.runs; index += THREADS) {
        Run inputs = input_run(&p, x, row, index);
        low += four_products(&p, quads, first, index, inputs);
        high += four_products(&p, quads, first + 4, index, inputs);
    }
    low = sum_of_all(low, partial_sums);
    high = sum_of_all(high, partial_sums);
    if (thread < 8) {
        float4 four = thread < 4 ? low : high;
        float2 two = thread % 4 < 2 ? four.lo : four.hi;
        store(&p, out, bias, other, row, first + thread, thread % 2 ? two.y : two.x);
    }
}
