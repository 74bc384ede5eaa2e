// The gated delta rule. A work-group takes some columns of one head's matrix through a sequence's rows. The lanes of a
// column each keep a run of it in registers. All that a row needs is summed over them at once: since the new matrix is
// the old one and a multiple of the key, so is its product with the query.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> qkv: array<f32>;
@group(0) @binding(4) var<storage> decays: array<f32>;
@group(0) @binding(5) var<storage> rates: array<f32>;
@group(0) @binding(6) var<storage> terms: array<f32>;
@group(0) @binding(8) var<storage, read_write> state: array<vec4f>;

// The row's query and then its key, each filled up with zeros to a run for every lane.
var<workgroup> fours: array<vec4f, MAX_KEY_LEN / 2>;
// A thread's products of its run with the query and the key, and of those two with themselves.
var<workgroup> products: array<vec4f, THREADS>;
// The same of the query with the key.
var<workgroup> overlaps: array<f32, THREADS>;

var<private> memory: array<vec4f, 8>;

fn load_heads(row: u32, key_head: u32, thread: u32) {
    for (var i = thread; i < 16 * p.lanes; i += THREADS) {
        let start = row * p.qkv_stride + (i / (8 * p.lanes) * p.key_heads + key_head) * p.key_len;
        let columns = 4 * (i % (8 * p.lanes)) + vec4u(0, 1, 2, 3);
        let at = start + min(columns, vec4(p.key_len - 1));
        fours[i] = select(vec4f(), vec4(qkv[at.x], qkv[at.y], qkv[at.z], qkv[at.w]), columns < vec4(p.key_len));
    }
}

// The logarithm is not exact enough near one.
fn softplus(x: f32) -> f32 {
    let small = exp(-abs(x));
    return max(x, 0) + select(log(1 + small), small * (1 - small * (0.5 - small * (1.0 / 3 - small / 4))), small < 0.04);
}

fn keep(start: u32) {
    for (var i = 0u; i < 8; i++) {
        state[start + i * THREADS] = memory[i];
    }
}

@compute @workgroup_size(THREADS)
fn delta(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let segment = segment_at(group.z);
    let head = p.first_head + group.y;
    let columns = THREADS / p.lanes;
    let column = group.x * columns + thread % columns;
    let lane = thread / columns;
    let head_len = div_ceil(p.value_len, columns) * 8 * THREADS;
    let start = group.y * head_len + group.x * 8 * THREADS + thread;
    for (var i = 0u; i < 8; i++) {
        memory[i] = select(vec4f(), state[segment.page * p.heads * head_len + start + i * THREADS], segment.has_past);
    }
    for (var row = segment.start; row < segment.end; row++) {
        let kept = exp(terms[head] * softplus(decays[row * p.rate_stride + head] + terms[p.value_heads + head]));
        let rate = sigmoid(rates[row * p.rate_stride + head]);
        let value = qkv[row * p.qkv_stride + 2 * p.key_heads * p.key_len + head * p.value_len + min(column, p.value_len - 1)];
        load_heads(row, head % p.key_heads, thread);
        workgroupBarrier();
        var key: array<vec4f, 8>;
        var sums = vec4f();
        var overlap = 0.0;
        for (var i = 0u; i < 8; i++) {
            let query = fours[8 * lane + i];
            key[i] = fours[8 * (p.lanes + lane) + i];
            sums += vec4(dot(memory[i], query), dot(memory[i], key[i]), dot(query, query), dot(key[i], key[i]));
            overlap += dot(query, key[i]);
        }
        products[thread] = sums;
        overlaps[thread] = overlap;
        workgroupBarrier();
        sums = vec4f();
        overlap = 0;
        for (var i = thread % columns; i < THREADS; i += columns) {
            sums += products[i];
            overlap += overlaps[i];
        }
        let scales = inverseSqrt(sums.zw + p.epsilon);
        let correction = rate * (value - kept * sums.y * scales.y) * scales.y;
        for (var i = 0u; i < 8; i++) {
            memory[i] = kept * memory[i] + correction * key[i];
        }
        if lane == 0 && column < p.value_len {
            out[row * p.stride + head * p.value_len + column] = (kept * sums.x + correction * overlap) * scales.x * p.scale;
        }
        if tables[p.snapshots + row] != NOWHERE {
            keep(tables[p.snapshots + row] * p.heads * head_len + start);
        }
    }
    keep(segment.page * p.heads * head_len + start);
}
