//! LoRA: what an adapter adds to a projection, and how much of that each row of a batch gets.

use std::iter::repeat_n;
use std::ops::Range;

use chaski_gguf::Tensor;

use crate::{Batch, Rows, Sequence};

/// One adapter's part in one projection. To a row's result it adds `scale × factor × up × down × row`, where the scale is
/// the one that the row's sequence has for the adapter. With a scale of zero it is left out.
#[derive(Clone, Debug)]
pub struct Update {
    /// The index into [`Share::adapters`](crate::Share::adapters).
    pub adapter: usize,
    /// LoRA's A, with a row for each rank.
    pub down: Tensor,
    /// LoRA's B, with a row for each output. It is of a float type.
    pub up: Tensor,
    /// LoRA's alpha over the rank.
    pub factor: f32,
}

impl Batch {
    /// An adapter's scale for each of `rows`.
    pub fn scales(&self, rows: Rows, adapter: usize) -> impl Iterator<Item = f32> {
        let scale = move |sequence| self.adapters(sequence).get(adapter).copied().unwrap_or(0.0);
        self.sequences().iter().flat_map(move |sequence| repeat_n(scale(sequence), self.among(rows, sequence).len()))
    }

    /// Whether any of `rows` uses an adapter.
    pub fn uses(&self, rows: Rows, adapter: usize) -> bool {
        let is_on = |sequence| self.adapters(sequence).get(adapter).is_some_and(|&scale| scale != 0.0);
        self.sequences().iter().any(|sequence| is_on(sequence) && !self.among(rows, sequence).is_empty())
    }

    /// Which of `rows` are a sequence's.
    fn among(&self, rows: Rows, sequence: &Sequence) -> Range<usize> {
        match (rows, rows.parent()) {
            (_, Some(parent)) => {
                let Range { start, end } = self.among(parent, sequence);
                let picks_before = |row| self.picks(rows).partition_point(|&pick| pick < row);
                picks_before(start)..picks_before(end)
            }
            (Rows::Given, _) => sequence.given.clone(),
            (Rows::Merged(count), _) => sequence.rows.start / count..sequence.rows.end / count,
            _ => sequence.rows.clone(),
        }
    }
}
