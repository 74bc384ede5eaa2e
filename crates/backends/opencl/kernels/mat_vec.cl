// A projection of one row, for decoding. A work-group makes eight outputs, and its threads read neighbouring runs of
// their weights. The `choices` are the routes.

float4 four_products(const Params *p, Tile tile, global const uint4 *quads, uint first, uint index, Run inputs) {
    return (float4)(
        run_dot(weight_run(p, tile, quads, first, index), inputs),
        run_dot(weight_run(p, tile, quads, first + 1, index), inputs),
        run_dot(weight_run(p, tile, quads, first + 2, index), inputs),
        run_dot(weight_run(p, tile, quads, first + 3, index), inputs)
    );
}

KERNEL mat_vec(LINEAR_ARGUMENTS) {
    local float4 partial_sums[THREADS];
    uint thread = get_local_id(0), row = get_group_id(0), first = 8 * get_group_id(1);
    uint expert = p.chosen ? as_float(choices[row / p.chosen * 32 * div_ceil(p.chosen, 16) + row % p.chosen]) : 0;
    Tile tile = tile_of(&p, expert);
    float4 low = 0, high = 0;
    for (uint index = thread; index < tile.runs; index += THREADS) {
        Run inputs = input_run(&p, tile, x, row, index);
        low += four_products(&p, tile, quads, first, index, inputs);
        high += four_products(&p, tile, quads, first + 4, index, inputs);
    }
    low = sum_of_all(low, partial_sums);
    high = sum_of_all(high, partial_sums);
    if (thread < 8) {
        float4 four = thread < 4 ? low : high;
        float2 two = thread % 4 < 2 ? four.lo : four.hi;
        store(&p, tile, out, bias, other, row, first + thread, thread % 2 ? two.y : two.x);
    }
}
