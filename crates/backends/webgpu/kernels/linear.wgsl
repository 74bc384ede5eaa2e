// What the two kernels of a projection share.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<storage> x: array<vec4f>;
@group(0) @binding(5) var<storage> bias: array<f32>;
@group(0) @binding(6) var<storage> other: array<f32>;

// Past the edge, these two read the last row again, and `store` drops the result.
fn weight_run(output: u32, index: u32) -> Run {
    let start = min(output, p.outputs - 1) * p.row_quads;
    return dequantize(Row(start, start + p.rests), index);
}

fn input_run(row: u32, index: u32) -> Run {
    let at = 8 * (min(row, p.rows - 1) * p.runs + index);
    return Run(x[at], x[at + 1], x[at + 2], x[at + 3], x[at + 4], x[at + 5], x[at + 6], x[at + 7]);
}

fn store(row: u32, output: u32, sum: f32) {
    if row < p.rows && output < p.outputs {
        let column = p.first_output + output;
        var biased = sum;
        if p.has_bias != 0 {
            biased += bias[column];
        }
        out[row * p.stride + column] = finish(biased, row * p.stride + column);
    }
}
