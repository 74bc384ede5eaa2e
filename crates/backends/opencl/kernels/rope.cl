// Turns each pair of each head by its row's angles. A thread writes one value.

KERNEL rope(Params p, OUTPUT(float) out, INPUT(float) tables, INPUT(float) x) {
    uint column = get_global_id(0), row = get_group_id(1);
    if (column >= p.width) {
        return;
    }
    uint at = row * p.stride + column, within = column % p.head_len;
    float value = x[at];
    if (within < 2 * p.pairs) {
        uint apart = p.is_adjacent ? 1 : p.pairs, pair = p.is_adjacent ? within / 2 : within % p.pairs;
        uint angle = p.angles + 2 * p.pairs * row + pair;
        float partner = within / apart % 2 ? x[at - apart] : -x[at + apart];
        value = value * tables[angle] + partner * tables[angle + p.pairs];
    }
    out[at] = value;
}
