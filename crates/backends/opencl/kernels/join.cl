// Puts runs of rows side by side.

KERNEL join(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x) {
    uint column = get_global_id(0), row = get_group_id(1);
    if (column < p.count * p.x_width) {
        uint x_row = row * p.count + column / p.x_width;
        out[row * p.stride + p.first_column + column] = x[x_row * p.x_stride + column % p.x_width];
    }
}
