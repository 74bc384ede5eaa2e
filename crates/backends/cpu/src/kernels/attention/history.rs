//! The keys and values that attention reads, as float panels of one page each.

use std::ops::Range;

use chaski_graph::{Attention, Batch, CacheType, CacheTypes, Offsets, PageId, Sequence};

use super::Inputs;
use crate::cache::{Cache, CachedLayer, Column, Tiling, Transient, transpose};
use crate::memory::Line;
use crate::simd::Simd;

/// The size of a column of f32.
pub const COLUMN_LINES: usize = size_of::<Column>() / size_of::<Line>();

/// Where a layer's keys and values are, those of the batch included.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Cache(&'a Cache, &'a CachedLayer),
    Transient(&'a Transient<'a>),
}

impl<'a> Source<'a> {
    /// How keys and values are stored. Their panels are F16 if they are, and otherwise F32.
    pub fn types(self) -> CacheTypes {
        CacheTypes { keys: self.layer().keys.cache_type, values: self.layer().values.cache_type }
    }

    fn layer(self) -> &'a CachedLayer {
        match self {
            Self::Cache(_, layer) => layer,
            Self::Transient(transient) => &transient.layer,
        }
    }
}

/// One key head's part of a sequence.
///
/// Float panels are read in place. The others are written out in f32 to the `space` that the caller brings.
pub struct History<'a> {
    pub attention: &'a Attention,
    pub offsets: &'a Offsets,
    pub head: usize,
    source: Source<'a>,
    batch: &'a Batch,
    sequence: &'a Sequence,
    pages: &'a [PageId],
}

impl<'a> History<'a> {
    pub fn new(&Inputs { attention, offsets, source, batch, .. }: &Inputs<'a>, index: usize, head: usize) -> Self {
        let sequence = &batch.sequences()[index];
        let pages = match source {
            Source::Cache(..) => batch.pages(sequence, attention.page_kind()),
            Source::Transient(transient) => transient.pages(index),
        };
        Self { attention, offsets, head, source, batch, sequence, pages }
    }

    pub fn types(&self) -> CacheTypes {
        self.source.types()
    }

    /// The indices that a row of the batch attends to.
    #[inline(always)]
    pub fn visible(&self, row: usize) -> Range<usize> {
        self.batch.visible(self.attention, self.sequence, row)
    }

    /// Where in the sequence a row of the batch is.
    pub fn index_of(&self, row: usize) -> usize {
        self.sequence.index_of(row)
    }

    /// The keys on the sequence's `page`th page.
    pub fn keys<'s, S: Simd>(&'s self, simd: S, page: usize, space: &'s mut [Line]) -> &'s [Line] {
        let (layer, space) = (self.source.layer(), &mut space[..self.attention.key_len * COLUMN_LINES]);
        as_panel(simd, layer.keys, &self.page(page)[layer.keys_of(self.head)], space)
    }

    /// The `panel`th 32 dimensions of the values on the sequence's `page`th page. `space` has a column for each token.
    pub fn values<'s, S: Simd>(&'s self, simd: S, page: usize, panel: usize, space: &'s mut [Line]) -> &'s [Line] {
        let layer = self.source.layer();
        let tile = &self.page(page)[layer.values_of(self.head, panel)];
        if !self.attention.is_latent {
            return as_panel(simd, layer.values, tile, space);
        }
        simd.vectorize(
            #[inline(always)]
            || match layer.keys.cache_type {
                CacheType::F16 => transpose::<u16>(tile, space),
                _ => transpose::<f32>(tile, space),
            },
        );
        space
    }

    /// Where those keys are stored, for prefetching. Past the last page, any address will do.
    pub fn keys_at(&self, page: usize) -> *const Line {
        self.page(page.min(self.pages.len() - 1)).as_ptr().wrapping_add(self.source.layer().keys_of(self.head).start)
    }

    /// Where those values are stored.
    pub fn values_at(&self, page: usize, panel: usize) -> *const Line {
        self.page(page)[self.source.layer().values_of(self.head, panel)].as_ptr()
    }

    fn page(&self, page: usize) -> &'a [Line] {
        match self.source {
            Source::Cache(cache, _) => cache[self.attention.page_kind()].page(self.pages[page]),
            Source::Transient(transient) => transient.page(self.pages[page]),
        }
    }
}

fn as_panel<'a, S: Simd>(simd: S, tiling: Tiling, tiles: &'a [Line], space: &'a mut [Line]) -> &'a [Line] {
    if !tiling.cache_type.is_quantized() {
        return tiles;
    }
    simd.vectorize(
        #[inline(always)]
        || tiling.expand(simd, tiles, bytemuck::cast_slice_mut(space)),
    );
    space
}
