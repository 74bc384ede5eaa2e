// A projection of many rows, for prefill. A work-group makes 64 outputs of TILE_ROWS rows, one run at a time through
// local memory. A thread sums every 16th output of every 8th row, so that its neighbours read other banks.

const THREAD_ROWS = TILE_ROWS / 8;

var<workgroup> weight_tile: array<array<vec4f, 64>, 8>;
var<workgroup> input_tile: array<array<vec4f, TILE_ROWS>, 8>;

fn load_tiles(first_row: u32, first_output: u32, index: u32, thread: u32) {
    if thread < 64 {
        let run = weight_run(first_output + thread, index);
        for (var i = 0u; i < 8; i++) {
            weight_tile[i][thread] = run[i];
        }
    } else if thread - 64 < TILE_ROWS {
        let run = input_run(first_row + thread - 64, index);
        for (var i = 0u; i < 8; i++) {
            input_tile[i][thread - 64] = run[i];
        }
    }
}

@compute @workgroup_size(THREADS)
fn mat_mul(place: Place) {
    let first_row = place.group.x * TILE_ROWS;
    let first_output = place.group.y * 64;
    let row = place.thread / 16;
    let output = place.thread % 16;
    var sums: array<vec4f, THREAD_ROWS>;
    for (var index = 0u; index < p.runs; index++) {
        load_tiles(first_row, first_output, index, place.thread);
        workgroupBarrier();
        for (var i = 0u; i < 8; i++) {
            let tile = &weight_tile[i];
            let weights = mat4x4((*tile)[output], (*tile)[output + 16], (*tile)[output + 32], (*tile)[output + 48]);
            for (var j = 0u; j < THREAD_ROWS; j++) {
                sums[j] += input_tile[i][row + 8 * j] * weights;
            }
        }
        workgroupBarrier();
    }
    for (var j = 0u; j < THREAD_ROWS; j++) {
        for (var i = 0u; i < 4; i++) {
            store(first_row + row + 8 * j, first_output + output + 16 * i, sums[j][i]);
        }
    }
}
