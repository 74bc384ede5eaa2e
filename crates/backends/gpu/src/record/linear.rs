//! The ops that read weights.

use chaski_graph::{Lookup, Result};

use super::{Finish, Recorder, Scratch};
use crate::kernel::{MAT_MUL_OUTPUTS, MAT_VEC_OUTPUTS};
use crate::params::{self, Function};
use crate::placed::PlacedStack;
use crate::tape::Sheet;
use crate::weights::{Matrix, RUN_LEN};
use crate::{Binding, BufferId, Kernel};

/// So many rows each read the weights by themselves.
pub const FEW_ROWS: usize = 4;

/// How a product's rows are dealt to work-groups.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub tile_rows: usize,
    pub tiles: usize,
    /// Without them, every row meets every matrix.
    pub choices: Option<Choices>,
}

/// The experts that rows have chosen. A product then has a row for each choice.
#[derive(Clone, Copy)]
pub struct Choices {
    /// The routes, or for tiles of several rows what [`Kernel::SortChoices`] makes of them.
    pub list: Binding,
    /// How many a route has.
    pub chosen: usize,
    pub limit: Option<f32>,
}

/// The rows of a tile, if so many meet the same matrix.
pub fn tile_rows_for(rows: usize) -> usize {
    if rows <= 32 { 16 } else { 64 }
}

impl Recorder<'_> {
    pub(super) fn embed(&mut self, table: &Matrix, by: Lookup, out: Sheet) -> Result<()> {
        let (indices, format) = (self.tape.table([]), table.format);
        for row in 0..out.rows {
            self.tape.table([self.batch.look_up(by, row, table.rows)?]);
        }
        let kernel = Kernel::Embed(format.block_type);
        for rows in self.windows(out.rows, out.row_bytes()) {
            for (buffer, held) in &table.pieces {
                let params = params::Embed {
                    indices: indices + rows.start as u32,
                    first_index: held.start as u32,
                    index_count: held.len() as u32,
                    runs: format.runs as u32,
                    row_quads: format.quads as u32,
                    rests: format.rests as u32,
                    stride: out.stride() as u32,
                };
                let groups = [format.runs.div_ceil(kernel.threads() as usize), rows.len(), 1];
                self.tape.dispatch(kernel, params, out.at(rows.start), &[(*buffer).into()], groups);
            }
        }
        Ok(())
    }

    /// Each of as many equal stretches of `x` as there are matrices, times its own.
    pub(super) fn multiply(&mut self, x: Sheet, stack: &PlacedStack, finish: Finish, out: Sheet) {
        // A tile dequantizes once for all its rows, but makes too few work-groups to be worth that for very few.
        let tile_rows = if x.rows <= FEW_ROWS { 1 } else { tile_rows_for(x.rows) };
        for rows in self.windows(x.rows, x.row_bytes().max(out.row_bytes())) {
            let tiling = Tiling { tile_rows, tiles: rows.len().div_ceil(tile_rows), choices: None };
            self.multiply_tiles(x.window(&rows), stack, tiling, finish.window(&rows), out.window(&rows));
        }
    }

    pub(super) fn head_linear(&mut self, mut x: Sheet, stack: &PlacedStack, out: Sheet) {
        let (heads, len) = (stack.count, x.width / stack.count);
        if !len.is_multiple_of(RUN_LEN) {
            let spread = self.tape.sheet(Scratch::First.id(), x.rows, heads * len.next_multiple_of(RUN_LEN));
            self.tape.zero(spread);
            self.join_heads(heads, len, (x, 0), (spread, 0));
            x = spread;
        }
        self.multiply(x, stack, Finish::default(), out);
    }

    /// One dispatch for each piece. The sheets fit their bindings.
    pub(super) fn multiply_tiles(&mut self, x: Sheet, stack: &PlacedStack, tiling: Tiling, finish: Finish, out: Sheet) {
        let (PlacedStack { matrix, count, rows, bias, scales }, Tiling { tile_rows, tiles, choices }) = (stack, tiling);
        let (format, matrix_rows) = (matrix.format, matrix.rows / count);
        let ((function, factor), (combine, other)) = (Function::of(finish.function), finish.combine());
        let (kernel, tile_outputs) = match tile_rows {
            1 => (Kernel::MatVec(format.block_type), MAT_VEC_OUTPUTS),
            _ => (Kernel::MatMul { block_type: format.block_type, tile_rows: tile_rows as u8 }, MAT_MUL_OUTPUTS),
        };
        for (buffer, held) in &matrix.pieces {
            let (start, matrices) = (held.start % matrix_rows, held.len().div_ceil(matrix_rows));
            let made = start.max(rows.start)..rows.end.min(start + held.len());
            if made.is_empty() {
                continue;
            }
            let params = params::Linear {
                rows: out.rows as u32,
                first_matrix: (held.start / matrix_rows) as u32,
                matrices: matrices as u32,
                matrix_rows: matrix_rows as u32,
                first_output: (made.start - rows.start) as u32,
                outputs: made.len() as u32,
                width: rows.len() as u32,
                first_weight: (made.start - start) as u32,
                x_runs: (x.stride() / RUN_LEN) as u32,
                chosen: choices.map_or(0, |choices| choices.chosen as u32),
                sharing: (out.rows / x.rows) as u32,
                limit: choices.and_then(|choices| choices.limit).unwrap_or(-1.0),
                runs: format.runs as u32,
                row_quads: format.quads as u32,
                rests: format.rests as u32,
                stride: out.stride() as u32,
                has_bias: bias.is_some().into(),
                has_scales: scales.is_some().into(),
                function,
                factor,
                combine,
            };
            let listed = choices.map_or(BufferId::TABLES.into(), |choices| choices.list);
            let inputs =
                [(*buffer).into(), x.at(0), bias.or(*scales).unwrap_or(BufferId::TABLES).into(), other, listed];
            // Rows vary fastest, so that work-groups which read the same weights run together.
            let groups = [tiles, made.len().div_ceil(tile_outputs), if choices.is_some() { 1 } else { matrices }];
            self.tape.dispatch(kernel, params, out.at(0), &inputs, groups);
        }
    }
}
