// The gated delta rule. A work-group takes some columns of one head's matrix through a sequence's rows. The lanes of a
// column each keep a run of it in registers. All that a row needs is summed over them at once: since the new matrix is
// the old one and a multiple of the key, so is its product with the query.

// The row's query and then its key, each filled up with zeros to a run for every lane.
void load_heads(const Params *p, global const float *row, uint key_head, local float *to) {
    uint len = 32 * p->lanes;
    for (uint i = get_local_id(0); i < len; i += THREADS) {
        to[i] = i < p->key_len ? row[key_head * p->key_len + i] : 0;
        to[len + i] = i < p->key_len ? row[(p->key_heads + key_head) * p->key_len + i] : 0;
    }
}

float softplus(float x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

void keep(const float4 *memory, global float4 *to) {
    #pragma unroll
    for (uint i = 0; i < 8; i++) {
        to[i * THREADS] = memory[i];
    }
}

KERNEL delta(
    Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) qkv, INPUT(float) decays, INPUT(float) rates,
    INPUT(float) terms, OUTPUT(float4) state
) {
    local float4 fours[MAX_KEY_LEN / 2];
    // A thread's products of its run with the query and the key, and of those two with themselves.
    local float4 products[THREADS];
    // The same of the query with the key.
    local float overlaps[THREADS];
    Segment segment = own_segment(&p, tables);
    uint thread = get_local_id(0), head = p.first_head + get_group_id(1), columns = THREADS / p.lanes;
    uint column = get_group_id(0) * columns + thread % columns, lane = thread / columns;
    uint head_len = div_ceil(p.value_len, columns) * 8 * THREADS, page_len = p.heads * head_len;
    uint start = get_group_id(1) * head_len + get_group_id(0) * 8 * THREADS + thread;
    float4 memory[8], key[8];
    #pragma unroll
    for (uint i = 0; i < 8; i++) {
        memory[i] = segment.has_past ? state[segment.page * page_len + start + i * THREADS] : (float4)0;
    }
    for (uint row = segment.start; row < segment.end; row++) {
        float kept = exp(terms[head] * softplus(decays[row * p.rate_stride + head] + terms[p.value_heads + head]));
        float rate = sigmoid(rates[row * p.rate_stride + head]);
        float value = qkv[row * p.qkv_stride + 2 * p.key_heads * p.key_len + head * p.value_len + min(column, p.value_len - 1)];
        load_heads(&p, qkv + row * p.qkv_stride, head % p.key_heads, (local float *)fours);
        sync();
        float4 sums = 0;
        float overlap = 0;
        #pragma unroll
        for (uint i = 0; i < 8; i++) {
            float4 query = fours[8 * lane + i];
            key[i] = fours[8 * (p.lanes + lane) + i];
            sums += (float4)(dot(memory[i], query), dot(memory[i], key[i]), dot(query, query), dot(key[i], key[i]));
            overlap += dot(query, key[i]);
        }
        products[thread] = sums;
        overlaps[thread] = overlap;
        sync();
        sums = overlap = 0;
        for (uint i = thread % columns; i < THREADS; i += columns) {
            sums += products[i];
            overlap += overlaps[i];
        }
        float2 scales = rsqrt(sums.zw + p.epsilon);
        float correction = rate * (value - kept * sums.y * scales.y) * scales.y;
        #pragma unroll
        for (uint i = 0; i < 8; i++) {
            memory[i] = kept * memory[i] + correction * key[i];
        }
        if (lane == 0 && column < p.value_len) {
            out[row * p.stride + head * p.value_len + column] = (kept * sums.x + correction * overlap) * scales.x * p.scale;
        }
        if (tables[p.snapshots + row] != NOWHERE) {
            keep(memory, state + tables[p.snapshots + row] * page_len + start);
        }
    }
    keep(memory, state + segment.page * page_len + start);
}
