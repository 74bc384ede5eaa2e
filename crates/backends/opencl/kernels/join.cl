// Copies evenly spaced stretches of columns.

KERNEL join(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x) {
    uint row = get_group_id(1), stretch = (uint)get_global_id(0) / p.len, column = (uint)get_global_id(0) % p.len;
    if (stretch < p.count) {
        out[row * p.stride + p.first + stretch * p.step + column] = x[row * p.x_stride + p.x_first + stretch * p.x_step + column];
    }
}
