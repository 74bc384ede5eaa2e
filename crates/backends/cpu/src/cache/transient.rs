//! The keys and values of attention that has no cache, put into pages for as long as the op runs.

use std::ops::Range;

use chaski_graph::{Attention, Batch, CacheType, CacheTypes, PAGE_LEN, PageId, Result};

use super::CachedLayer;
use crate::memory::{Line, grown};
use crate::pool::Pool;

/// Memory that lasts from op to op.
#[derive(Default)]
pub struct TransientSpace {
    lines: Vec<Line>,
    /// The rows of the batch that each page has.
    page_rows: Vec<Range<usize>>,
    /// All pages in order, and the stretch of them that each sequence has.
    ids: Vec<PageId>,
    tables: Vec<Range<usize>>,
}

/// Pages of one layer, in which nothing is rounded.
pub struct Transient<'a> {
    pub layer: CachedLayer,
    space: &'a TransientSpace,
}

impl TransientSpace {
    /// Stores the batch's rows, unless an earlier part of this op has.
    pub fn fill(
        &mut self,
        pool: &mut Pool,
        attention: Attention,
        (batch, attending): (&Batch, &Range<usize>),
        keys_and_values: [&[f32]; 2],
    ) -> Result<Transient<'_>> {
        let layer = CachedLayer::new(attention, CacheTypes { keys: CacheType::F32, values: CacheType::F32 });
        if attending.start > 0 {
            return Ok(Transient { layer, space: self });
        }
        self.page_rows.clear();
        self.tables.clear();
        for rows in batch.sequences().iter().map(|sequence| &sequence.rows) {
            let first = self.page_rows.len();
            self.page_rows.extend(rows.clone().step_by(PAGE_LEN).map(|row| row..rows.end.min(row + PAGE_LEN)));
            self.tables.push(first..self.page_rows.len());
        }
        self.ids.extend(self.ids.len()..self.page_rows.len());
        pool.for_chunks(grown(&mut self.lines, self.page_rows.len() * layer.lines())?, layer.lines(), |index, page| {
            layer.store(page, 0, self.page_rows[index].clone(), keys_and_values, &mut []);
        });
        Ok(Transient { layer, space: self })
    }
}

impl Transient<'_> {
    /// The page table of the batch's `sequence`th sequence.
    pub fn pages(&self, sequence: usize) -> &[PageId] {
        &self.space.ids[self.space.tables[sequence].clone()]
    }

    pub fn page(&self, page: PageId) -> &[Line] {
        &self.space.lines[page * self.layer.lines()..][..self.layer.lines()]
    }
}
