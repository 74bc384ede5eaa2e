//! Turns a GGUF file into a [`Graph`], with one file for each architecture.
//!
//! Internal to chaski: this API may change in any release.

mod decoder;
mod error;
mod gemma3;
mod llama;
mod qwen;
mod reader;
mod rope;

use chaski_gguf::Gguf;
use chaski_graph::{Builder, Graph, Value};
pub use error::{Error, Result};

use crate::decoder::Decoder;
use crate::reader::{Settings, Weights};

/// Adds an architecture's nodes, and returns its logits.
type Architecture = fn(&Builder, &Decoder) -> Result<Value>;

/// By their name in `general.architecture`.
const ARCHITECTURES: [(&str, Architecture); 4] =
    [("gemma3", gemma3::build), ("llama", llama::build), ("qwen2", qwen::qwen2), ("qwen3", qwen::qwen3)];

/// A language model whose weights have been checked, but not read.
#[derive(Debug)]
pub struct Model {
    /// From tokens to logits.
    pub graph: Graph,
    /// The number of tokens that it reads and scores.
    pub vocab_size: usize,
    /// The longest sequence that it was made for.
    pub context_len: usize,
}

impl Model {
    /// Builds the graph of the file's architecture.
    pub fn new(gguf: &Gguf) -> Result<Self> {
        let name: &str = gguf.metadata.get("general.architecture")?;
        let (_, build) = ARCHITECTURES.iter().find(|(known, _)| *known == name).ok_or_else(|| Error::Architecture {
            name: name.to_owned(),
            known: ARCHITECTURES.map(|(known, _)| known).join(", "),
        })?;
        if gguf.tensors().len() == 0 {
            return Err(Error::NoWeights);
        }
        let decoder = Decoder::new(Settings::new(&gguf.metadata, name), Weights::new(gguf))?;
        let builder = Builder::default();
        let logits = build(&builder, &decoder)?;
        decoder.weights.check_all_used()?;
        Ok(Self { graph: builder.finish(logits), vocab_size: decoder.vocab_size, context_len: decoder.context_len })
    }
}
