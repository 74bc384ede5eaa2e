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
    /// A layer from this line of a page on.
    pub fn new(attention: Attention, types: CacheTypes, start: usize) -> Self {
        let keys = Tiling { cache_type: types.keys, token_is: TokenIs::Lane };
        let values = Tiling { cache_type: types.values, token_is: TokenIs::Column };
        let (key_lines, value_lines) = (keys.lines(attention.key_len), values.lines(attention.value_len));
        Self { attention, keys, values, start, key_lines, value_lines }
    }

    /// The same place, for a layer that can share it.
    pub fn lent_to(self, attention: Attention) -> Self {
        Self { attention, ..self }
    }

    /// The line after its last.
    pub fn end(&self) -> usize {
        self.head_start(self.attention.kv_heads)
    }

    pub fn keys_of(&self, head: usize) -> Range<usize> {
        self.head_start(head)..self.head_start(head) + self.key_lines
    }

    /// The `panel`th 32 dimensions.
    pub fn values_of(&self, head: usize, panel: usize) -> Range<usize> {
        let (start, len) = (self.keys_of(head).end, self.values.lines(TILE_LEN));
        start + panel * len..start + (panel + 1) * len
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
        let Attention { kv_heads, key_len, value_len, .. } = self.attention;
        for head in 0..kv_heads {
            let lines = &mut page[self.head_start(head)..self.head_start(head + 1)];
            let (key_lines, value_lines) = lines.split_at_mut(self.key_lines);
            for (slot, row) in (slot..).zip(rows.clone()) {
                let index = row * kv_heads + head;
                self.keys.store(key_lines, slot, &keys[index * key_len..][..key_len], rotated);
                self.values.store(value_lines, slot, &values[index * value_len..][..value_len], rotated);
            }
        }
    }

    fn head_start(&self, head: usize) -> usize {
        self.start + head * (self.key_lines + self.value_lines)
    }
}
