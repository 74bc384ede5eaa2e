//! LoRA, as further projections: down to the rank and times each row's scale, then up and onto the sum so far.

use std::iter::repeat_n;

use chaski_graph::{Rows, Unary};

use super::{Finish, Recorder, Scratch};
use crate::params::Combine;
use crate::placed::{PlacedUpdate, Projection};
use crate::tape::Sheet;

impl Recorder<'_> {
    /// A projection of `x`, which has these rows of the batch, with the updates that any of them uses.
    pub(super) fn project(&mut self, (x, rows): (Sheet, Rows), projection: &Projection, finish: Finish, out: Sheet) {
        let (Projection { weights, updates }, batch) = (projection, self.batch);
        let mut used = updates.iter().filter(|update| batch.uses(rows, update.adapter)).peekable();
        if used.peek().is_none() {
            return self.multiply(x, weights, finish, out);
        }
        // A residual can be added at once. Anything else has to wait for the whole sum.
        let waits = finish.function.is_some() || matches!(finish.other, Some((Combine::Multiply, _)));
        let [mut sum, mut spare] = [Scratch::Second, Scratch::Third].map(|scratch| self.scratch(scratch, out));
        self.multiply(x, weights, if waits { Finish::default() } else { finish }, sum);
        while let Some(update) = used.next() {
            let (scales, lowered) =
                (self.scales(update, rows), self.tape.sheet(update.lowered, x.rows, update.down.rows.len()));
            self.multiply(x, &update.down, Finish::unary(Unary::Scale(update.factor)).times(scales), lowered);
            let next = if waits || used.peek().is_some() { spare } else { out };
            self.multiply(lowered, &update.up, Finish::plus(sum), next);
            (sum, spare) = (next, sum);
        }
        if waits {
            self.map(sum, finish, out);
        }
    }

    /// Each row's scale, as often as the update has ranks. It stays on the device until other rows need the buffer.
    fn scales(&mut self, update: &PlacedUpdate, rows: Rows) -> Sheet {
        let sheet = self.tape.sheet(update.scales, self.batch.count(rows), update.down.rows.len());
        if self.memo.scales.iter().rfind(|(buffer, _)| *buffer == sheet.buffer) != Some(&(sheet.buffer, rows)) {
            self.memo.scales.push((sheet.buffer, rows));
            let scales = self.batch.scales(rows, update.adapter).flat_map(|scale| repeat_n(scale, sheet.width));
            self.tape.upload(sheet, Vec::from_iter(scales).chunks(sheet.width));
        }
        sheet
    }
}
