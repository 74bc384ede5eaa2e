//! Fetches logits, and of the rows that need only their best, just those.

use chaski_graph::Output;

use super::{Recorder, Scratch};
use crate::readback::Target;
use crate::tape::Sheet;
use crate::weights::RUN_LEN;
use crate::{Kernel, params};

const TILE_LEN: usize = 4096;
/// More candidates from each tile would leave the merge with most of the work.
const MAX_TILED_COUNT: usize = 256;
/// More rows keep a device busy as they are.
const MAX_TILED_ROWS: usize = 32;

impl Recorder<'_> {
    pub(super) fn fetch_logits(&mut self, logits: Sheet) {
        let best = self.batch.best();
        let count = best.iter().flatten().max().map(|count| *count.min(&logits.width).max(&1));
        let selected = count.map(|count| (count, self.top_k(logits, count)));
        let mut row = 0;
        for run in best.chunk_by(|a, b| a.is_some() == b.is_some()) {
            let (sheet, target) = match selected.filter(|_| run[0].is_some()) {
                Some((count, candidates)) => (candidates, Target::Best { count, width: logits.width }),
                None => (logits, Target::Output(Output::Logits)),
            };
            self.readback.fetch(self.tape, sheet, row..row + run.len(), target);
            row += run.len();
        }
    }

    /// The `count` best of each row, in the order of their indices.
    fn top_k(&mut self, x: Sheet, count: usize) -> Sheet {
        if x.width <= 2 * TILE_LEN || count > MAX_TILED_COUNT || x.rows > MAX_TILED_ROWS {
            return self.select(Kernel::TopK { merges: false }, x, x.width, x.width, count, Scratch::First).0;
        }
        let (candidates, len) =
            self.select(Kernel::TopK { merges: false }, x, x.width, TILE_LEN, count, Scratch::Second);
        self.select(Kernel::TopK { merges: true }, candidates, len, len, count, Scratch::First).0
    }

    /// Selects in each tile of the first `len` values of each row. Also returns how many candidates a row then has.
    fn select(
        &mut self,
        kernel: Kernel,
        x: Sheet,
        len: usize,
        tile_len: usize,
        count: usize,
        to: Scratch,
    ) -> (Sheet, usize) {
        let kept = len / tile_len * count + count.min(len % tile_len);
        let out = self.tape.sheet(to.id(), x.rows, 2 * kept.next_multiple_of(RUN_LEN / 2));
        let params = params::TopK {
            len: len as u32,
            x_stride: x.stride() as u32,
            count: count as u32,
            tile_len: tile_len as u32,
            stride: out.stride() as u32,
        };
        for rows in self.windows(x.rows, x.row_bytes().max(out.row_bytes())) {
            let groups = [len.div_ceil(tile_len), rows.len(), 1];
            self.tape.dispatch(kernel, params, out.at(rows.start), &[x.at(rows.start)], groups);
        }
        (out, kept)
    }
}
