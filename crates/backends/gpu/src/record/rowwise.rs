//! The ops that work on each row, or each value, by itself.

use chaski_graph::{NormKind, Pairing};

use super::{Finish, Recorder, remembered};
use crate::params::{self, Function};
use crate::placed::PlacedNorm;
use crate::tape::Sheet;
use crate::{BufferId, Kernel};

/// A norm of longer groups gets the larger work-group.
const NARROW_NORM_LEN: usize = 512;

impl Recorder<'_> {
    pub(super) fn map(&mut self, x: Sheet, finish: Finish, out: Sheet) {
        let (function, factor) = Function::of(finish.function);
        let has_one_column = finish.other.is_some_and(|(_, other)| other.width == 1).into();
        for rows in self.windows(out.rows, out.row_bytes()) {
            let (combine, other) = finish.window(&rows).combine();
            let params = params::Map {
                width: out.width as u32,
                stride: out.stride() as u32,
                function,
                factor,
                combine,
                has_one_column,
            };
            let groups = [out.width.div_ceil(Kernel::Map.threads() as usize), rows.len(), 1];
            self.tape.dispatch(Kernel::Map, params, out.at(rows.start), &[x.at(rows.start), other], groups);
        }
    }

    pub(super) fn norm(&mut self, x: Sheet, kind: NormKind, norm: &PlacedNorm, out: Sheet) {
        let params = params::Norm {
            len: norm.len as u32,
            stride: out.stride() as u32,
            centers: (kind == NormKind::Layer).into(),
            has_bias: norm.bias.is_some().into(),
            epsilon: norm.epsilon,
        };
        let kernel = Kernel::Norm { is_wide: norm.len > NARROW_NORM_LEN };
        for rows in self.windows(out.rows, out.row_bytes()) {
            let inputs = [x.at(rows.start), norm.weight.into(), norm.bias.unwrap_or(BufferId::TABLES).into()];
            self.tape.dispatch(kernel, params, out.at(rows.start), &inputs, [out.width / norm.len, rows.len(), 1]);
        }
    }

    /// The host computes the angles, since a GPU's sine is far off for those of a long context.
    pub(super) fn rope(&mut self, x: Sheet, index: usize, out: Sheet) {
        let rope = &self.plan.ropes[index];
        let row_len = 2 * rope.rotations.len();
        let angles = remembered(&mut self.memo.angles, index, || {
            let first = self.tape.table(std::iter::repeat_n(0, out.rows * row_len));
            let rows = bytemuck::cast_slice_mut(&mut self.tape.tables[first as usize..]).chunks_mut(row_len);
            rows.zip(self.batch.positions()).for_each(|(row, position)| rope.angles(position, row));
            first
        });
        for rows in self.windows(out.rows, out.row_bytes()) {
            let params = params::Rope {
                width: out.width as u32,
                stride: out.stride() as u32,
                head_len: rope.head_len as u32,
                pairs: rope.rotations.len() as u32,
                is_adjacent: (rope.pairing == Pairing::Adjacent).into(),
                angles: angles + (rows.start * row_len) as u32,
            };
            let groups = [out.width.div_ceil(Kernel::Rope.threads() as usize), rows.len(), 1];
            self.tape.dispatch(Kernel::Rope, params, out.at(rows.start), &[x.at(rows.start)], groups);
        }
    }

    /// [`CacheType::rotate`](chaski_graph::CacheType::rotate) for each head of `x`.
    pub(super) fn rotate(&mut self, x: Sheet, head_len: usize, out: Sheet) {
        let len = 1 << head_len.trailing_zeros();
        let params =
            params::Rotate { len: len as u32, stride: out.stride() as u32, scale: (len as f32).sqrt().recip() };
        for rows in self.windows(out.rows, out.row_bytes()) {
            let groups = [out.width / len, rows.len(), 1];
            self.tape.dispatch(Kernel::Rotate, params, out.at(rows.start), &[x.at(rows.start)], groups);
        }
    }
}
