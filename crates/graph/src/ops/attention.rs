//! The settings of attention.

use std::sync::Arc;

use crate::PageKind;

/// The shape and settings of attention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The number of query heads, a multiple of `kv_heads`.
    pub heads: usize,
    /// The number of key and value heads.
    pub kv_heads: usize,
    /// The width of a query or key head.
    pub key_len: usize,
    /// The width of a value head.
    pub value_len: usize,
    /// The factor on each score.
    pub scale: f32,
    /// What a row sees.
    pub reach: Reach,
    /// How far into the [`Reach::Past`] a row sees, its own token included. `None` is all the way.
    pub window: Option<usize>,
    /// Whether each value is the start of its key, so that a cache holds only the keys. The op's `v` is then its `k`.
    pub is_latent: bool,
}

impl Attention {
    /// Plain attention, scaled by the root of the key length.
    pub fn causal(heads: usize, kv_heads: usize, key_len: usize, value_len: usize) -> Self {
        let scale = (key_len as f32).sqrt().recip();
        Self { heads, kv_heads, key_len, value_len, scale, reach: Reach::Past, window: None, is_latent: false }
    }

    /// Where its keys and values go, if they are cached.
    pub fn page_kind(&self) -> PageKind {
        if self.window.is_some() { PageKind::Window } else { PageKind::Tokens }
    }

    /// Whether its keys and values can go where those of `other` do. A place in a sequence holds memory or a token, never
    /// both, so a layer of each kind can share its space.
    pub fn can_share_cache(&self, other: &Self) -> bool {
        let shape = |attention: &Self| {
            (attention.kv_heads, attention.key_len, attention.value_len, attention.window, attention.is_latent)
        };
        (self.reach, other.reach) == (Reach::Memory, Reach::Past) && shape(self) == shape(other)
    }
}

/// What a row attends to in its sequence. [`Batch::visible`](crate::Batch::visible) has the exact definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The tokens so far, from the node's own cache. A row in a span sees up to the span's end.
    Past,
    /// An encoder's output, which is cached ahead of the tokens. Keys and values are made of the given rows.
    Memory,
    /// All rows in the batch.
    Sequence,
    /// The rows of its span.
    Span,
}

impl Reach {
    /// Whether keys and values go to the cache.
    pub fn is_cached(self) -> bool {
        matches!(self, Self::Past | Self::Memory)
    }
}

/// What is added to the scores of attention.
#[derive(Clone, Debug, Default)]
pub struct Offsets {
    /// For each query head, the score of one more key, whose value is zero.
    pub sinks: Option<Vec<f32>>,
    /// A term for each key. Attention to a memory has none.
    pub by_distance: Option<Arc<DistanceBias>>,
}

/// A term for each scaled score, by how far the key's index in the sequence is after the query's.
#[derive(Debug, PartialEq)]
pub struct DistanceBias {
    /// Keys that are further away count as this far.
    pub farthest: usize,
    /// For each query head, the terms from `-farthest` to `farthest`.
    pub terms: Vec<f32>,
}

impl DistanceBias {
    /// The term for a query and a key at these indices.
    #[inline]
    pub fn term(&self, head: usize, query: usize, key: usize) -> f32 {
        let last = 2 * self.farthest;
        self.terms[head * (last + 1) + (key + self.farthest).saturating_sub(query).min(last)]
    }
}
