// A projection of one row, for decoding. A work-group makes eight outputs, and its threads read neighbouring runs of
// their weights.

fn four_products(first: u32, index: u32, inputs: Run) -> vec4f {
    return vec4(
        run_dot(weight_run(first, index), inputs),
        run_dot(weight_run(first + 1, index), inputs),
        run_dot(weight_run(first + 2, index), inputs),
        run_dot(weight_run(first + 3, index), inputs),
    );
}

@compute @workgroup_size(THREADS)
fn mat_vec(place: Place) {
    let row = place.group.x;
    let first = 8 * place.group.y;
    var low = vec4f();
    var high = vec4f();
    for (var index = place.thread; index < p.runs; index += THREADS) {
        let inputs = input_run(row, index);
        low += four_products(first, index, inputs);
        high += four_products(first + 4, index, inputs);
    }
    low = sum_of_all(low, place.thread);
    high = sum_of_all(high, place.thread);
    if place.thread < 8 {
        store(row, first + place.thread, select(low, high, place.thread >= 4)[place.thread % 4]);
    }
}
