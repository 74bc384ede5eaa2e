//! From a GGUF file to a running engine.

use chaski_cpu::{Isa, cache_bytes_per_token};
use chaski_engine::{Engine, Limits};
use chaski_gguf::Gguf;
use chaski_models::Model;

use crate::{Error, Language, LoadOptions, Result};

/// The memory that is spent on remembering earlier prompts, beyond what the largest request so far has needed.
const SPARE_CACHE_BYTES: usize = 32 << 20;

/// A model that is ready for requests.
pub struct Loaded {
    /// Works on tokens.
    pub engine: Engine,
    /// Makes tokens of text, and text of tokens.
    pub language: Language,
    /// The engine's sizes, with defaults filled in.
    pub limits: Limits,
    /// The number of threads that compute.
    pub threads: usize,
    /// What computes, such as `CPU (avx2)`.
    pub device: String,
}

/// Checks the whole file before it reads any weights.
pub fn load(gguf: &Gguf, options: &LoadOptions) -> Result<Loaded> {
    let model = Model::new(gguf)?;
    let language = Language::new(&gguf.metadata, options.chat_template.as_deref())?;
    let (tokens, vocab_size) = (language.tokenizer().vocab_size(), model.vocab_size);
    if tokens > vocab_size {
        return Err(Error::Vocabulary { tokens, rows: vocab_size });
    }
    let (context_len, threads) = (options.context_len(model.context_len)?, options.thread_count()?);
    let cpu = chaski_cpu::Options::with_threads(threads);
    let spare_len = SPARE_CACHE_BYTES / cache_bytes_per_token(&model.graph, cpu.cache_types).max(1);
    let limits = Limits { vocab_size, context_len, batch_len: options.batch_len()?, cache_len: context_len, spare_len };
    if context_len > model.context_len {
        tracing::warn!(
            "the model was made for {} tokens, and may ramble in a context of {context_len}",
            model.context_len
        );
    }
    let isa = Isa::from_env()?;
    let engine = Engine::new(isa.load(&model.graph, cpu)?, limits);
    let device = format!("CPU ({isa})");
    tracing::info!(device, threads, context = context_len, batch = limits.batch_len, "loaded the model");
    Ok(Loaded { engine, language, limits, threads, device })
}
