//! The keys and values that attention reads, as float panels of one page each.

use std::ops::Range;

use chaski_graph::{Attention, Batch, CacheType, CacheTypes, PAGE_LEN, PageId, Sequence};

use crate::cache::{Cache, CachedLayer, Column, TILE_LEN, Tiling};
use crate::memory::Line;
use crate::simd::Simd;

/// The size of a column of f32.
pub const COLUMN_LINES: usize = size_of::<Column>() / size_of::<Line>();

/// Where a layer's keys and values are.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// In the cache, those of the batch included.
    Cache(&'a Cache, &'a CachedLayer),
    /// In the rows of the batch, and nowhere else.
    Rows { keys: &'a [f32], values: &'a [f32] },
}

impl Source<'_> {
    /// How keys and values are stored. Their panels are F16 if they are, and otherwise F32.
    pub fn types(self) -> CacheTypes {
        match self {
            Self::Cache(_, layer) => CacheTypes { keys: layer.keys.cache_type, values: layer.values.cache_type },
            Self::Rows { .. } => CacheTypes { keys: CacheType::F32, values: CacheType::F32 },
        }
    }
}

/// One key head's part of a sequence.
///
/// Float panels in the cache are read in place. The others are written out in f32 to the `space` that the caller
/// brings, where whatever lies past the last token or dimension is left as it was.
pub struct History<'a> {
    pub attention: &'a Attention,
    pub source: Source<'a>,
    pub head: usize,
    pub batch: &'a Batch,
    pub sequence: &'a Sequence,
    pub pages: &'a [PageId],
}

impl History<'_> {
    /// The indices that a row of the batch attends to.
    #[inline(always)]
    pub fn visible(&self, row: usize) -> Range<usize> {
        self.batch.visible(self.attention, self.sequence, row)
    }

    /// The keys on the sequence's `page`th page.
    #[inline(always)]
    pub fn keys<'s, S: Simd>(&'s self, simd: S, page: usize, space: &'s mut [Line]) -> &'s [Line] {
        let len = self.attention.key_len;
        let space = &mut space[..len * COLUMN_LINES];
        match self.source {
            Source::Cache(cache, layer) => {
                as_panel(simd, layer.keys, cache.keys(self.pages[page], layer, self.head), space)
            }
            Source::Rows { keys, .. } => {
                let columns: &mut [Column] = bytemuck::cast_slice_mut(space);
                for (lane, key) in (0..PAGE_LEN).zip(self.heads(keys, len, page)) {
                    columns.iter_mut().zip(key).for_each(|(column, &value)| column[lane] = value);
                }
                space
            }
        }
    }

    /// The `panel`th 32 dimensions of the values on the sequence's `page`th page. `space` has a column for each token.
    #[inline(always)]
    pub fn values<'s, S: Simd>(&'s self, simd: S, page: usize, panel: usize, space: &'s mut [Line]) -> &'s [Line] {
        match self.source {
            Source::Cache(cache, layer) => {
                as_panel(simd, layer.values, cache.values(self.pages[page], layer, self.head, panel), space)
            }
            Source::Rows { values, .. } => {
                let columns: &mut [Column] = bytemuck::cast_slice_mut(space);
                for (column, value) in columns.iter_mut().zip(self.heads(values, self.attention.value_len, page)) {
                    column.iter_mut().zip(&value[panel * TILE_LEN..]).for_each(|(lane, &value)| *lane = value);
                }
                space
            }
        }
    }

    /// This head in each of the sequence's rows, from the start of a page on.
    fn heads<'r>(&self, rows: &'r [f32], len: usize, page: usize) -> impl Iterator<Item = &'r [f32]> {
        let (width, start) = (self.attention.kv_heads * len, self.head * len);
        let rows = &rows[(self.sequence.rows.start + page * PAGE_LEN) * width..self.sequence.rows.end * width];
        rows.chunks_exact(width).map(move |row| &row[start..][..len])
    }
}

#[inline(always)]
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
