//! The paged cache of keys and values.
//!
//! For each attention layer and head, a page holds panels like those of float weights. In the one for keys a lane is a
//! token and a column is a dimension. In those for values, one for each 32 dimensions, it is the other way round.

mod layer;
mod tile;
mod transient;

use std::mem::{replace, take};
use std::ops::Range;

use bytemuck::Zeroable;
use chaski_graph::{Attention, Batch, CacheTypes, Graph, Op, PAGE_LEN, PageId, Reach, Result};
pub use layer::CachedLayer;
pub use tile::{Column, Tiling};
pub use transient::{Transient, TransientSpace};

use crate::matrix::PANEL_ROWS;
use crate::memory::{Line, grown, reserve_for};
use crate::pool::Pool;

const _: () = assert!(PAGE_LEN == PANEL_ROWS, "a page's keys are one panel");

pub struct Cache {
    types: CacheTypes,
    /// A page is empty until it is first used.
    pages: Vec<Vec<Line>>,
    page_lines: usize,
    /// The latest layer, unless it holds a memory or lends its place to one.
    lender: Option<CachedLayer>,
    writes: Vec<Write>,
}

/// Rows of a batch that go into one page, whose memory is lent to the task that stores them.
struct Write {
    page: PageId,
    lines: Vec<Line>,
    first_slot: usize,
    rows: Range<usize>,
}

/// The memory that a token takes in the cache of `graph`. A page is [`PAGE_LEN`] times as much.
pub fn cache_bytes_per_token(graph: &Graph, types: CacheTypes) -> usize {
    let mut cache = Cache::new(types);
    for (_, node) in graph.nodes() {
        if let Op::Attention { attention, .. } = node.op
            && attention.reach.is_cached()
            && node.role.is_own()
        {
            cache.add_layer(attention);
        }
    }
    cache.page_lines * size_of::<Line>() / PAGE_LEN
}

impl Cache {
    pub fn new(types: CacheTypes) -> Self {
        Self { types, pages: Vec::new(), page_lines: 0, lender: None, writes: Vec::new() }
    }

    /// Makes room for a layer in every page. All layers are added before the first step.
    pub fn add_layer(&mut self, attention: Attention) -> CachedLayer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return lender.lent_to(attention);
        }
        let layer = CachedLayer::new(attention, self.types, self.page_lines);
        self.page_lines = layer.end();
        self.lender = (attention.reach == Reach::Past).then_some(layer);
        layer
    }

    pub fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        // A page is new if all its layers are on another back end.
        self.commit(from)?;
        self.commit(to)?;
        let [from, to] = self.pages.get_disjoint_mut([from, to]).expect("two pages in use");
        to.copy_from_slice(from);
        Ok(())
    }

    /// A page, which is empty if nothing was stored in it.
    pub fn page(&self, page: PageId) -> &[Line] {
        self.pages.get(page).map_or(&[], Vec::as_slice)
    }

    /// Stores the keys and values that the batch brings.
    pub fn append(
        &mut self,
        pool: &mut Pool,
        layer: &CachedLayer,
        batch: &Batch,
        keys_and_values: [&[f32]; 2],
    ) -> Result<()> {
        let (Attention { reach, key_len, value_len, .. }, page_lines) = (layer.attention, self.page_lines);
        self.writes.clear();
        for sequence in batch.sequences() {
            for (count, (row, index)) in sequence.entries(reach).enumerate() {
                let (page, slot) = (batch.pages(sequence)[index / PAGE_LEN], index % PAGE_LEN);
                match self.writes.last_mut() {
                    Some(write) if count > 0 && slot > 0 => write.rows.end += 1,
                    _ => {
                        reserve_for(self.entry(page), page_lines)?;
                        self.writes.push(Write { page, lines: Vec::new(), first_slot: slot, rows: row..row + 1 });
                    }
                }
            }
        }
        self.writes.iter_mut().for_each(|write| write.lines = take(&mut self.pages[write.page]));
        pool.for_each(&mut self.writes, |Write { lines, first_slot, rows, .. }, scratch| {
            lines.resize(page_lines, Line::zeroed());
            layer.store(lines, *first_slot, rows.clone(), keys_and_values, scratch.floats(key_len.max(value_len)));
        });
        for Write { page, lines, .. } in self.writes.drain(..) {
            assert!(replace(&mut self.pages[page], lines).is_empty(), "two sequences write to one page");
        }
        Ok(())
    }

    fn commit(&mut self, page: PageId) -> Result<()> {
        let page_lines = self.page_lines;
        grown(self.entry(page), page_lines).map(drop)
    }

    fn entry(&mut self, page: PageId) -> &mut Vec<Line> {
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, Vec::new);
        }
        &mut self.pages[page]
    }
}
