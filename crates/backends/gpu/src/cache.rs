//! How keys and values lie on the device.
//!
//! A token's key and value for one head make a record: two rows like those of [weights](crate::weights), so the same
//! dequantizers read them. A latent value is the start of its key, and takes no room. A buffer holds, for each page and
//! each of its heads, the records of the page's tokens.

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
    /// The quad at which the value starts.
    pub value_start: usize,
}

impl Record {
    pub fn new(attention: &Attention, types: CacheTypes) -> Self {
        let key = RowFormat::new(types.keys.block_type(), attention.key_len);
        let value = RowFormat::new(types.values.block_type(), attention.value_len);
        Self { types, key, value, value_start: if attention.is_latent { 0 } else { key.quads } }
    }

    pub fn quads(&self) -> usize {
        self.key.quads.max(self.value_start + self.value.quads)
    }

    /// The size of one head's part of a page.
    pub fn page_bytes(&self) -> u64 {
        (PAGE_LEN * self.quads() * QUAD) as u64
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
