//! One request's progress: which rows it needs next, and what to make of their logits.

use std::ops::Range;

use chaski_graph::Token;

use crate::pages::Table;
use crate::sampling::Sampler;
use crate::{Error, Event, FinishReason, Logprobs, Request, RequestId};

pub struct Job {
    pub id: RequestId,
    /// The prompt, and the reply so far.
    pub tokens: Vec<Token>,
    pub table: Table,
    /// How many of its tokens are in the current batch.
    pub scheduled: usize,
    pub started: bool,
    pub ended: bool,
    /// The index of the first token whose logits are still wanted.
    next_output: usize,
    tokens_left: usize,
    context_len: usize,
    sampler: Sampler,
    stop_tokens: Vec<Token>,
    logprobs: Option<usize>,
}

impl Job {
    pub fn new(id: RequestId, request: Request, context_len: usize) -> Self {
        Self {
            id,
            next_output: (request.prompt.len() - 1).saturating_sub(request.scored_tokens),
            tokens: request.prompt,
            table: Table::default(),
            scheduled: 0,
            started: false,
            ended: false,
            tokens_left: request.max_tokens.unwrap_or(usize::MAX),
            context_len,
            sampler: Sampler::new(request.sampling),
            stop_tokens: request.stop_tokens,
            logprobs: request.logprobs,
        }
    }

    /// How many tokens may come from the cache, which holds no logits.
    pub fn reusable(&self) -> usize {
        self.next_output
    }

    /// How many tokens have yet to be computed.
    pub fn pending(&self) -> usize {
        self.tokens.len() - self.table.computed
    }

    /// The indices of the tokens in the current batch.
    pub fn rows(&self) -> Range<usize> {
        self.table.computed..self.table.computed + self.scheduled
    }

    /// How many of [`rows`](Self::rows), counted from the last, need logits.
    pub fn outputs(&self) -> usize {
        self.rows().end.saturating_sub(self.next_output)
    }

    /// Takes the next wanted logits, which score a prompt token or choose a new one.
    pub fn take_logits(&mut self, logits: &mut [f32], emit: &mut impl FnMut(Event)) {
        self.next_output += 1;
        if let Some(&known) = self.tokens.get(self.next_output) {
            return emit(Event::Scored(Logprobs::new(logits, known, 0).chosen));
        }
        if let Some(last) = self.extend(logits, emit) {
            self.ended = true;
            emit(last);
        }
    }

    /// Adds a token to the reply, and returns the last event if the reply is over.
    fn extend(&mut self, logits: &mut [f32], emit: &mut impl FnMut(Event)) -> Option<Event> {
        if self.tokens_left > 0 {
            let unbiased = self.logprobs.map(|alternatives| (logits.to_vec(), alternatives));
            let Some(token) = self.sampler.sample(logits, &self.tokens) else {
                return Some(Event::Failed(Error::NoToken));
            };
            if self.stop_tokens.contains(&token) {
                return Some(Event::Finished(FinishReason::Stop));
            }
            emit(Event::Token(
                token,
                unbiased.map(|(logits, alternatives)| Logprobs::new(&logits, token, alternatives)),
            ));
            self.tokens.push(token);
            self.tokens_left -= 1;
        }
        if self.tokens_left == 0 {
            return Some(Event::Finished(FinishReason::MaxTokens));
        }
        (self.tokens.len() > self.context_len).then_some(Event::Finished(FinishReason::ContextFull))
    }
}
