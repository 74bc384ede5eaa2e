//! The tables of attention: where keys are, and which queries each work-group takes.

use std::ops::Range;

use chaski_graph::{Attention, Batch, PAGE_LEN, PageKind, Sequence};

use super::{NOWHERE, Recorder, remembered};
use crate::Kernel;
use crate::cache::Record;
use crate::kernel::QUERY_RUNS;

/// The most queries in a tile.
const MAX_QUERIES: usize = 16;

/// The work-groups for a window of rows.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub table: u32,
    pub visible: u32,
    pub count: usize,
    pub queries: usize,
    /// The most keys that a row sees.
    pub longest: usize,
}

impl Recorder<'_> {
    /// The table of all sequences' pages, one after the other.
    fn pages(&mut self, kind: Option<PageKind>) -> u32 {
        let (batch, tape) = (self.batch, &mut *self.tape);
        remembered(&mut self.memo.pages, kind, || match kind {
            Some(kind) => {
                tape.table(batch.sequences().iter().flat_map(|sequence| batch.pages(sequence, kind)).copied())
            }
            None => tape.table(0..batch.sequences().iter().map(|sequence| page_count(batch, sequence, None)).sum()),
        })
    }

    /// The table of where each of `rows` rows of keys goes, in tokens from the first page.
    pub(super) fn places(&mut self, attention: &Attention, rows: usize) -> u32 {
        let (reach, kind) = (attention.reach, page_kind(attention));
        let (mut pages, batch, tape) = (self.pages(kind) as usize, self.batch, &mut *self.tape);
        remembered(&mut self.memo.places, (reach, kind), || {
            let first = tape.table(std::iter::repeat_n(NOWHERE, rows));
            for sequence in batch.sequences() {
                for (row, index) in sequence.entries(reach) {
                    let index = if reach.is_cached() { index } else { index - sequence.past };
                    let page = tape.tables[pages + index / PAGE_LEN] as usize;
                    tape.tables[first as usize + row] = (page * PAGE_LEN + index % PAGE_LEN) as u32;
                }
                pages += page_count(batch, sequence, kind);
            }
            first
        })
    }

    /// Cuts the queries of `rows` into tiles. The kernel counts rows from `first_row`.
    pub(super) fn tiles(
        &mut self,
        attention: &Attention,
        record: &Record,
        first_row: usize,
        rows: Range<usize>,
    ) -> Tiles {
        let (kind, group) = (page_kind(attention), attention.heads / attention.kv_heads);
        let (mut pages, batch, tape) = (self.pages(kind) as usize, self.batch, &mut *self.tape);
        let within =
            |sequence: &Sequence, first: usize| sequence.rows.start.max(first)..sequence.rows.end.min(rows.end);
        remembered(&mut self.memo.tiles, (*attention, first_row), || {
            let (visible, mut longest) = (tape.table([]), 0);
            for sequence in batch.sequences() {
                for row in within(sequence, first_row) {
                    let seen = batch.visible(attention, sequence, row);
                    tape.table([seen.start, seen.end, sequence.index_of(row)]);
                    longest = longest.max(seen.len());
                }
            }
            // The kernel has a thread for each run of each query's result.
            let threads = Kernel::Attention { types: record.types, queries: 1 }.threads() as usize;
            let fitting = 1 << (threads / record.value.runs).min(QUERY_RUNS / record.key.runs).min(MAX_QUERIES).ilog2();
            let most_rows = batch.sequences().iter().map(|sequence| within(sequence, rows.start).len()).max();
            let queries = (if most_rows == Some(1) { group.next_power_of_two() } else { MAX_QUERIES }).min(fitting);

            let table = tape.table([]);
            for sequence in batch.sequences() {
                let own = within(sequence, rows.start);
                for first in (own.start * group..own.end * group).step_by(queries) {
                    tape.table([first - first_row * group, queries.min(own.end * group - first), pages]);
                }
                pages += page_count(batch, sequence, kind);
            }
            Tiles { table, visible, count: (tape.tables.len() - table as usize) / 3, queries, longest }
        })
    }
}

/// Without one, the pages are in scratch space.
fn page_kind(attention: &Attention) -> Option<PageKind> {
    attention.reach.is_cached().then(|| attention.page_kind())
}

pub fn page_count(batch: &Batch, sequence: &Sequence, kind: Option<PageKind>) -> usize {
    kind.map_or(sequence.rows.len().div_ceil(PAGE_LEN), |kind| batch.pages(sequence, kind).len())
}
