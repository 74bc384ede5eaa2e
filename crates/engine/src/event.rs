//! What comes out of the engine.

use chaski_graph::Token;

use crate::{Error, Logprobs};

/// Something that happened to a task.
#[derive(Debug)]
pub enum Event {
    /// The first event: the task has its turn.
    Started {
        /// The prompt tokens that were found in the cache.
        cached_tokens: usize,
    },
    /// A step has read a part of the prompt.
    Progress {
        /// The prompt tokens that are in the cache by now.
        computed_tokens: usize,
    },
    /// How likely a prompt token was, given those before it.
    Scored(Logprobs),
    /// A step has checked a draft. It comes before the tokens of that step.
    Drafted {
        /// The tokens of the draft.
        drafted: usize,
        /// Those of them that the reply has kept.
        accepted: usize,
    },
    /// A generated token.
    Token(Token, Option<Logprobs>),
    /// The last event of a reply.
    Finished(FinishReason),
    /// The last event of a reading.
    Vector(Vec<f32>),
    /// The last event of a task that could not run to its end.
    Failed(Error),
}

impl Event {
    /// Whether no other follows.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Finished(_) | Self::Vector(_) | Self::Failed(_))
    }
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
