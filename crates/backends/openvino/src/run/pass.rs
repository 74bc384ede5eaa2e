//! The part of a batch that one run of a model takes, and the sizes that it is padded to.

use std::ops::Range;

use chaski_graph::{Attention, Batch, Output, PAGE_LEN, PageId, PageKind, Reach, Rows, Sequence};

use crate::translate::Sizes;

/// The rows of a static model for prompts.
const CHUNK_ROWS: usize = 256;
/// Every row of a pass is scored against every key of it. Past so many pairs, that wastes more than sharing a pass saves.
const MOST_JOINT_PAIRS: usize = 1 << 18;
/// Bounds the mask of one sequence's pass.
const MOST_PAIRS: usize = 1 << 22;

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
        batch.sequences().iter().map(|sequence| Self::of_all(batch, std::slice::from_ref(sequence))).collect()
    }

    /// For a static model.
    pub fn in_chunks(batch: &'a Batch) -> Vec<Self> {
        batch.sequences().iter().flat_map(|sequence| Self::chunks(batch, sequence, CHUNK_ROWS)).collect()
    }

    /// For a dynamic model: as few as keep attention's work and its mask in bounds.
    pub fn in_groups(batch: &'a Batch) -> Vec<Self> {
        let (mut passes, mut rest) = (Vec::new(), batch.sequences());
        while let Some(first) = rest.first() {
            let pairs = rest.iter().scan((0, 0), |(rows, keys), sequence| {
                (*rows, *keys) = (*rows + sequence.rows.len(), *keys + sequence.index_of(sequence.rows.end));
                Some(*rows * *keys)
            });
            let count = pairs.take_while(|&pairs| pairs <= MOST_JOINT_PAIRS).count();
            let group = rest.split_off(..count.max(1)).expect("so many are left");
            match (MOST_PAIRS / first.index_of(first.rows.end)).max(PAGE_LEN) {
                most_rows if count == 0 && first.rows.len() > most_rows => {
                    passes.extend(Self::chunks(batch, first, most_rows))
                }
                _ => passes.push(Self::of_all(batch, group)),
            }
        }
        passes
    }

    /// A sequence's memory, and then its rows. Only a span makes a chunk longer than `len`.
    fn chunks(batch: &'a Batch, sequence: &'a Sequence, len: usize) -> Vec<Self> {
        let (memory, Range { mut start, end }) = (hull(new_memory(sequence)), sequence.rows.clone());
        let chunk = |rows, memory| Self::of(batch, std::slice::from_ref(sequence), rows, memory);
        let mut passes = Vec::from_iter(
            memory.clone().step_by(len).map(|first| chunk(start..start, first..memory.end.min(first + len))),
        );
        let may_end = |&end: &usize| {
            batch.visible(&Attention::causal(1, 1, 1, 1), sequence, end - 1).end == sequence.index_of(end)
        };
        while start < end {
            let full = end.min(start + len);
            let cut = (start + 1..=full).rev().chain(full..end).find(may_end).unwrap_or(end);
            passes.push(chunk(start..cut, 0..0));
            start = cut;
        }
        passes
    }

    /// There is at least one sequence.
    fn of_all(batch: &'a Batch, sequences: &'a [Sequence]) -> Self {
        let rows = sequences[0].rows.start..sequences[sequences.len() - 1].rows.end;
        Self::of(batch, sequences, rows, hull(sequences.iter().flat_map(new_memory)))
    }

    fn of(batch: &'a Batch, sequences: &'a [Sequence], rows: Range<usize>, memory: Range<usize>) -> Self {
        let given = hull(rows.clone().filter_map(|row| batch.given_row(row)).chain(memory));
        Self { batch, sequences, rows, given }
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

    pub fn sequence_of(&self, row: usize) -> &Sequence {
        &self.sequences[self.sequences.partition_point(|sequence| sequence.rows.end <= row)]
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
        self.sequences.iter().flat_map(|sequence| self.batch.pages(sequence, PageKind::Tokens)).copied()
    }

    /// No tensor is empty, since the plugins are not all made for that.
    pub fn least_sizes(&self) -> Sizes {
        let count = |rows| self.range(rows).len().max(1);
        Sizes {
            rows: count(Rows::All),
            given: count(Rows::Given),
            outputs: count(Rows::Outputs),
            wanting: [Output::Logits, Output::Embeddings].map(|output| count(Rows::Wanting(output))),
            ..Sizes::default()
        }
    }

    /// With four significant bits in the number of rows, since the CPU plugin keeps kernels for each that it has seen.
    pub fn dynamic_sizes(&self, multiple: usize) -> Sizes {
        let least = self.least_sizes();
        let rows = least.rows.next_multiple_of(least.rows.next_power_of_two().div_ceil(16));
        Sizes { rows: rows.next_multiple_of(multiple), ..least }
    }

    /// Few different ones, since each is compiled: one row, or a chunk, or a length with three significant bits.
    pub fn static_sizes(&self, multiple: usize) -> Sizes {
        let least = self.least_sizes();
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
fn new_memory(sequence: &Sequence) -> impl Iterator<Item = usize> {
    sequence.entries(Reach::Memory).map(|(row, _)| row)
}

fn hull(indices: impl Iterator<Item = usize>) -> Range<usize> {
    indices.map(|index| index..index + 1).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use chaski_graph::Share;

    use super::*;

    /// Of sequences with so many tokens in the cache, and so many new ones.
    fn batch(sequences: &[(usize, usize)], spans: &[Range<usize>]) -> Batch {
        let mut batch = Batch::default();
        sequences
            .iter()
            .for_each(|&(past, len)| batch.push(Share { tokens: &vec![0; len], past, spans, ..Share::default() }));
        batch
    }

    fn lens(passes: Vec<Pass>) -> Vec<usize> {
        assert!(passes.windows(2).all(|pair| pair[0].rows.end == pair[1].rows.start));
        passes.iter().map(|pass| pass.rows.len()).collect()
    }

    #[test]
    fn replies_and_short_prompts_share_a_pass_and_a_long_context_is_cut() {
        for (sequences, expected) in [
            (&[(3000, 1); 8][..], &[8][..]),
            (&[(100, 1), (0, 64), (100, 1)], &[66]),
            (&[(3000, 1), (3000, 1), (3000, 64), (3000, 1)], &[2, 64, 1]),
            (&[(20_000, 500)], &[204, 204, 92]),
            (&[(1 << 20, 40)], &[32, 8]),
        ] {
            assert_eq!(lens(Pass::in_groups(&batch(sequences, &[]))), expected);
        }
    }

    #[test]
    fn a_chunk_never_ends_inside_a_span() {
        assert_eq!(lens(Pass::in_chunks(&batch(&[(9, 900)], &[200..300, 500..800]))), [200, 256, 44, 300, 100]);
    }
}
