// A projection of many rows, for prefill. A work-group makes 64 outputs of TILE_ROWS rows, one run at a time through
// local memory. A thread sums every 16th output of every 8th row, so that its neighbours read other banks.
// The `choices` are sorted into tiles.

#define THREAD_ROWS (TILE_ROWS / 8)

// Writes a run down a column of a tile that is `width` wide.
void put_run(Run run, local float4 *to, uint width) {
    float4 fours[8] = {
        run.low.s0123, run.low.s4567, run.low.s89ab, run.low.scdef,
        run.high.s0123, run.high.s4567, run.high.s89ab, run.high.scdef,
    };
    for (uint i = 0; i < 8; i++) {
        to[i * width] = fours[i];
    }
}

uint row_in(const Params *p, global const uint *choices, uint slot) {
    return p->chosen ? choices[slot] / MAX_EXPERTS : slot;
}

KERNEL mat_mul(LINEAR_ARGUMENTS) {
    local float4 weight_tile[8 * 64], input_tile[8 * TILE_ROWS];
    uint thread = get_local_id(0), first_slot = get_group_id(0) * TILE_ROWS, first_output = get_group_id(1) * 64;
    uint row = thread / 16, output = thread % 16;
    uint loaded = row_in(&p, choices, first_slot + thread % TILE_ROWS), choice = p.chosen ? choices[first_slot] : 0;
    Tile tile = tile_of(&p, choice == NOWHERE ? MAX_EXPERTS : choice % MAX_EXPERTS);
    float4 sums[THREAD_ROWS] = {0};
    for (uint index = 0; index < tile.runs; index++) {
        if (thread < 64) {
            put_run(weight_run(&p, tile, quads, first_output + thread, index), weight_tile + thread, 64);
        } else if (thread - 64 < TILE_ROWS) {
            put_run(input_run(&p, tile, x, loaded, index), input_tile + thread - 64, TILE_ROWS);
        }
        sync();
        for (uint i = 0; i < 8; i++) {
            local const float4 *weights = weight_tile + 64 * i + output;
            float16 four = (float16)(weights[0], weights[16], weights[32], weights[48]);
            #pragma unroll
            for (uint j = 0; j < THREAD_ROWS; j++) {
                float4 inputs = input_tile[TILE_ROWS * i + row + 8 * j];
                sums[j] = sums[j] + inputs.x * four.s048c + inputs.y * four.s159d + inputs.z * four.s26ae + inputs.w * four.s37bf;
            }
        }
        sync();
    }
    for (uint j = 0; j < THREAD_ROWS; j++) {
        uint stored = row_in(&p, choices, first_slot + row + 8 * j);
        float four[4] = {sums[j].x, sums[j].y, sums[j].z, sums[j].w};
        for (uint i = 0; i < 4; i++) {
            store(&p, tile, out, bias, other, stored, first_output + output + 16 * i, four[i]);
        }
    }
}
