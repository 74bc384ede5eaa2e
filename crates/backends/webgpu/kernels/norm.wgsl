// RMS or layer normalisation. A work-group takes one group of one row.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage> weight: array<f32>;
@group(0) @binding(5) var<storage> bias: array<f32>;

@compute @workgroup_size(THREADS)
fn norm(place: Place) {
    let start = place.group.y * p.stride + place.group.x * p.len;
    var mean = 0.0;
    if p.centers != 0 {
        for (var i = place.thread; i < p.len; i += THREADS) {
            mean += x[start + i];
        }
        mean = sum_of_all(vec4(mean), place.thread).x / f32(p.len);
    }
    var squares = 0.0;
    for (var i = place.thread; i < p.len; i += THREADS) {
        squares += (x[start + i] - mean) * (x[start + i] - mean);
    }
    let scale = inverseSqrt(sum_of_all(vec4(squares), place.thread).x / f32(p.len) + p.epsilon);
    for (var i = place.thread; i < p.len; i += THREADS) {
        var value = (x[start + i] - mean) * scale * weight[i];
        if p.has_bias != 0 {
            value += bias[i];
        }
        out[start + i] = value;
    }
}
