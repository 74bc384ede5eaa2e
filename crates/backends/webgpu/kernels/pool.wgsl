// The mean of each run of rows, or their sum by a route's weights.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage> routes: array<f32>;

@compute @workgroup_size(THREADS)
fn pool(place: Place) {
    let row = place.group.y;
    let column = column_of(place);
    if column < p.width {
        var sum = 0.0;
        for (var i = 0u; i < p.count; i++) {
            var weight = 1 / f32(p.count);
            if p.route_stride != 0 {
                weight = routes[row * p.route_stride + p.count + i];
            }
            sum += weight * x[(row * p.count + i) * p.stride + column];
        }
        out[row * p.stride + column] = sum;
    }
}
