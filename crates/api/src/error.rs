//! Why a model did not load. The caller adds the file's name.

/// The result of loading a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a model file, in the options, or in the device.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Model(#[from] chaski_models::Error),
    /// The file to name is the projector's.
    #[error(transparent)]
    Projector(chaski_models::Error),
    /// It lies with an adapter or a draft model, so the caller adds no name.
    #[error("{name}: {cause}")]
    Named { name: String, cause: Box<Error> },
    #[error("the draft model's vocabulary does not match the model's: {0}; use a small model of the same family")]
    DraftVocabulary(String),
    #[error("a draft model and its model must both continue text; leave the draft model out")]
    DraftKind,
    #[error("the {name} is {value}; it must be {rule}")]
    Number { name: &'static str, value: f32, rule: &'static str },
    #[error(transparent)]
    Text(#[from] chaski_text::Error),
    #[error(transparent)]
    Backend(#[from] chaski_graph::Error),
    #[error(
        "the tokenizer has {tokens} tokens, but token_embd.weight has {rows} rows; download or convert the model again"
    )]
    Vocabulary { tokens: usize, rows: usize },
    #[error("the tokenizer lacks Whisper's token {0}; download or convert the model again")]
    NoToken(&'static str),
    #[error("the {name} is {value}; it must be at most {limit}")]
    Option { name: &'static str, value: usize, limit: usize },
    #[error(
        "out of memory: the weights need {weight_bytes} bytes, but {free} can be had; choose a smaller model, or a smaller \
         type such as Q4_0"
    )]
    WeightMemory { weight_bytes: u64, free: usize },
    #[error(
        "a context of {context_len} tokens needs {:.1} MiB of cache, but {:.1} MiB can be had; lower -c, choose smaller \
         types with -ctk and -ctv, or raise --kv-memory",
        mebibytes(*.needed), mebibytes(*.allowed)
    )]
    CacheMemory { context_len: usize, needed: u64, allowed: u64 },
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl Error {
    /// A back end that declines a graph does not know what the model is called.
    pub(crate) fn in_architecture(self, name: &str) -> Self {
        let Self::Backend(chaski_graph::Error::Unsupported(cause)) = self else { return self };
        chaski_graph::Error::Unsupported(format!("{name}: {cause}")).into()
    }
}
