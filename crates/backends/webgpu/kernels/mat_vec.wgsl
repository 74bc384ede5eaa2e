// A projection of one row, for decoding. A work-group makes eight outputs, and its threads read neighbouring runs of
// their weights. The `choices` are the routes.

fn four_products(tile: Tile, first: u32, index: u32, inputs: Run) -> vec4f {
    return vec4(
        run_dot(weight_run(tile, first, index), inputs),
        run_dot(weight_run(tile, first + 1, index), inputs),
        run_dot(weight_run(tile, first + 2, index), inputs),
        run_dot(weight_run(tile, first + 3, index), inputs),
    );
}

@compute @workgroup_size(THREADS)
fn mat_vec(place: Place) {
    let row = place.group.x;
    let first = 8 * place.group.y;
    var expert = 0u;
    if p.chosen != 0 {
        expert = u32(bitcast<f32>(choices[row / p.chosen * 32 * div_ceil(p.chosen, 16) + row % p.chosen]));
    }
    let tile = tile_of(place.group.z, expert);
    var low = vec4f();
    var high = vec4f();
    for (var index = place.thread; index < tile.runs; index += THREADS) {
        let inputs = input_run(tile, row, index);
        low += four_products(tile, first, index, inputs);
        high += four_products(tile, first + 4, index, inputs);
    }
    low = sum_of_all(low, place.thread);
    high = sum_of_all(high, place.thread);
    if place.thread < 8 {
        store(tile, row, first + place.thread, select(low, high, place.thread >= 4)[place.thread % 4]);
    }
}
