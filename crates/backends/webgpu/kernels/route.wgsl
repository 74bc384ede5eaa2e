// Chooses one row's experts. An expert's place in the route is the number of those that beat it.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage> bias: array<f32>;
@group(0) @binding(5) var<storage> factors: array<f32>;

var<workgroup> scores: array<f32, MAX_EXPERTS>;
// Those of the experts and then those of the groups, which at the end give way to the chosen.
var<workgroup> keys: array<u32, 2 * MAX_EXPERTS>;

// Zero is left for the experts of closed groups.
fn open_key(merit: f32) -> u32 {
    return max(keys_of(vec4(bitcast<u32>(merit))).x, 1);
}

fn rank(first: u32, count: u32, index: u32) -> u32 {
    let key = keys[first + index];
    var better = 0u;
    for (var i = 0u; i < count; i++) {
        better += u32(keys[first + i] > key || (keys[first + i] == key && i < index));
    }
    return better;
}

@compute @workgroup_size(THREADS)
fn route(place: Place) {
    let start = place.group.x * p.x_stride;
    let group_len = p.count / max(p.groups, 1);
    let summed = p.count * p.is_softmax;
    var highest = x[start];
    for (var i = 0u; i < summed; i++) {
        highest = max(highest, x[start + i]);
    }
    for (var i = place.thread; i < p.count; i += THREADS) {
        scores[i] = select(sigmoid(x[start + i]), exp(x[start + i] - highest), p.is_softmax != 0);
    }
    workgroupBarrier();
    var total = f32(1 - p.is_softmax);
    for (var i = 0u; i < summed; i++) {
        total += scores[i];
    }
    for (var group = place.thread; group < p.groups; group += THREADS) {
        var best = vec2(-1e38f);
        for (var i = group * group_len; i < (group + 1) * group_len; i++) {
            let merit = scores[i] / total + bias[i];
            best = max(best, vec2(merit, min(merit, best.x)));
        }
        keys[MAX_EXPERTS + group] = open_key(select(best.x, best.x + best.y, p.judged_by == 2));
    }
    workgroupBarrier();
    for (var i = place.thread; i < p.count; i += THREADS) {
        keys[i] = select(0, open_key(scores[i] / total + bias[i]), rank(MAX_EXPERTS, p.groups, i / group_len) < p.open_groups);
    }
    workgroupBarrier();
    for (var i = place.thread; i < p.count; i += THREADS) {
        keys[MAX_EXPERTS + rank(0, p.count, i)] = i;
    }
    workgroupBarrier();
    var sum = p.least_sum;
    for (var i = 0u; i < p.chosen; i++) {
        sum += scores[keys[MAX_EXPERTS + i]] / total;
    }
    for (var i = place.thread; i < p.chosen; i += THREADS) {
        let expert = keys[MAX_EXPERTS + i];
        let at = place.group.x * p.stride + i;
        out[at] = f32(expert);
        out[at + p.chosen] = scores[expert] / total / select(1, sum, p.normalizes != 0) * factors[expert];
    }
}
