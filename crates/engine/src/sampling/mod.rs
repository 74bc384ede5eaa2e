//! Chooses a token from logits. The stages run in llama.cpp's order: bias, penalties, top-k, top-p, min-p, temperature.

pub mod select;
#[cfg(test)]
mod tests;

use chaski_graph::Token;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use self::select::Candidate;
use crate::{Error, Result};

/// How tokens are chosen. The defaults are llama.cpp's.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// Divides the logits. Zero or less always takes the best token.
    pub temperature: f32,
    /// Keeps this many best tokens. Zero keeps all.
    pub top_k: usize,
    /// Keeps the fewest best tokens whose probabilities add up to this.
    pub top_p: f32,
    /// Keeps the tokens that have at least this share of the best one's probability.
    pub min_p: f32,
    /// Divides the positive logit, or multiplies the negative one, of each recent token.
    pub repeat_penalty: f32,
    /// Subtracted from the logit of each recent token.
    pub presence_penalty: f32,
    /// Subtracted from the logit of each recent token, once for each time that it came.
    pub frequency_penalty: f32,
    /// How many tokens, of prompt and reply, count as recent.
    pub penalty_window: usize,
    /// Added to these tokens' logits. Minus infinity bans a token.
    pub logit_bias: Vec<(Token, f32)>,
    /// Starts the request's own random stream.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            temperature: 0.8,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.05,
            repeat_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            penalty_window: 64,
            logit_bias: Vec::new(),
            seed: 0,
        }
    }
}

impl Sampling {
    /// Refuses settings that mean nothing.
    pub fn check(&self) -> Result<()> {
        let check = |name, value: f32, holds: fn(&f32) -> bool, rule| {
            if holds(&value) { Ok(()) } else { Err(Error::Setting { name, value, rule }) }
        };
        let finite = |name, value| check(name, value, |x| x.is_finite(), "a finite number");
        let share = |name, value| check(name, value, |x| (0.0..=1.0).contains(x), "between 0 and 1");
        finite("the temperature", self.temperature)?;
        share("top-p", self.top_p)?;
        share("min-p", self.min_p)?;
        check("the repeat penalty", self.repeat_penalty, |x| x.is_normal() && *x > 0.0, "above 0")?;
        finite("the presence penalty", self.presence_penalty)?;
        finite("the frequency penalty", self.frequency_penalty)?;
        let bias = |&(_, bias): &(Token, f32)| check("a logit bias", bias, |x| *x < f32::INFINITY, "finite, or -inf");
        self.logit_bias.iter().try_for_each(bias)
    }
}

/// One request's settings and random stream, with its working memory.
pub struct Sampler {
    settings: Sampling,
    random: Pcg64,
    candidates: Vec<Candidate>,
    reordered: Vec<Candidate>,
    recent: Vec<Token>,
}

impl Sampler {
    pub fn new(settings: Sampling) -> Self {
        let random = Pcg64::seed_from_u64(settings.seed);
        Self { settings, random, candidates: Vec::new(), reordered: Vec::new(), recent: Vec::new() }
    }

    /// The token that follows `history`, unless none is possible. It changes `logits`.
    pub fn sample(&mut self, logits: &mut [f32], history: &[Token]) -> Option<Token> {
        self.settings.logit_bias.iter().for_each(|&(token, bias)| logits[token as usize] += bias);
        self.penalize(logits, history);
        let best = self.narrow(logits)?;
        if self.settings.temperature <= 0.0 {
            return Some(best.token);
        }
        // Candidates are in the order of their ids, so a draw does not depend on how they were found.
        let weight =
            |candidate: &Candidate| f64::from(((candidate.logit - best.logit) / self.settings.temperature).exp());
        let mut left = self.random.random::<f64>() * self.candidates.iter().map(weight).sum::<f64>();
        let drawn = self.candidates.iter().find(|candidate| {
            left -= weight(candidate);
            left < 0.0
        });
        Some(drawn.unwrap_or(&best).token)
    }

    fn penalize(&mut self, logits: &mut [f32], history: &[Token]) {
        let Sampling { repeat_penalty, presence_penalty, frequency_penalty, penalty_window, .. } = self.settings;
        if (repeat_penalty, presence_penalty, frequency_penalty) == (1.0, 0.0, 0.0) {
            return;
        }
        history[history.len().saturating_sub(penalty_window)..].clone_into(&mut self.recent);
        self.recent.sort_unstable();
        for repeats in self.recent.chunk_by(PartialEq::eq) {
            let logit = &mut logits[repeats[0] as usize];
            *logit = if *logit > 0.0 { *logit / repeat_penalty } else { *logit * repeat_penalty };
            *logit -= presence_penalty + repeats.len() as f32 * frequency_penalty;
        }
    }

    /// Leaves the tokens that may be drawn in `candidates`, and returns the best.
    fn narrow(&mut self, logits: &[f32]) -> Option<Candidate> {
        let Sampling { temperature, top_k, top_p, min_p, .. } = self.settings;
        let k = match top_k {
            _ if temperature <= 0.0 => 1,
            0 => logits.len(),
            k => k,
        };
        select::top_k(logits, k, &mut self.candidates);
        let best = self.candidates.iter().copied().min_by(select::best_first)?;
        if top_p < 1.0 {
            self.reordered.clone_from(&self.candidates);
            let edge =
                select::nucleus_edge(&mut self.reordered, top_p, |other| (other.logit - best.logit).exp().into());
            self.candidates.retain(|candidate| select::best_first(candidate, &edge).is_le());
        }
        let lowest = best.logit + min_p.ln();
        self.candidates.retain(|candidate| candidate.logit >= lowest);
        Some(best)
    }
}
