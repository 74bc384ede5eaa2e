//! The paged cache of keys and values.
//!
//! For each attention layer and head, a page holds panels like those of float weights. In the one for keys a lane is a
//! token and a column is a dimension. In those for values, one for each 32 dimensions, it is the other way round.
//! Latent layers hold only the keys.

mod layer;
mod pages;
mod tile;
mod transient;

use std::ops::{Index, IndexMut, Range};

use chaski_graph::{Attention, Batch, CacheTypes, PAGE_LEN, PageId, PageKind, Reach, Result};
pub use layer::CachedLayer;
pub use pages::Pages;
pub use tile::{Column, Tiling, transpose};
pub use transient::{Transient, TransientSpace};

use crate::disjoint::Disjoint;
use crate::matrix::PANEL_ROWS;
use crate::pool::Pool;

const _: () = assert!(PAGE_LEN == PANEL_ROWS, "a page's keys are one panel");

/// The pages of all sequences, by their kind.
#[derive(Default)]
pub struct Cache {
    types: CacheTypes,
    pages: [Pages; PageKind::ALL.len()],
    /// The latest layer, unless it holds a memory or lends its place to one.
    lender: Option<CachedLayer>,
    writes: Vec<Write>,
}

/// Rows of a batch that go into one page.
struct Write {
    page: PageId,
    first_slot: usize,
    rows: Range<usize>,
    slab: usize,
    lines: Range<usize>,
}

impl Cache {
    pub fn new(types: CacheTypes) -> Self {
        Self { types, ..Self::default() }
    }

    /// Makes room for a layer in every page of its kind. All layers are added before the first step.
    pub fn add_layer(&mut self, attention: Attention) -> CachedLayer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return lender.lent_to(attention);
        }
        let layer = CachedLayer::new(attention, self.types.of(&attention));
        let layer = layer.starting_at(self[attention.page_kind()].widen(layer.lines()));
        self.lender = (attention.reach == Reach::Past).then_some(layer);
        layer
    }

    /// Stores the keys and values that the batch brings.
    pub fn append(
        &mut self,
        pool: &mut Pool,
        layer: &CachedLayer,
        batch: &Batch,
        keys_and_values: [&[f32]; 2],
    ) -> Result<()> {
        let (Attention { reach, key_len, value_len, .. }, kind) = (layer.attention, layer.attention.page_kind());
        let pages = &mut self.pages[kind as usize];
        self.writes.clear();
        for sequence in batch.sequences() {
            for (count, (row, index)) in sequence.entries(reach).enumerate() {
                let (page, first_slot) = (batch.pages(sequence, kind)[index / PAGE_LEN], index % PAGE_LEN);
                match self.writes.last_mut() {
                    Some(write) if count > 0 && first_slot > 0 => write.rows.end += 1,
                    _ => {
                        let (slab, lines) = pages.place(page);
                        self.writes.push(Write { page, first_slot, rows: row..row + 1, slab, lines });
                    }
                }
            }
        }
        self.writes.sort_unstable_by_key(|write| write.page);
        assert!(self.writes.is_sorted_by(|a, b| a.page < b.page), "two sequences write to one page");
        self.writes.last().map_or(Ok(()), |last| pages.make_room_for(last.page))?;

        for writes in self.writes.chunk_by(|a, b| a.slab == b.slab) {
            let slab = Disjoint::new(pages.slab_mut(writes[0].slab));
            pool.run(writes.len(), &|index, scratch| {
                let Write { first_slot, rows, lines, .. } = &writes[index];
                // SAFETY: each write comes once, and the assertion above shows that no two have the same page.
                let page = unsafe { slab.slice(lines.clone()) };
                layer.store(page, *first_slot, rows.clone(), keys_and_values, scratch.floats(key_len.max(value_len)));
            });
        }
        Ok(())
    }
}

impl Index<PageKind> for Cache {
    type Output = Pages;

    #[inline]
    fn index(&self, kind: PageKind) -> &Pages {
        &self.pages[kind as usize]
    }
}

impl IndexMut<PageKind> for Cache {
    fn index_mut(&mut self, kind: PageKind) -> &mut Pages {
        &mut self.pages[kind as usize]
    }
}
