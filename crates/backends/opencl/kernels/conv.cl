// A causal convolution. A thread takes one column of a chunk of a sequence's rows.

// What a row's tap meets.
float tapped(const Params *p, Segment segment, global const float *x, global const float *state, uint row, uint tap) {
    uint column = get_global_id(0), held = p->taps - 1, index = row - segment.start + tap;
    if (index >= held) {
        return x[(row + tap - held) * p->stride + column];
    }
    return segment.has_past ? state[(segment.page * held + index) * p->stride + column] : 0;
}

// Stores the state that `row` starts from.
void keep(const Params *p, Segment segment, global const float *x, global float *state, uint row, uint page) {
    for (uint tap = 0; tap < p->taps - 1; tap++) {
        state[(page * (p->taps - 1) + tap) * p->stride + get_global_id(0)] = tapped(p, segment, x, state, row, tap);
    }
}

KERNEL conv(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) weights, OUTPUT(float) state) {
    uint column = get_global_id(0);
    if (column >= p.width) {
        return;
    }
    Segment segment = own_segment(&p, tables);
    uint first = segment.start + get_group_id(1) * p.chunk_rows;
    for (uint row = first; row < min(first + p.chunk_rows, segment.end); row++) {
        float sum = 0;
        for (uint tap = 0; tap < p.taps; tap++) {
            sum += weights[column * p.taps + tap] * tapped(&p, segment, x, state, row, tap);
        }
        out[row * p.stride + column] = apply(&p, sum);
        if (tables[p.snapshots + row] != NOWHERE) {
            keep(&p, segment, x, state, row + 1, tables[p.snapshots + row]);
        }
    }
    if (get_group_id(1) == 0) {
        keep(&p, segment, x, state, segment.end, segment.page);
    }
}
