//! What goes into the engine, and what comes out.

use chaski_graph::Token;

use crate::{Error, Logprobs, Sampling};

/// Names a request for as long as its engine lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u64);

/// A prompt to continue.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The prompt. Whatever start of it the cache holds is not computed again.
    pub prompt: Vec<Token>,
    /// The most tokens to generate. The context is a limit too.
    pub max_tokens: Option<usize>,
    /// How each token is chosen.
    pub sampling: Sampling,
    /// Tokens that end the reply. They are not emitted.
    pub stop_tokens: Vec<Token>,
    /// Gives each token [`Logprobs`] with this many alternatives.
    pub logprobs: Option<usize>,
    /// How many tokens at the end of the prompt get an [`Event::Scored`]. The first token never does.
    pub scored_tokens: usize,
}

/// Something that happened to a request.
#[derive(Debug)]
pub enum Event {
    /// The log-probability of a prompt token, given those before it.
    Scored(f32),
    /// A generated token.
    Token(Token, Option<Logprobs>),
    /// The last event of a request that ran to its end.
    Finished(FinishReason),
    /// The last event of a request that could not.
    Failed(Error),
    /// The first event: the request has its turn, and this many prompt tokens were found in the cache.
    Started {
        /// The prompt tokens that cost nothing.
        cached_tokens: usize,
    },
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinishReason {
    /// The model chose a stop token.
    Stop,
    /// The reply reached `max_tokens`.
    MaxTokens,
    /// The context has no room for more.
    ContextFull,
}
