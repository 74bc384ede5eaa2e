// A function of each value, alone or with the same place of another sheet.

KERNEL map(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) other) {
    uint column = get_global_id(0), at = get_group_id(1) * p.stride + column;
    if (column < p.width) {
        out[at] = finish(&p, x[at], other, at);
    }
}
