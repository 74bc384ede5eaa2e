// RMS or layer normalisation. A work-group takes one group of one row.

KERNEL norm(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) weight, INPUT(float) bias) {
    local float4 partial_sums[THREADS];
    uint thread = get_local_id(0), start = get_group_id(1) * p.stride + get_group_id(0) * p.len;
    float mean = 0, squares = 0;
    if (p.centers) {
        for (uint i = thread; i < p.len; i += THREADS) {
            mean += x[start + i];
        }
        mean = sum_of_all(mean, partial_sums).x / p.len;
    }
    for (uint i = thread; i < p.len; i += THREADS) {
        squares += (x[start + i] - mean) * (x[start + i] - mean);
    }
    float scale = rsqrt(sum_of_all(squares, partial_sums).x / p.len + p.epsilon);
    for (uint i = thread; i < p.len; i += THREADS) {
        out[start + i] = (x[start + i] - mean) * scale * weight[i] + (p.has_bias ? bias[i] : 0);
    }
}
