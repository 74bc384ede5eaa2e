// Chooses one row's experts. An expert's place in the route is the number of those that beat it.

// Zero is left for the experts of closed groups.
uint open_key(float merit) {
    return max(key_of(as_uint(merit)), 1u);
}

uint rank(local const uint *keys, uint count, uint index) {
    uint better = 0;
    for (uint i = 0; i < count; i++) {
        better += keys[i] > keys[index] || (keys[i] == keys[index] && i < index);
    }
    return better;
}

KERNEL route(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) bias, INPUT(float) factors) {
    local float scores[MAX_EXPERTS];
    local uint keys[MAX_EXPERTS], group_keys[MAX_EXPERTS], ranking[MAX_EXPERTS];
    uint thread = get_local_id(0), group_len = p.count / max(p.groups, 1u), summed = p.count * p.is_softmax;
    global const float *logits = x + get_group_id(0) * p.x_stride;
    float highest = logits[0], total = !p.is_softmax, sum = p.least_sum;
    for (uint i = 0; i < summed; i++) {
        highest = fmax(highest, logits[i]);
    }
    for (uint i = thread; i < p.count; i += THREADS) {
        scores[i] = p.is_softmax ? exp(logits[i] - highest) : sigmoid(logits[i]);
    }
    sync();
    for (uint i = 0; i < summed; i++) {
        total += scores[i];
    }
    for (uint group = thread; group < p.groups; group += THREADS) {
        float2 best = -1e38f;
        for (uint i = group * group_len; i < (group + 1) * group_len; i++) {
            float merit = scores[i] / total + bias[i];
            best = fmax(best, (float2)(merit, fmin(merit, best.x)));
        }
        group_keys[group] = open_key(p.judged_by == 2 ? best.x + best.y : best.x);
    }
    sync();
    for (uint i = thread; i < p.count; i += THREADS) {
        keys[i] = rank(group_keys, p.groups, i / group_len) < p.open_groups ? open_key(scores[i] / total + bias[i]) : 0;
    }
    sync();
    for (uint i = thread; i < p.count; i += THREADS) {
        ranking[rank(keys, p.count, i)] = i;
    }
    sync();
    for (uint i = 0; i < p.chosen; i++) {
        sum += scores[ranking[i]] / total;
    }
    for (uint i = thread; i < p.chosen; i += THREADS) {
        uint expert = ranking[i], at = get_group_id(0) * p.stride + i;
        out[at] = expert;
        out[at + p.chosen] = scores[expert] / total / (p.normalizes ? sum : 1) * factors[expert];
    }
}
