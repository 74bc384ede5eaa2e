//! The ops that move rows and columns. Whole rows come in a few runs, so they are copied without a kernel.

use super::Recorder;
use crate::tape::Sheet;
use crate::{BufferId, Kernel, params};

impl Recorder<'_> {
    pub(super) fn gather(&mut self, x: Sheet, picks: &[usize], out: Sheet) {
        let mut row = 0;
        for run in picks.chunk_by(|a, b| a + 1 == *b) {
            self.tape.copy_rows(x.at(run[0]), out, row..row + run.len());
            row += run.len();
        }
    }

    pub(super) fn scatter(&mut self, given: Sheet, rest: Option<Sheet>, out: Sheet) {
        let mut start = 0;
        while start < out.rows {
            let first = self.batch.given_row(start);
            let goes_on = |row: &usize| self.batch.given_row(*row) == first.map(|first| first + row - start);
            let rows = start..start + (start..out.rows).take_while(goes_on).count();
            match first.map(|first| given.at(first)).or(rest.map(|rest| rest.at(start))) {
                Some(from) => self.tape.copy_rows(from, out, rows.clone()),
                None => self.tape.zero(out.window(&rows)),
            }
            start = rows.end;
        }
    }

    /// Puts each `count` rows of `x` side by side.
    pub(super) fn regroup(&mut self, x: Sheet, count: usize, out: Sheet) {
        self.join(count, x.width, [(0, x.stride()), (0, x.width)], (x, count), out);
    }

    /// Copies `len` columns of each head. Each sheet comes with the first of them in its heads.
    pub(super) fn join_heads(
        &mut self,
        heads: usize,
        len: usize,
        (x, from): (Sheet, usize),
        (out, to): (Sheet, usize),
    ) {
        self.join(heads, len, [(from, x.width / heads), (to, out.width / heads)], (x, 1), out);
    }

    /// Copies `count` stretches into each row of `out`, from as many rows of `x` as make one. `places` has the first column
    /// and the step from one stretch to the next, in `x` and in `out`.
    fn join(&mut self, count: usize, len: usize, places: [(usize, usize); 2], (x, merged): (Sheet, usize), out: Sheet) {
        let [(x_first, x_step), (first, step)] = places;
        let params = params::Join {
            count: count as u32,
            len: len as u32,
            x_first: x_first as u32,
            x_step: x_step as u32,
            x_stride: (merged * x.stride()) as u32,
            first: first as u32,
            step: step as u32,
            stride: out.stride() as u32,
        };
        for rows in self.windows(out.rows, out.row_bytes().max(merged as u64 * x.row_bytes())) {
            let groups = [(count * len).div_ceil(Kernel::Join.threads() as usize), rows.len(), 1];
            self.tape.dispatch(Kernel::Join, params, out.at(rows.start), &[x.at(merged * rows.start)], groups);
        }
    }

    /// The mean of each `count` rows, or their sum by the weights of a `route`.
    pub(super) fn pool(&mut self, x: Sheet, count: usize, route: Option<Sheet>, out: Sheet) {
        let params = params::Pool {
            count: count as u32,
            width: out.width as u32,
            stride: out.stride() as u32,
            route_stride: route.map_or(0, |route| route.stride() as u32),
        };
        for rows in self.windows(out.rows, count as u64 * x.row_bytes()) {
            let groups = [out.width.div_ceil(Kernel::Pool.threads() as usize), rows.len(), 1];
            let inputs =
                [x.at(count * rows.start), route.map_or(BufferId::TABLES.into(), |route| route.at(rows.start))];
            self.tape.dispatch(Kernel::Pool, params, out.at(rows.start), &inputs, groups);
        }
    }
}
