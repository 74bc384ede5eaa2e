// What the two kernels of a projection share.

#define LINEAR_ARGUMENTS \
    Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(uint4) quads, INPUT(Run) x, INPUT(float) bias, INPUT(float) other

// Past the edge, these two read the last row again, and `store` drops the result.
Run weight_run(const Params *p, global const uint4 *quads, uint output, uint index) {
    uint start = min(output, p->outputs - 1) * p->row_quads;
    return dequantize(row_at(quads, start, start + p->rests), index);
}

Run input_run(const Params *p, global const Run *x, uint row, uint index) {
    return x[min(row, p->rows - 1) * p->runs + index];
}

void store(
    const Params *p, global float *out, global const float *bias, global const float *other, uint row, uint output, float sum
) {
    if (row < p->rows && output < p->outputs) {
        uint column = p->first_output + output, at = row * p->stride + column;
        out[at] = finish(p, p->has_bias ? sum + bias[column] : sum, other, at);
    }
}
