//! Where an attention layer's heads are in a page.

use std::ops::Range;

use chaski_graph::{Attention, CacheTypes};

use super::tile::{TILE_LEN, Tiling, TokenIs};
use crate::memory::Line;

/// An attention layer's place in each page.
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
    /// A layer at the start of a page.
    pub fn new(attention: Attention, types: CacheTypes) -> Self {
        let keys = Tiling { cache_type: types.keys, token_is: TokenIs::Lane };
        let values = Tiling { cache_type: types.values, token_is: TokenIs::Column };
        let value_lines = if attention.is_latent { 0 } else { values.lines(attention.value_len) };
        Self { attention, keys, values, start: 0, key_lines: keys.lines(attention.key_len), value_lines }
    }

    pub fn starting_at(self, start: usize) -> Self {
        Self { start, ..self }
    }

    /// The same place, for a layer that can share it.
    pub fn lent_to(self, attention: Attention) -> Self {
        Self { attention, ..self }
    }

    /// Its size.
    pub fn lines(&self) -> usize {
        self.attention.kv_heads * (self.key_lines + self.value_lines)
    }

    pub fn keys_of(&self, head: usize) -> Range<usize> {
        self.head_start(head)..self.head_start(head) + self.key_lines
    }

    /// The `panel`th 32 dimensions. Those of a latent layer are among its keys.
    pub fn values_of(&self, head: usize, panel: usize) -> Range<usize> {
        let (keys, len) = (self.keys_of(head), self.values.lines(TILE_LEN));
        let start = if self.attention.is_latent { keys.start } else { keys.end } + panel * len;
        start..self.head_start(head + 1).min(start + len)
    }

    /// Stores `rows` of the keys and values, from a slot of the page on. `rotated` is working space.
    pub fn store(
        &self,
        page: &mut [Line],
        slot: usize,
        rows: Range<usize>,
        [keys, values]: [&[f32]; 2],
        rotated: &mut [f32],
    ) {
        let Attention { kv_heads, key_len, value_len, is_latent, .. } = self.attention;
        for head in 0..kv_heads {
            let lines = &mut page[self.head_start(head)..self.head_start(head + 1)];
            let (key_lines, value_lines) = lines.split_at_mut(self.key_lines);
            for (slot, row) in (slot..).zip(rows.clone()) {
                let index = row * kv_heads + head;
                self.keys.store(key_lines, slot, &keys[index * key_len..][..key_len], rotated);
                if !is_latent {
                    self.values.store(value_lines, slot, &values[index * value_len..][..value_len], rotated);
                }
            }
        }
    }

    fn head_start(&self, head: usize) -> usize {
        self.start + head * (self.key_lines + self.value_lines)
    }
}
