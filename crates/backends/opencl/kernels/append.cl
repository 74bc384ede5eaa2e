// Stores keys (in the first layer of work-groups) and values (in the second) as records of the cache.
// A thread stores two runs of one head.

// The first value of the greatest magnitude.
float extreme(const float *run) {
    float found = 0;
    for (uint i = 0; i < 32; i++) {
        found = fabs(run[i]) > fabs(found) ? run[i] : found;
    }
    return found;
}

uchar nibble(float value, float inverse) {
    return clamp(value * inverse + 8.5f, 0.0f, 15.0f);
}

void store_run(uint type, float *run, global uint4 *bodies, global uint4 *rests, uint index) {
    if (type == F32) {
        for (uint i = 0; i < 32; i++) {
            ((global float *)bodies)[32 * index + i] = run[i];
        }
        return;
    }
    for (uint i = 0; i < 32; i++) {
        run[i] = clamp(run[i], -F16_MAX, F16_MAX);
    }
    if (type == F16) {
        for (uint i = 0; i < 4; i++) {
            vstorea_half8_rte(vload8(i, run), 4 * index + i, (global half *)bodies);
        }
        return;
    }
    float scale = type == Q8_0 ? quotient(fabs(extreme(run)), 127) : extreme(run) * -0.125f;
    float inverse = quotient(1, scale);
    vstore_half_rte(scale, index, (global half *)rests);
    if (type == Q8_0) {
        for (uint i = 0; i < 32; i++) {
            ((global char *)bodies)[32 * index + i] = round(run[i] * inverse);
        }
    } else {
        for (uint i = 0; i < 16; i++) {
            ((global uchar *)bodies)[16 * index + i] = nibble(run[i], inverse) | nibble(run[16 + i], inverse) << 4;
        }
    }
}

KERNEL append(Params p, OUTPUT(uint4) cache, INPUT(uint) tables, INPUT(float) keys, INPUT(float) values) {
    bool is_value = get_group_id(2) == 1;
    uint row = get_group_id(1), token = tables[p.places + row], len = is_value ? p.value_len : p.key_len;
    uint runs = div_ceil(len, 32), head = get_global_id(0) / div_ceil(runs, 2), pair = get_global_id(0) % div_ceil(runs, 2);
    if (head >= p.heads || token == NOWHERE) {
        return;
    }
    global const float *from = is_value ? values + row * p.value_stride : keys + row * p.key_stride;
    global uint4 *record = cache + ((token / PAGE_LEN * p.heads + head) * PAGE_LEN + token % PAGE_LEN) * p.record_quads;
    for (uint index = 2 * pair; index < min(2 * pair + 2, runs); index++) {
        float run[32];
        for (uint i = 0; i < 32; i++) {
            run[i] = 32 * index + i < len ? from[(p.first_head + head) * len + 32 * index + i] : 0;
        }
        if (is_value) {
            store_run(VALUE_TYPE, run, record + p.value_start, record + p.value_rests, index);
        } else {
            store_run(KEY_TYPE, run, record, record + p.key_rests, index);
        }
    }
}
