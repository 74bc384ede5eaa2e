// The Walsh-Hadamard transform of one stretch of a head, for a quantized cache.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;

var<workgroup> stretch: array<f32, 2048>;

@compute @workgroup_size(THREADS)
fn hadamard(place: Place) {
    // FXC takes a parameter to differ between threads once it has ended a loop that does.
    let len = p.len;
    let start = place.group.y * p.stride + place.group.x * len;
    for (var i = place.thread; i < len; i += THREADS) {
        stretch[i] = x[start + i];
    }
    workgroupBarrier();
    for (var distance = 1u; distance < len; distance *= 2) {
        for (var pair = place.thread; pair < len / 2; pair += THREADS) {
            let i = pair / distance * 2 * distance + pair % distance;
            let a = stretch[i];
            let b = stretch[i + distance];
            stretch[i] = a + b;
            stretch[i + distance] = a - b;
        }
        workgroupBarrier();
    }
    for (var i = place.thread; i < len; i += THREADS) {
        out[start + i] = stretch[i] * p.scale;
    }
}
