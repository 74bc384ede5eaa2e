// The mean of each run of rows.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;

@compute @workgroup_size(THREADS)
fn pool(place: Place) {
    let row = place.group.y;
    let column = column_of(place);
    if column < p.width {
        var sum = 0.0;
        for (var i = 0u; i < p.count; i++) {
            sum += x[(row * p.count + i) * p.stride + column];
        }
        out[row * p.stride + column] = sum / f32(p.count);
    }
}
