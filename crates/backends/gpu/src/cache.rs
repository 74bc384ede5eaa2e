//! How keys and values lie on the device.
//!
//! A token's key and value for one head make a record: two rows like those of [weights](crate::weights), so the same
//! dequantizers read them. A buffer holds, for each page and each of its heads, the records of the page's tokens.

use std::ops::Range;

use chaski_graph::{Attention, CacheTypes, PAGE_LEN};

use crate::BufferId;
use crate::weights::{QUAD, RowFormat};

/// The longest head: a work-group of attention has a thread for each run of it.
pub const MAX_HEAD_LEN: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub types: CacheTypes,
    pub key: RowFormat,
    pub value: RowFormat,
}

impl Record {
    pub fn new(attention: &Attention, types: CacheTypes) -> Self {
        let key = RowFormat::new(types.keys.block_type(), attention.key_len);
        Self { types, key, value: RowFormat::new(types.values.block_type(), attention.value_len) }
    }

    pub fn quads(&self) -> usize {
        self.key.quads + self.value.quads
    }

    /// The size of a page of so many heads.
    pub fn page_bytes(&self, heads: usize) -> u64 {
        (heads * PAGE_LEN * self.quads() * QUAD) as u64
    }

    /// Cuts `heads` into runs whose `pages` each fit a binding, as far as one head does.
    pub fn head_runs(
        &self,
        heads: usize,
        pages: usize,
        max_binding: u64,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let at_once = (max_binding / (self.page_bytes(1) * pages.max(1) as u64)).clamp(1, heads as u64) as usize;
        (0..heads).step_by(at_once).map(move |first| first..heads.min(first + at_once))
    }
}

/// An attention layer's cache.
#[derive(Clone, Debug)]
pub struct Layer {
    pub attention: Attention,
    pub record: Record,
    /// Each with the key heads that it holds.
    pub buffers: Vec<(BufferId, Range<usize>)>,
}
