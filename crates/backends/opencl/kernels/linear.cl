// What the two kernels of a projection share.

#define LINEAR_ARGUMENTS \
    Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(uint4) quads, INPUT(Run) x, INPUT(float) bias, \
    INPUT(float) other, INPUT(uint) choices

// The matrix that a work-group multiplies by: an expert, or else a head, which has its own columns of both sheets.
typedef struct {
    uint matrix, head;
    // Zero if the piece lacks the matrix.
    uint runs;
} Tile;

Tile tile_of(const Params *p, uint expert) {
    uint head = p->chosen ? 0 : p->first_matrix + get_group_id(2);
    return (Tile){head + expert, head, head + expert - p->first_matrix < p->matrices ? p->runs : 0};
}

// Past the edge, these two read the last row again, and `store` drops the result.
Run weight_run(const Params *p, Tile tile, global const uint4 *quads, uint output, uint index) {
    uint row = (tile.matrix - p->first_matrix) * p->matrix_rows + p->first_weight + min(output, p->outputs - 1);
    return dequantize(row_at(quads, row * p->row_quads, row * p->row_quads + p->rests), index);
}

Run input_run(const Params *p, Tile tile, global const Run *x, uint row, uint index) {
    return x[min(row, p->rows - 1) / p->sharing * p->x_runs + tile.head * p->runs + index];
}

void store(
    const Params *p, Tile tile, global float *out, global const float *bias, global const float *other, uint row,
    uint output, float sum
) {
    if (row < p->rows && output < p->outputs && tile.runs) {
        uint column = p->first_output + output, at = row * p->stride + tile.head * p->width + column;
        float value = p->has_bias ? sum + bias[tile.matrix * p->width + column] : sum;
        if (p->has_scales) {
            value *= bias[tile.matrix];
        }
        if (p->limit >= 0) {
            value = p->combine == MULTIPLY ? clamp(value, -p->limit, p->limit) + 1 : fmin(value, p->limit);
        }
        out[at] = finish(p, value, other, at);
    }
}
