//! What goes into the engine.

use std::fmt;

use chaski_graph::Token;

use crate::{Placed, Sampling};

/// Names a task for as long as its engine lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId(pub(crate) u64);

/// The work on one sequence.
#[derive(Clone, Debug)]
pub enum Task {
    /// Ends in [`Event::Finished`](crate::Event::Finished).
    Generate(Box<Request>),
    /// Ends in [`Event::Vector`](crate::Event::Vector).
    Read(Reading),
}

impl Task {
    /// The tokens that it starts from.
    pub fn tokens(&self) -> &[Token] {
        match self {
            Self::Generate(request) => &request.prompt,
            Self::Read(reading) => &reading.tokens,
        }
    }
}

impl From<Request> for Task {
    fn from(request: Request) -> Self {
        Self::Generate(Box::new(request))
    }
}

impl From<Reading> for Task {
    fn from(reading: Reading) -> Self {
        Self::Read(reading)
    }
}

/// A prompt to continue.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The prompt. Whatever start of it the cache holds is not computed again.
    pub prompt: Vec<Token>,
    /// What stands in for some of the prompt's tokens, in order.
    pub media: Vec<Placed>,
    /// Where the prompt's messages start, but for the first, in order. A model with windows or a recurrent state takes
    /// snapshots at some of them, from which later prompts can go on.
    pub boundaries: Vec<usize>,
    /// Computes the whole prompt, whatever the cache holds, and gives an archive none of it.
    pub ignores_cache: bool,
    /// The most tokens to generate. Without a `shift`, the context is a limit too.
    pub max_tokens: Option<usize>,
    /// How each token is chosen.
    pub sampling: Sampling,
    /// What the reply must look like.
    pub constraint: Option<Box<dyn Constraint>>,
    /// Tokens that end the reply, as its last.
    pub stop_tokens: Vec<Token>,
    /// Gives each token [`Logprobs`](crate::Logprobs) with this many alternatives.
    pub logprobs: Option<usize>,
    /// They are of the distribution that sampling drew from, and not the model's own.
    pub logprobs_after_sampling: bool,
    /// How many tokens at the end of the prompt get an [`Event::Scored`](crate::Event::Scored). The first never does.
    pub scored_tokens: usize,
    /// How to go on when the context is full.
    pub shift: Option<Shift>,
    /// The scale of each of the model's adapters. Those that it lacks are zero.
    pub adapters: Vec<f32>,
    /// The most tokens in a draft, if that is to be below the engine's own limit.
    pub max_draft: Option<usize>,
}

/// Makes room in a full context by dropping tokens, and any media that they touch. What follows them is computed again,
/// so the cache stays exact.
#[derive(Clone, Copy, Debug)]
pub struct Shift {
    /// How many tokens at the start stay.
    pub keep: usize,
    /// How many after those go; by default half of the rest.
    pub discard: Option<usize>,
}

/// Follows a reply, and knows which tokens may come next. An error is a whole line for the user.
pub trait Constraint: Send {
    /// Sets the logits of all other tokens to minus infinity.
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String>;
    /// Moves past a token that the mask allowed.
    fn accept(&mut self, token: Token) -> Result<(), String>;
    /// A copy that goes its own way.
    fn fork(&self) -> Box<dyn Constraint>;
}

impl Clone for Box<dyn Constraint> {
    fn clone(&self) -> Self {
        self.fork()
    }
}

impl fmt::Debug for dyn Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Constraint")
    }
}

/// Tokens to make a vector of.
#[derive(Clone, Debug)]
pub struct Reading {
    /// One text, or a pair.
    pub tokens: Vec<Token>,
    /// Where a pair's second text starts, for a model with token types.
    pub second_start: Option<usize>,
    /// Which vector.
    pub readout: Readout,
    /// As in a [`Request`].
    pub adapters: Vec<f32>,
}

/// The vector of a [`Reading`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readout {
    /// Every token's embedding, one after the other.
    Each,
    /// The mean of those.
    Mean,
    /// The first token's embedding.
    First,
    /// The last token's embedding.
    Last,
    /// These logits: of an encoder's first token, and of a decoder's last.
    Logits(Vec<usize>),
}
