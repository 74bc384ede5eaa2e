//! The one set of load options, which flags, GLUE and the Rust API fill alike.

use std::sync::Arc;

use chaski_devices::Offload;
use chaski_gguf::{Gguf, Value};
use chaski_graph::{CacheTypes, Pooling};
use chaski_models::{ImageTokens, MAX_IMAGE_TOKENS};

use crate::{CacheMemory, DiskCache, DraftOptions, Error, Result, RopeOptions};

const DEFAULT_BATCH_SIZE: usize = 512;
const MAX_BATCH_SIZE: usize = 1 << 16;
const MAX_CONTEXT_SIZE: usize = 1 << 30;
const MAX_DRAFT_LEN: usize = 1024;
const MAX_PARALLEL: usize = 4096;
const MAX_THREADS: usize = 1024;

/// How to load a model. A size or count of zero means the default.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The most tokens in a prompt and its reply; by default the model's own limit.
    pub context_size: usize,
    /// Takes `context_size` for a bound only, below which the model's own limit and the memory decide.
    pub fits_context: bool,
    /// The most tokens that are computed at once.
    pub batch_size: usize,
    /// By default one for each physical core.
    pub threads: usize,
    /// What goes on a GPU.
    pub offload: Offload,
    /// A Jinja template to use in place of the model's own.
    pub chat_template: Option<String>,
    /// The most replies that are generated at once; by default as many as a batch has rows.
    pub parallel: usize,
    /// Takes `parallel` for a bound only, below which the memory for windows and states decides.
    pub fits_parallel: bool,
    /// How large the cache may grow.
    pub cache_memory: CacheMemory,
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// What is kept of window layers and of recurrent ones.
    pub states: StateOptions,
    /// Computes from the mapped file, which takes less memory and more time. It is done unasked where memory is short.
    pub no_repack: bool,
    /// Keeps the weights from being swapped out.
    pub lock_weights: bool,
    /// In place of the file's pooling.
    pub pooling: Option<Pooling>,
    /// In place of the file's RoPE settings.
    pub rope: RopeOptions,
    /// Metadata to add to the file's, or to replace it.
    pub overrides: Vec<(String, Value)>,
    /// The fewest tokens that an image is enlarged to; by default the projector's own bound.
    pub image_min_tokens: usize,
    /// The most that it is shrunk to, likewise.
    pub image_max_tokens: usize,
    /// LoRA adapters, in the order of a task's scales.
    pub adapters: Vec<Adapter>,
    /// Speculative decoding.
    pub drafts: DraftOptions,
    /// Where prompts are kept beside memory.
    pub disk_cache: Option<DiskCache>,
}

/// Window layers forget what is behind their window, and recurrent layers cannot go back. So such a model takes up an
/// earlier prompt only at a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateOptions {
    /// Window layers keep every token, as the others do, and so need no snapshots.
    pub full_windows: bool,
    /// The most snapshots that are kept; by default what suits the memory.
    pub max_snapshots: Option<usize>,
    /// The fewest tokens between two snapshots within a prompt; by default what suits their size.
    pub min_distance: Option<usize>,
}

/// A LoRA adapter to load.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// Its weights.
    pub file: NamedFile,
    /// Its scale in a request that gives none.
    pub scale: f32,
}

/// A file that is loaded with a model.
#[derive(Clone, Debug)]
pub struct NamedFile {
    /// What the user calls it.
    pub name: String,
    /// What it holds.
    pub gguf: Arc<Gguf>,
}

impl NamedFile {
    /// The error has the `name` in it.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(name: &std::ffi::OsStr, path: &std::path::Path) -> Result<Self> {
        let name = name.display().to_string();
        match Gguf::open(path) {
            Ok(gguf) => Ok(Self { name, gguf: gguf.into() }),
            Err(cause) => Err(Error::Named { name, cause: Box::new(Error::Model(cause.into())) }),
        }
    }

    pub(crate) fn blame(&self, cause: Error) -> Error {
        Error::Named { name: self.name.clone(), cause: Box::new(cause) }
    }
}

impl LoadOptions {
    /// Refuses the sizes and counts that no model could be loaded with.
    pub fn check(&self) -> Result<()> {
        self.context_len(MAX_CONTEXT_SIZE)?;
        self.parallel_count()?;
        self.image_tokens()?;
        self.thread_count()?;
        self.check_adapters_and_drafts()
    }

    pub(crate) fn check_adapters_and_drafts(&self) -> Result<()> {
        if let Some(Adapter { file, scale }) = self.adapters.iter().find(|adapter| !adapter.scale.is_finite()) {
            return Err(file.blame(Error::Number { name: "adapter's scale", value: *scale, rule: "finite" }));
        }
        let DraftOptions { max_len, min_len, min_probability, threads, .. } = self.drafts;
        if let Some(value) = min_probability.filter(|probability| !(0.0..=1.0).contains(probability)) {
            return Err(Error::Number { name: "least probability of a drafted token", value, rule: "from 0 to 1" });
        }
        chosen("most tokens in a draft", max_len.unwrap_or(0), MAX_DRAFT_LEN, || 0)?;
        chosen("fewest tokens in a draft", min_len, MAX_DRAFT_LEN, || 0)?;
        chosen("draft model's thread count", threads, MAX_THREADS, || 0).map(drop)
    }

    pub(crate) fn context_len(&self, models_own: usize) -> Result<usize> {
        let size = if self.fits_context { self.context_size.min(models_own) } else { self.context_size };
        chosen("context size", size, MAX_CONTEXT_SIZE, || models_own)
    }

    pub(crate) fn parallel_count(&self) -> Result<usize> {
        let batch_len = self.batch_len()?;
        chosen("number of parallel replies", self.parallel, MAX_PARALLEL, || batch_len)
    }

    pub(crate) fn batch_len(&self) -> Result<usize> {
        chosen("batch size", self.batch_size, MAX_BATCH_SIZE, || DEFAULT_BATCH_SIZE)
    }

    pub(crate) fn image_tokens(&self) -> Result<ImageTokens> {
        let max = chosen("most tokens for an image", self.image_max_tokens, MAX_IMAGE_TOKENS, || MAX_IMAGE_TOKENS)?;
        let min = chosen("fewest tokens for an image", self.image_min_tokens, max, || 0)?;
        Ok(ImageTokens { min: (min > 0).then_some(min), max: (self.image_max_tokens > 0).then_some(max) })
    }

    pub(crate) fn thread_count(&self) -> Result<usize> {
        chosen("thread count", self.threads, MAX_THREADS, crate::cores::usable)
    }
}

fn chosen(name: &'static str, value: usize, limit: usize, default: impl FnOnce() -> usize) -> Result<usize> {
    match value {
        0 => Ok(default()),
        _ if value > limit => Err(Error::Option { name, value, limit }),
        _ => Ok(value),
    }
}
