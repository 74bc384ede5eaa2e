// What the two kernels of a projection share.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<storage> x: array<vec4f>;
@group(0) @binding(5) var<storage> bias: array<f32>;
@group(0) @binding(6) var<storage> other: array<f32>;
@group(0) @binding(7) var<storage> choices: array<u32>;

// The matrix that a work-group multiplies by: an expert, or else a head, which has its own columns of both sheets.
struct Tile {
    matrix: u32,
    head: u32,
    // Zero if the piece lacks the matrix.
    runs: u32,
}

fn tile_of(layer: u32, expert: u32) -> Tile {
    let head = select(p.first_matrix + layer, 0, p.chosen != 0);
    return Tile(head + expert, head, select(0, p.runs, head + expert - p.first_matrix < p.matrices));
}

// Past the edge, these two read the last row again, and `store` drops the result.
fn weight_run(tile: Tile, output: u32, index: u32) -> Run {
    let start = ((tile.matrix - p.first_matrix) * p.matrix_rows + p.first_weight + min(output, p.outputs - 1)) * p.row_quads;
    return dequantize(row_at(start, start + p.rests), index);
}

fn input_run(tile: Tile, row: u32, index: u32) -> Run {
    let at = 8 * (min(row, p.rows - 1) / p.sharing * p.x_runs + tile.head * p.runs + index);
    return Run(x[at], x[at + 1], x[at + 2], x[at + 3], x[at + 4], x[at + 5], x[at + 6], x[at + 7]);
}

fn store(tile: Tile, row: u32, output: u32, sum: f32) {
    if row < p.rows && output < p.outputs && tile.runs != 0 {
        let column = p.first_output + output;
        let at = row * p.stride + tile.head * p.width + column;
        var value = sum;
        if p.has_bias != 0 {
            value += bias[tile.matrix * p.width + column];
        }
        if p.has_scales != 0 {
            value *= bias[tile.matrix];
        }
        if p.limit >= 0 {
            value = select(min(value, p.limit), clamp(value, -p.limit, p.limit) + 1, p.combine == MULTIPLY);
        }
        out[at] = finish(value, at);
    }
}
