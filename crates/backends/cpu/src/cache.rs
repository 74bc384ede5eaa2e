//! The paged F16 cache of keys and values.
//!
//! For each attention layer and head, a page holds panels like those of float weights. In the one for keys a lane is a
//! token and a line is a dimension. In those for values, one for each 32 dimensions, it is the other way round.

use chaski_graph::{Attention, Batch, CacheTypes, Graph, Op, PAGE_LEN, PageId, Result};
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::matrix::PANEL_ROWS;
use crate::memory::{Line, grown};

const _: () = assert!(PAGE_LEN == PANEL_ROWS, "a page's keys are one panel");

/// An attention layer, and where in each page its heads are.
#[derive(Clone, Copy)]
pub struct CachedLayer {
    pub attention: Attention,
    start: usize,
}

impl CachedLayer {
    pub fn value_panels(&self) -> usize {
        self.attention.value_len.div_ceil(PANEL_ROWS)
    }

    fn keys_start(&self, head: usize) -> usize {
        self.start + head * (self.attention.key_len + self.value_panels() * PAGE_LEN)
    }

    fn values_start(&self, head: usize, panel: usize) -> usize {
        self.keys_start(head) + self.attention.key_len + panel * PAGE_LEN
    }
}

#[derive(Default)]
pub struct Cache {
    /// A page is empty until it is first used.
    pages: Vec<Vec<Line>>,
    page_lines: usize,
}

/// The memory that a token takes in the cache of `graph`. A page is [`PAGE_LEN`] times as much.
pub fn cache_bytes_per_token(graph: &Graph, types: CacheTypes) -> usize {
    let mut cache = Cache::new(types);
    for (_, node) in graph.nodes() {
        if let Op::Attention { attention, .. } = node.op
            && attention.causal
        {
            cache.add_layer(attention);
        }
    }
    cache.page_lines * size_of::<Line>() / PAGE_LEN
}

impl Cache {
    pub fn new(_types: CacheTypes) -> Self {
        Self::default()
    }

    /// Makes room for a layer in every page. All layers are added before the first step.
    pub fn add_layer(&mut self, attention: Attention) -> CachedLayer {
        let layer = CachedLayer { attention, start: self.page_lines };
        self.page_lines = layer.keys_start(attention.kv_heads);
        layer
    }

    pub fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        self.page_mut(to)?;
        let [from, to] = self.pages.get_disjoint_mut([from, to]).expect("two pages in use");
        to.copy_from_slice(from);
        Ok(())
    }

    #[inline(always)]
    pub fn keys(&self, page: PageId, layer: &CachedLayer, head: usize) -> &[Line] {
        &self.pages[page][layer.keys_start(head)..][..layer.attention.key_len]
    }

    #[inline(always)]
    pub fn values(&self, page: PageId, layer: &CachedLayer, head: usize, panel: usize) -> &[Line] {
        &self.pages[page][layer.values_start(head, panel)..][..PAGE_LEN]
    }

    /// Stores the keys and values of every row of the batch.
    pub fn append(&mut self, layer: &CachedLayer, batch: &Batch, keys: &[f32], values: &[f32]) -> Result<()> {
        let Attention { kv_heads, key_len, value_len, .. } = layer.attention;
        for sequence in batch.sequences() {
            for row in sequence.rows.clone() {
                let index = sequence.index_of(row);
                let (page, slot) = (self.page_mut(batch.pages(sequence)[index / PAGE_LEN])?, index % PAGE_LEN);
                for head in 0..kv_heads {
                    let key = &keys[(row * kv_heads + head) * key_len..][..key_len];
                    let lines = &mut page[layer.keys_start(head)..][..key_len];
                    for (lines, key) in lines.chunks_mut(PANEL_ROWS).zip(key.chunks(PANEL_ROWS)) {
                        for (line, half) in lines.iter_mut().zip(to_f16(key)) {
                            line.view_mut::<[f16; PAGE_LEN]>()[slot] = half;
                        }
                    }
                    let value = &values[(row * kv_heads + head) * value_len..][..value_len];
                    for (panel, value) in value.chunks(PANEL_ROWS).enumerate() {
                        *page[layer.values_start(head, panel) + slot].view_mut() = to_f16(value);
                    }
                }
            }
        }
        Ok(())
    }

    fn page_mut(&mut self, page: PageId) -> Result<&mut [Line]> {
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, Vec::new);
        }
        grown(&mut self.pages[page], self.page_lines)
    }
}

/// Up to 32 values, padded with zeros. They saturate, because an infinity times a masked weight of zero is not zero.
fn to_f16(values: &[f32]) -> [f16; PANEL_ROWS] {
    let (mut bounded, mut halves) = ([0.0; PANEL_ROWS], [f16::ZERO; PANEL_ROWS]);
    let limit = f16::MAX.to_f32_const();
    bounded.iter_mut().zip(values).for_each(|(bounded, value)| *bounded = value.clamp(-limit, limit));
    halves.convert_from_f32_slice(&bounded);
    halves
}
