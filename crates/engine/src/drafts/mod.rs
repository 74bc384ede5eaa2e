//! Speculative decoding: guesses at a reply's next tokens, which one step checks all at once.

mod costs;
mod drafter;
mod model;
mod ngrams;
mod odds;
mod plan;
mod track;
mod trials;

use chaski_graph::Backend;

pub use self::drafter::Drafter;
pub use self::track::Track;
use crate::Limits;

/// Where drafts come from, and how long they may be. Within these bounds the engine drafts as much as pays.
pub struct Drafting {
    /// Whether to draft what followed the latest tokens earlier in the context.
    pub ngrams: bool,
    /// Drafts wherever it promises more than n-grams do.
    pub model: Option<DraftModel>,
    /// The most tokens in a draft. A step has room for 64 in all.
    pub max_len: usize,
    /// A shorter draft is not checked. Above zero, the model drafts this many tokens whether or not that pays. It is
    /// lowered to `max_len`.
    pub min_len: usize,
    /// The model's draft ends before a token that it finds less likely than this.
    pub min_probability: f32,
}

impl Default for Drafting {
    /// No source of drafts.
    fn default() -> Self {
        Self { ngrams: false, model: None, max_len: 31, min_len: 0, min_probability: 0.0 }
    }
}

/// A small model whose tokens mean what the main model's do. Either may have more of them.
pub struct DraftModel {
    /// Runs it.
    pub backend: Box<dyn Backend>,
    /// Its own sizes. A reply that outgrows its context goes on without it.
    pub limits: Limits,
    /// The bytes of its weights over those of the main model, which stands for its cost until that is measured.
    pub relative_size: f32,
}
