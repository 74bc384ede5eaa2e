//! Tokenizers, chat templates, and the parser of replies.
//!
//! Internal to chaski: this API may change in any release.

mod chat;
mod error;
pub mod reply;
mod rerank;
mod stack;
mod stream;
mod tokenizer;
mod writer;

pub use chat::{CHATML, Chat, ChatTemplate, Prefill, Slot};
pub use error::{Error, Result};
pub use reply::Part;
pub use rerank::{Pair, QWEN3_RERANK, RerankFormat};
pub use stack::with_stack;
pub use stream::TextStream;
pub use tokenizer::{EncodeOptions, Tokenizer};
pub use writer::{Passage, PromptWriter};

/// An index into a model's vocabulary.
pub type Token = u32;
