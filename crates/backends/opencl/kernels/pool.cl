// The mean of each run of rows.

KERNEL pool(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x) {
    uint column = get_global_id(0), row = get_group_id(1);
    if (column < p.width) {
        float sum = 0;
        for (uint i = 0; i < p.count; i++) {
            sum += x[(row * p.count + i) * p.stride + column];
        }
        out[row * p.stride + column] = sum / p.count;
    }
}
