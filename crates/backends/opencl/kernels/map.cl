// A function of each value, alone or with the same place of another sheet, or with its one column.

KERNEL map(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) other) {
    uint column = get_global_id(0), at = get_group_id(1) * p.stride + column;
    if (column < p.width) {
        out[at] = finish(&p, x[at], other, p.has_one_column ? 32 * get_group_id(1) : at);
    }
}
