//! Why a request was refused, or failed.

use chaski_graph::Token;

/// The result of the engine's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a request, or in running it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("the prompt is empty; give at least one token")]
    EmptyPrompt,
    #[error(
        "the prompt has {prompt_len} tokens, but the context holds {context_len}; shorten it or raise the context size"
    )]
    PromptTooLong { prompt_len: usize, context_len: usize },
    #[error("token {token} is outside the model's vocabulary; use ids below {vocab_size}")]
    UnknownToken { token: Token, vocab_size: usize },
    #[error("{name} is {value}, but must be {rule}")]
    Setting { field: &'static str, name: &'static str, value: f32, rule: &'static str },
    #[error("the logit bias bans every token that may come next; ban fewer")]
    NoToken,
    #[error("the model's output is not finite; its weights are damaged, so download or convert it again")]
    NotFinite,
    #[error("this model does not generate text; serve it to embed or rerank")]
    CannotGenerate,
    #[error("this model only transcribes speech; use `chaski transcribe` or /v1/audio/transcriptions")]
    OnlyTranscribes,
    #[error("this model only generates text; use an embedder or a reranker")]
    OnlyGenerates,
    #[error("an encoder reads this model's prompt, whose tokens therefore have no probabilities; use a decoder model")]
    CannotScore,
    #[error(
        "an image makes {0} tokens, which is more than the cache of window layers holds; raise -b, or use --swa-full"
    )]
    SpanTooLong(usize),
    #[error("{0}")]
    Constraint(String),
    #[error(transparent)]
    Backend(#[from] chaski_graph::Error),
}
