//! The paged cache of keys and values.
//!
//! For each attention layer and head, a page holds panels like those of float weights. In the one for keys a lane is a
//! token and a column is a dimension. In those for values, one for each 32 dimensions, it is the other way round.

mod tile;

use chaski_graph::{Attention, Batch, CacheTypes, Graph, Op, PAGE_LEN, PageId, Reach, Result};
pub use tile::{Column, TILE_LEN, Tiling};

use self::tile::TokenIs;
use crate::matrix::PANEL_ROWS;
use crate::memory::{Line, grown};

const _: () = assert!(PAGE_LEN == PANEL_ROWS, "a page's keys are one panel");

/// An attention layer, and where in each page its heads are.
#[derive(Clone, Copy)]
pub struct CachedLayer {
    pub attention: Attention,
    pub keys: Tiling,
    pub values: Tiling,
    start: usize,
    /// The sizes of one head, in lines.
    key_lines: usize,
    value_lines: usize,
}

impl CachedLayer {
    fn head_start(&self, head: usize) -> usize {
        self.start + head * (self.key_lines + self.value_lines)
    }
}

pub struct Cache {
    types: CacheTypes,
    /// A page is empty until it is first used.
    pages: Vec<Vec<Line>>,
    page_lines: usize,
    /// The latest layer, unless it holds a memory or lends its place to one.
    lender: Option<CachedLayer>,
    rotated: Vec<f32>,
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
        Self { types, pages: Vec::new(), page_lines: 0, lender: None, rotated: Vec::new() }
    }

    /// Makes room for a layer in every page. All layers are added before the first step.
    pub fn add_layer(&mut self, attention: Attention) -> CachedLayer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return CachedLayer { attention, ..lender };
        }
        let keys = Tiling { cache_type: self.types.keys, token_is: TokenIs::Lane };
        let values = Tiling { cache_type: self.types.values, token_is: TokenIs::Column };
        let (key_lines, value_lines) = (keys.lines(attention.key_len), values.lines(attention.value_len));
        let layer = CachedLayer { attention, keys, values, start: self.page_lines, key_lines, value_lines };
        self.page_lines = layer.head_start(attention.kv_heads);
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

    #[inline(always)]
    pub fn keys(&self, page: PageId, layer: &CachedLayer, head: usize) -> &[Line] {
        &self.pages[page][layer.head_start(head)..][..layer.key_lines]
    }

    #[inline(always)]
    pub fn values(&self, page: PageId, layer: &CachedLayer, head: usize, panel: usize) -> &[Line] {
        let len = layer.values.lines(TILE_LEN);
        &self.pages[page][layer.head_start(head) + layer.key_lines + panel * len..][..len]
    }

    /// Stores the keys and values that the batch brings.
    pub fn append(&mut self, layer: &CachedLayer, batch: &Batch, keys: &[f32], values: &[f32]) -> Result<()> {
        let Attention { kv_heads, key_len, value_len, .. } = layer.attention;
        for sequence in batch.sequences() {
            for (row, index) in sequence.entries(layer.attention.reach) {
                let (page, slot) = (batch.pages(sequence)[index / PAGE_LEN], index % PAGE_LEN);
                self.commit(page)?;
                for head in 0..kv_heads {
                    let lines = &mut self.pages[page][layer.head_start(head)..layer.head_start(head + 1)];
                    let ((key_lines, value_lines), index) =
                        (lines.split_at_mut(layer.key_lines), row * kv_heads + head);
                    layer.keys.store(key_lines, slot, &keys[index * key_len..][..key_len], &mut self.rotated);
                    layer.values.store(value_lines, slot, &values[index * value_len..][..value_len], &mut self.rotated);
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, page: PageId) -> Result<()> {
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, Vec::new);
        }
        grown(&mut self.pages[page], self.page_lines).map(drop)
    }
}
