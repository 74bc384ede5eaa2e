//! The paged cache of keys and values.
//!
//! For each attention layer and head, a page holds panels like those of float weights. In the one for keys a lane is a
//! token and a column is a dimension. In those for values, one for each 32 dimensions, it is the other way round.

mod layer;
mod tile;
mod transient;

use std::ops::Range;

use chaski_graph::{Attention, Batch, CacheTypes, Graph, Op, PAGE_LEN, PageId, PageKind, Reach, Result};
pub use layer::CachedLayer;
pub use tile::{Column, Tiling};
pub use transient::{Transient, TransientSpace};

use crate::matrix::PANEL_ROWS;
use crate::memory::{Arena, Line};
use crate::pool::{Disjoint, Pool};

const _: () = assert!(PAGE_LEN == PANEL_ROWS, "a page's keys are one panel");

/// The size of a slab of pages, where unused memory costs nothing: 64 MiB.
const SLAB_LINES: usize = 1 << 20;

/// The pages of all sequences.
pub struct Cache {
    types: CacheTypes,
    /// It grows to the highest page that is used.
    arena: Arena,
    page_lines: usize,
    slab_pages: usize,
    /// The latest layer, unless it holds a memory or lends its place to one.
    lender: Option<CachedLayer>,
    writes: Vec<Write>,
}

/// Rows of a batch that go into one page.
struct Write {
    page: PageId,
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
    cache.page_bytes() / PAGE_LEN
}

impl Cache {
    pub fn new(types: CacheTypes) -> Self {
        Self { types, arena: Arena::default(), page_lines: 0, slab_pages: 1, lender: None, writes: Vec::new() }
    }

    /// Makes room for a layer in every page. All layers are added before the first step.
    pub fn add_layer(&mut self, attention: Attention) -> CachedLayer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return lender.lent_to(attention);
        }
        let layer = CachedLayer::new(attention, self.types, self.page_lines);
        self.page_lines = layer.end();
        self.slab_pages = if Arena::IS_LAZY { SLAB_LINES.div_ceil(self.page_lines) } else { 1 };
        self.lender = (attention.reach == Reach::Past).then_some(layer);
        layer
    }

    pub fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        // All layers may be on another back end.
        if self.page_lines == 0 {
            return Ok(());
        }
        self.make_room_for(from.max(to))?;
        let ((from_slab, from), (to_slab, to)) = (self.place(from), self.place(to));
        self.arena.copy((from_slab, from), (to_slab, to.start));
        Ok(())
    }

    pub fn page_bytes(&self) -> usize {
        self.page_lines * size_of::<Line>()
    }

    /// A page's memory, which is made if it must be.
    pub fn bytes_of(&mut self, page: PageId) -> Result<&mut [u8]> {
        if self.page_lines == 0 {
            return Ok(&mut []);
        }
        self.make_room_for(page)?;
        let (slab, lines) = self.place(page);
        Ok(bytemuck::cast_slice_mut(&mut self.arena.slab_mut(slab)[lines]))
    }

    /// A page, which is empty if it lies past all that were used.
    #[inline]
    pub fn page(&self, page: PageId) -> &[Line] {
        let (slab, lines) = self.place(page);
        if slab < self.arena.slabs() { &self.arena.slab(slab)[lines] } else { &[] }
    }

    /// Stores the keys and values that the batch brings.
    pub fn append(
        &mut self,
        pool: &mut Pool,
        layer: &CachedLayer,
        batch: &Batch,
        keys_and_values: [&[f32]; 2],
    ) -> Result<()> {
        let Attention { reach, key_len, value_len, .. } = layer.attention;
        self.writes.clear();
        for sequence in batch.sequences() {
            for (count, (row, index)) in sequence.entries(reach).enumerate() {
                let (page, slot) = (batch.pages(sequence, PageKind::Tokens)[index / PAGE_LEN], index % PAGE_LEN);
                match self.writes.last_mut() {
                    Some(write) if count > 0 && slot > 0 => write.rows.end += 1,
                    _ => self.writes.push(Write { page, first_slot: slot, rows: row..row + 1 }),
                }
            }
        }
        self.writes.sort_unstable_by_key(|write| write.page);
        assert!(self.writes.is_sorted_by(|a, b| a.page < b.page), "two sequences write to one page");
        self.writes.last().map(|last| last.page).map_or(Ok(()), |page| self.make_room_for(page))?;

        let (slab_pages, page_lines) = (self.slab_pages, self.page_lines);
        for writes in self.writes.chunk_by(|a, b| a.page / slab_pages == b.page / slab_pages) {
            let slab = Disjoint::new(self.arena.slab_mut(writes[0].page / slab_pages));
            pool.run(writes.len(), &|index, scratch| {
                let Write { page, first_slot, ref rows } = writes[index];
                // SAFETY: each write comes once, and the assertion above shows that no two have the same page.
                let lines = unsafe { slab.slice(page % slab_pages * page_lines..(page % slab_pages + 1) * page_lines) };
                layer.store(lines, first_slot, rows.clone(), keys_and_values, scratch.floats(key_len.max(value_len)));
            });
        }
        Ok(())
    }

    fn make_room_for(&mut self, page: PageId) -> Result<()> {
        self.arena.extend_to(page / self.slab_pages + 1, self.slab_pages * self.page_lines)
    }

    /// A page's slab, and its lines there.
    #[inline]
    fn place(&self, page: PageId) -> (usize, Range<usize>) {
        let start = page % self.slab_pages * self.page_lines;
        (page / self.slab_pages, start..start + self.page_lines)
    }
}
