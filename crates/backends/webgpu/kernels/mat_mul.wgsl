// A projection of many rows, for prefill. A work-group makes 64 outputs of TILE_ROWS rows, one run at a time through
// local memory. A thread sums every 16th output of every 8th row, so that its neighbours read other banks.
// The `choices` are sorted into tiles.

const THREAD_ROWS = TILE_ROWS / 8;

var<workgroup> weight_tile: array<array<vec4f, 64>, 8>;
var<workgroup> input_tile: array<array<vec4f, TILE_ROWS>, 8>;

fn row_in(slot: u32) -> u32 {
    if p.chosen != 0 {
        return choices[slot] / MAX_EXPERTS;
    }
    return slot;
}

fn load_tiles(tile: Tile, row: u32, first_output: u32, index: u32, thread: u32) {
    if thread < 64 {
        let run = weight_run(tile, first_output + thread, index);
        for (var i = 0u; i < 8; i++) {
            weight_tile[i][thread] = run[i];
        }
    } else if thread - 64 < TILE_ROWS {
        let run = input_run(tile, row, index);
        for (var i = 0u; i < 8; i++) {
            input_tile[i][thread - 64] = run[i];
        }
    }
}

@compute @workgroup_size(THREADS)
fn mat_mul(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first_slot = group.x * TILE_ROWS;
    let first_output = group.y * 64;
    var expert = 0u;
    if p.chosen != 0 {
        expert = select(choices[first_slot] % MAX_EXPERTS, MAX_EXPERTS, choices[first_slot] == NOWHERE);
    }
    let tile = tile_of(group.z, expert);
    let loaded = row_in(first_slot + thread % TILE_ROWS);
    let row = thread / 16;
    let output = thread % 16;
    var sums: array<vec4f, THREAD_ROWS>;
    for (var index = 0u; index < tile.runs; index++) {
        load_tiles(tile, loaded, first_output, index, thread);
        workgroupBarrier();
        for (var i = 0u; i < 8; i++) {
            let four = &weight_tile[i];
            let weights = mat4x4((*four)[output], (*four)[output + 16], (*four)[output + 32], (*four)[output + 48]);
            for (var j = 0u; j < THREAD_ROWS; j++) {
                sums[j] += input_tile[i][row + 8 * j] * weights;
            }
        }
        workgroupBarrier();
    }
    for (var j = 0u; j < THREAD_ROWS; j++) {
        for (var i = 0u; i < 4; i++) {
            store(tile, row_in(first_slot + row + 8 * j), first_output + output + 16 * i, sums[j][i]);
        }
    }
}
