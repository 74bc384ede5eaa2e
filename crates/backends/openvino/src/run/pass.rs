//! The part of a batch that one run of a model takes, and the sizes that it is padded to.

use std::ops::Range;

use chaski_graph::{Attention, Batch, Output, PageId, Reach, Rows, Sequence};

use crate::translate::Sizes;

/// The rows of a static model for prompts.
const CHUNK_ROWS: usize = 256;

pub struct Pass<'a> {
    pub batch: &'a Batch,
    pub sequences: &'a [Sequence],
    rows: Range<usize>,
    given: Range<usize>,
}

/// The sizes of the static models for prompts and for replies.
pub fn usual_sizes() -> [Sizes; 2] {
    [CHUNK_ROWS, 1].map(|rows| Sizes { rows, given: rows, outputs: 1, wanting: [1; 2], ..Sizes::default() })
}

impl<'a> Pass<'a> {
    pub fn whole(batch: &'a Batch) -> Self {
        Self {
            batch,
            sequences: batch.sequences(),
            rows: 0..batch.count(Rows::All),
            given: 0..batch.count(Rows::Given),
        }
    }

    pub fn by_sequence(batch: &'a Batch) -> Vec<Self> {
        let pass = |sequence: &'a Sequence| Self::of(batch, sequence, sequence.rows.clone(), new_memory(sequence));
        batch.sequences().iter().map(pass).collect()
    }

    /// Each sequence's memory, and then its rows. Only a span makes a chunk longer than the static model for prompts.
    pub fn in_chunks(batch: &'a Batch) -> Vec<Self> {
        let mut passes = Vec::new();
        for sequence in batch.sequences() {
            let (memory, Range { mut start, end }) = (new_memory(sequence), sequence.rows.clone());
            for first in memory.clone().step_by(CHUNK_ROWS) {
                passes.push(Self::of(batch, sequence, start..start, first..memory.end.min(first + CHUNK_ROWS)));
            }
            let may_end = |&end: &usize| {
                batch.visible(&Attention::causal(1, 1, 1, 1), sequence, end - 1).end == sequence.index_of(end)
            };
            while start < end {
                let full = end.min(start + CHUNK_ROWS);
                let cut = (start + 1..=full).rev().chain(full..end).find(may_end).unwrap_or(end);
                passes.push(Self::of(batch, sequence, start..cut, 0..0));
                start = cut;
            }
        }
        passes
    }

    fn of(batch: &'a Batch, sequence: &'a Sequence, rows: Range<usize>, memory: Range<usize>) -> Self {
        let given = hull(rows.clone().filter_map(|row| batch.given_row(row)).chain(memory));
        Self { batch, sequences: std::slice::from_ref(sequence), rows, given }
    }

    /// Which of a value's rows in the batch are in the pass.
    pub fn range(&self, rows: Rows) -> Range<usize> {
        match (rows, rows.parent()) {
            (_, Some(parent)) => {
                let (picks, parents) = (self.batch.picks(rows), self.range(parent));
                picks.partition_point(|&row| row < parents.start)..picks.partition_point(|&row| row < parents.end)
            }
            (Rows::Given, _) => self.given.clone(),
            (Rows::Merged(count), _) => 0..self.rows.len() / count,
            _ => self.rows.clone(),
        }
    }

    /// The keys that it adds to a cache: each one's row in the pass, its sequence, and its index there.
    pub fn entries(&self, reach: Reach) -> impl Iterator<Item = (usize, &Sequence, usize)> {
        let rows = if reach == Reach::Memory { &self.given } else { &self.rows };
        self.sequences.iter().flat_map(move |sequence| {
            let entries = sequence.entries(reach).filter(|(row, _)| rows.contains(row));
            entries.map(move |(row, index)| (row - rows.start, sequence, index))
        })
    }

    pub fn pages(&self) -> impl Iterator<Item = PageId> {
        self.sequences.iter().flat_map(|sequence| self.batch.pages(sequence)).copied()
    }

    /// No tensor is empty, since the plugins are not all made for that.
    pub fn least_sizes(&self, multiple: usize) -> Sizes {
        let count = |rows| self.range(rows).len().max(1);
        Sizes {
            rows: count(Rows::All).next_multiple_of(multiple),
            given: count(Rows::Given),
            outputs: count(Rows::Outputs),
            wanting: [Output::Logits, Output::Embeddings].map(|output| count(Rows::Wanting(output))),
            ..Sizes::default()
        }
    }

    /// Few different ones, since each is compiled: one row, or a chunk, or a length with three significant bits.
    pub fn static_sizes(&self, multiple: usize) -> Sizes {
        let least = self.least_sizes(1);
        let rows = match least.rows.max(least.given) {
            1 => 1,
            rows => rows.next_multiple_of(CHUNK_ROWS.max(rows.next_power_of_two() / 8)),
        };
        let rows = rows.next_multiple_of(multiple);
        let [outputs, logits, embeddings] =
            [least.outputs, least.wanting[0], least.wanting[1]].map(|count| if count > 1 { rows } else { 1 });
        Sizes { rows, given: rows, outputs, wanting: [logits, embeddings], ..least }
    }
}

/// The given rows that a sequence adds to its memory.
fn new_memory(sequence: &Sequence) -> Range<usize> {
    hull(sequence.entries(Reach::Memory).map(|(row, _)| row))
}

fn hull(indices: impl Iterator<Item = usize>) -> Range<usize> {
    indices.map(|index| index..index + 1).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}
