//! The ops that read weights.

use chaski_graph::{Lookup, Result};

use super::{Finish, Recorder};
use crate::kernel::{MAT_MUL_OUTPUTS, MAT_VEC_OUTPUTS};
use crate::params::{self, Function};
use crate::tape::Sheet;
use crate::weights::Matrix;
use crate::{BufferId, Kernel};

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

    pub(super) fn multiply(&mut self, x: Sheet, matrix: &Matrix, bias: Option<BufferId>, finish: Finish, out: Sheet) {
        let (format, (function, factor)) = (matrix.format, Function::of(finish.function));
        let block_type = format.block_type;
        // A tile dequantizes once for all its rows, but makes too few work-groups to be worth that for very few.
        let (kernel, tile_rows, tile_outputs) = match x.rows {
            ..=4 => (Kernel::MatVec(block_type), 1, MAT_VEC_OUTPUTS),
            5..=32 => (Kernel::MatMul { block_type, tile_rows: 16 }, 16, MAT_MUL_OUTPUTS),
            _ => (Kernel::MatMul { block_type, tile_rows: 64 }, 64, MAT_MUL_OUTPUTS),
        };
        for rows in self.windows(x.rows, x.row_bytes().max(out.row_bytes())) {
            let (combine, other) = finish.combine(rows.start);
            for (buffer, outputs) in &matrix.pieces {
                let params = params::Linear {
                    rows: rows.len() as u32,
                    first_output: outputs.start as u32,
                    outputs: outputs.len() as u32,
                    runs: format.runs as u32,
                    row_quads: format.quads as u32,
                    rests: format.rests as u32,
                    stride: out.stride() as u32,
                    has_bias: bias.is_some().into(),
                    function,
                    factor,
                    combine,
                };
                let inputs = [(*buffer).into(), x.at(rows.start), bias.unwrap_or(BufferId::TABLES).into(), other];
                // Rows vary fastest, so that work-groups which read the same weights run together.
                let groups = [rows.len().div_ceil(tile_rows), outputs.len().div_ceil(tile_outputs), 1];
                self.tape.dispatch(kernel, params, out.at(rows.start), &inputs, groups);
            }
        }
    }
}
