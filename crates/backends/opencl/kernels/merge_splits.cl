// Averages the results of attention's splits, each by the weight that it had.

KERNEL merge_splits(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) splits) {
    uint column = p.first_column + get_global_id(0), row = get_group_id(1);
    if (get_global_id(0) >= p.columns) {
        return;
    }
    uint first = row * p.splits * p.split_stride, logarithms = first + p.width + column / p.value_len;
    float highest = splits[logarithms], total = 0, sum = 0;
    for (uint i = 1; i < p.splits; i++) {
        highest = fmax(highest, splits[logarithms + i * p.split_stride]);
    }
    for (uint i = 0; i < p.splits; i++) {
        float weight = exp(splits[logarithms + i * p.split_stride] - highest);
        total += weight;
        sum += weight * splits[first + i * p.split_stride + column];
    }
    out[row * p.stride + column] = sum / total;
}
