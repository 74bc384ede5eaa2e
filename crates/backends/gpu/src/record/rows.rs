//! The ops that move rows. Whole rows come in a few runs, so they are copied without a kernel.

use super::Recorder;
use crate::tape::Sheet;
use crate::{Command, Kernel, params};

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
                None => {
                    self.tape
                        .commands
                        .push(Command::Clear { to: out.at(start), bytes: rows.len() as u64 * out.row_bytes() });
                }
            }
            start = rows.end;
        }
    }

    /// Puts each `count` rows of `x` side by side in a row of `out`, from `first_column` on.
    pub(super) fn join(&mut self, x: Sheet, count: usize, first_column: usize, out: Sheet) {
        let params = params::Join {
            count: count as u32,
            x_width: x.width as u32,
            x_stride: x.stride() as u32,
            first_column: first_column as u32,
            stride: out.stride() as u32,
        };
        for rows in self.windows(out.rows, out.row_bytes().max(count as u64 * x.row_bytes())) {
            let groups = [(count * x.width).div_ceil(Kernel::Join.threads() as usize), rows.len(), 1];
            self.tape.dispatch(Kernel::Join, params, out.at(rows.start), &[x.at(count * rows.start)], groups);
        }
    }

    pub(super) fn pool(&mut self, x: Sheet, count: usize, out: Sheet) {
        let params = params::Pool { count: count as u32, width: out.width as u32, stride: out.stride() as u32 };
        for rows in self.windows(out.rows, count as u64 * x.row_bytes()) {
            let groups = [out.width.div_ceil(Kernel::Pool.threads() as usize), rows.len(), 1];
            self.tape.dispatch(Kernel::Pool, params, out.at(rows.start), &[x.at(count * rows.start)], groups);
        }
    }
}
