//! Makes a reply of logits, token by token.

use std::ops::Range;

use chaski_graph::Token;

use crate::sampling::Sampler;
use crate::{Constraint, Error, Event, FinishReason, Logprobs, Probabilities, Request, Result, Shift};

pub struct Reply {
    pub shift: Option<Shift>,
    tokens_left: usize,
    max_draft: usize,
    pub sampler: Sampler,
    constraint: Option<Box<dyn Constraint>>,
    pub stop_tokens: Vec<Token>,
    logprobs: Option<usize>,
    logprobs_after_sampling: bool,
}

impl Reply {
    pub fn new(request: Request) -> Self {
        Self {
            shift: request.shift,
            tokens_left: request.max_tokens.unwrap_or(usize::MAX),
            max_draft: request.max_draft.unwrap_or(usize::MAX),
            sampler: Sampler::new(request.sampling),
            constraint: request.constraint,
            stop_tokens: request.stop_tokens,
            logprobs: request.logprobs,
            logprobs_after_sampling: request.logprobs_after_sampling,
        }
    }

    /// How many of the highest logits decide the next token, if nothing else is read of them.
    pub fn logits_needed(&self) -> Option<usize> {
        let reads_all = self.constraint.is_some() || self.logprobs.is_some() && !self.logprobs_after_sampling;
        self.sampler.logits_needed().filter(|_| !reads_all)
    }

    /// The longest draft that it could use. Its last token needs no row.
    pub fn draft_room(&self) -> usize {
        self.max_draft.min(self.tokens_left.saturating_sub(1))
    }

    /// The event for a token that the prompt already has.
    pub fn score(&self, logits: &[f32], token: Token) -> Event {
        Event::Scored(Logprobs::new(logits, token, self.logprobs.unwrap_or(0)))
    }

    /// Adds a token to `tokens`, and says why the reply is over if it is.
    pub fn extend(
        &mut self,
        logits: &mut [f32],
        tokens: &mut Vec<Token>,
        emit: &mut impl FnMut(Event),
    ) -> Result<Option<FinishReason>> {
        if self.tokens_left > 0 {
            let models_own = (self.logprobs.is_some() && !self.logprobs_after_sampling).then(|| logits.to_vec());
            let token = self.choose(logits, tokens)?;
            let logprobs = self.logprobs.map(|alternatives| match models_own {
                Some(logits) => Logprobs::new(&logits, token, alternatives),
                None => logarithms(self.sampler.probabilities(alternatives)),
            });
            emit(Event::Token(token, logprobs));
            if self.stop_tokens.contains(&token) {
                return Ok(Some(FinishReason::Stop));
            }
            self.constraint
                .iter_mut()
                .try_for_each(|constraint| constraint.accept(token))
                .map_err(Error::Constraint)?;
            tokens.push(token);
            self.tokens_left -= 1;
        }
        Ok((self.tokens_left == 0).then_some(FinishReason::MaxTokens))
    }

    fn choose(&mut self, logits: &mut [f32], history: &[Token]) -> Result<Token> {
        let is_possible = |logit: &f32| *logit > f32::NEG_INFINITY;
        if !logits.iter().any(is_possible) {
            return Err(Error::NotFinite);
        }
        // A constraint that has come to its end stops the reply, even if a bias bans the stop tokens.
        let mut way_out = None;
        if let Some(constraint) = &mut self.constraint {
            constraint.mask(logits).map_err(Error::Constraint)?;
            way_out =
                self.stop_tokens.iter().copied().find(|&token| logits.get(token as usize).is_some_and(is_possible));
        }
        self.sampler.sample(logits, history).or(way_out).ok_or(Error::NoToken)
    }
}

fn logarithms(Probabilities { chosen, top }: Probabilities) -> Logprobs {
    Logprobs {
        chosen: chosen.ln(),
        top: top.into_iter().map(|(token, probability)| (token, probability.ln())).collect(),
    }
}

impl Shift {
    /// Whether there is no room for another token.
    pub(crate) fn is_due(tokens: &[Token], context_len: usize) -> bool {
        tokens.len() >= context_len.max(2)
    }

    /// The tokens to drop, never the last, so that no shift is due. The counts are llama-server's.
    pub(crate) fn dropped(self, tokens: &[Token], context_len: usize) -> Range<usize> {
        let keep = self.keep.min(context_len.saturating_sub(4));
        let rest = tokens.len() - 1 - keep;
        let excess = tokens.len() + 1 - context_len.max(2);
        keep..keep + self.discard.unwrap_or(rest / 2).min(rest - 1).max(excess)
    }
}
