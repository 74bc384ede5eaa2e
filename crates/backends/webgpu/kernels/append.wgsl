// Stores keys (in the first layer of work-groups) and values (in the second) as records of the cache.
// A thread stores two runs of one head, since their scales share a word.

@group(0) @binding(1) var<storage, read_write> cache: array<u32>;
@group(0) @binding(3) var<storage> keys: array<f32>;
@group(0) @binding(4) var<storage> values: array<f32>;

var<private> run: array<f32, 32>;

fn read_run(is_value: bool, row: u32, head: u32, index: u32) {
    for (var i = 0u; i < 32; i++) {
        let column = 32 * index + i;
        run[i] = 0;
        if is_value && column < p.value_len {
            run[i] = values[row * p.value_stride + head * p.value_len + column];
        } else if !is_value && column < p.key_len {
            run[i] = keys[row * p.key_stride + head * p.key_len + column];
        }
    }
}

// The first value of the greatest magnitude.
fn extreme() -> f32 {
    var found = 0.0;
    for (var i = 0u; i < 32; i++) {
        found = select(found, run[i], abs(run[i]) > abs(found));
    }
    return clamp(found, -F16_MAX, F16_MAX);
}

// The bound keeps a compiler from fusing the product with the sum that follows.
fn four_scaled(first: u32, inverse: f32, bound: f32) -> vec4f {
    let four = clamp(vec4(run[first], run[first + 1], run[first + 2], run[first + 3]), vec4(-F16_MAX), vec4(F16_MAX));
    return clamp(four * inverse, vec4(-bound), vec4(bound));
}

fn pack_bytes(bytes: vec4u) -> u32 {
    return dot(bytes & vec4(255u), vec4u(1, 1 << 8, 1 << 16, 1 << 24));
}

// Writes the run's body in the row that starts at a word, and returns its step.
fn store_run(cache_type: u32, row: u32, index: u32) -> f32 {
    var step = 0.0;
    if cache_type == F32 {
        for (var i = 0u; i < 32; i++) {
            cache[row + 32 * index + i] = bitcast<u32>(run[i]);
        }
    } else if cache_type == F16 {
        for (var i = 0u; i < 16; i++) {
            cache[row + 16 * index + i] = pack_nearest(vec2(run[2 * i], run[2 * i + 1]));
        }
    } else if cache_type == Q8_0 {
        step = quotient(abs(extreme()), 127);
        let inverse = quotient(1, step);
        for (var i = 0u; i < 8; i++) {
            let scaled = four_scaled(4 * i, inverse, 127);
            cache[row + 8 * index + i] = pack_bytes(vec4u(vec4i(sign(scaled) * floor(abs(scaled) + 0.49999997))));
        }
    } else {
        step = extreme() * -0.125;
        let inverse = quotient(1, step);
        for (var i = 0u; i < 4; i++) {
            let low = min(vec4u(four_scaled(4 * i, inverse, 8) + 8.5), vec4(15u));
            let high = min(vec4u(four_scaled(16 + 4 * i, inverse, 8) + 8.5), vec4(15u));
            cache[row + 4 * index + i] = pack_bytes(low | (high << vec4(4u)));
        }
    }
    return step;
}

@compute @workgroup_size(THREADS)
fn append(place: Place) {
    let is_value = place.group.z == 1;
    let cache_type = select(KEY_TYPE, VALUE_TYPE, is_value);
    let runs = div_ceil(select(p.key_len, p.value_len, is_value), 32);
    let head = column_of(place) / div_ceil(runs, 2);
    let pair = column_of(place) % div_ceil(runs, 2);
    let token = tables[p.places + place.group.y];
    if head >= p.heads || token == NOWHERE {
        return;
    }
    let record = ((token / PAGE_LEN * p.heads + head) * PAGE_LEN + token % PAGE_LEN) * p.record_quads;
    var steps: array<f32, 2>;
    for (var index = 2 * pair; index < min(2 * pair + 2, runs); index++) {
        read_run(is_value, place.group.y, p.first_head + head, index);
        steps[index % 2] = store_run(cache_type, 4 * (record + select(0, p.value_start, is_value)), index);
    }
    if cache_type == Q8_0 || cache_type == Q4_0 {
        cache[4 * (record + select(p.key_rests, p.value_rests, is_value)) + pair] = pack_nearest(vec2(steps[0], steps[1]));
    }
}
