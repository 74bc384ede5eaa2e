// Puts runs of rows side by side.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;

@compute @workgroup_size(THREADS)
fn join(place: Place) {
    let row = place.group.y;
    let column = column_of(place);
    if column < p.count * p.x_width {
        let x_row = row * p.count + column / p.x_width;
        out[row * p.stride + p.first_column + column] = x[x_row * p.x_stride + column % p.x_width];
    }
}
