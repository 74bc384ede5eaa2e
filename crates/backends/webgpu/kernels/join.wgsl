// Copies evenly spaced stretches of columns.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;

@compute @workgroup_size(THREADS)
fn join(place: Place) {
    let row = place.group.y;
    let stretch = column_of(place) / p.len;
    let column = column_of(place) % p.len;
    if stretch < p.count {
        out[row * p.stride + p.first + stretch * p.step + column] = x[row * p.x_stride + p.x_first + stretch * p.x_step + column];
    }
}
