//! Mirostat steers the mean surprise of a reply to a target. It cuts each distribution at a limit, which falls after a
//! surprising token and rises after a dull one.

use std::f64::consts::LN_2;
use std::iter::zip;

use super::candidates::Candidates;
use super::select::best_first;
use super::softmax::Softmax;
use super::temperature;

/// How many of the best tokens version 1 fits Zipf's law to.
const FITTED_TOKENS: usize = 100;

/// Mirostat's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mirostat {
    /// Whether it is on, and how it cuts.
    pub version: MirostatVersion,
    /// The surprise to aim for, in bits.
    pub tau: f32,
    /// How much of each miss goes into the limit.
    pub eta: f32,
}

/// How Mirostat turns its limit into a cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MirostatVersion {
    /// It does not run.
    Off = 0,
    /// Top-k, with a k that is estimated from Zipf's law.
    One = 1,
    /// Drops the tokens that are more surprising than the limit.
    Two = 2,
}

impl Default for Mirostat {
    fn default() -> Self {
        Self { version: MirostatVersion::Off, tau: 5.0, eta: 0.1 }
    }
}

impl Mirostat {
    pub(super) fn first_limit(&self) -> f32 {
        2.0 * self.tau
    }

    /// The limit after a token was drawn with this probability.
    pub(super) fn next_limit(&self, limit: f32, probability: f64) -> f32 {
        limit - self.eta * (-probability.log2() as f32 - self.tau)
    }

    pub(super) fn narrow(&self, candidates: &mut Candidates, temperature: f32, limit: f32) {
        let cut = match self.version {
            MirostatVersion::Off => return,
            MirostatVersion::One => cut_by_rank,
            MirostatVersion::Two => cut_by_surprise,
        };
        temperature::fixed(candidates, temperature);
        cut(candidates, limit.into());
    }
}

fn cut_by_rank(candidates: &mut Candidates, limit: f64) {
    // Zipf's exponent, by least squares: each step down in logit against the step in the logarithm of the rank.
    let (mut products, mut squares) = (0.0, 0.0);
    for (rank, pair) in zip(1u32.., candidates.best(FITTED_TOKENS).windows(2)) {
        let rank_step = (f64::from(rank + 1) / f64::from(rank)).ln();
        products += rank_step * (f64::from(pair[0].logit) - f64::from(pair[1].logit));
        squares += rank_step * rank_step;
    }
    let exponent = products / squares;
    let excess = exponent - 1.0;
    let k = (excess * limit.exp2() / (1.0 - (candidates.vocab_size as f64).powf(-excess))).powf(exponent.recip());
    candidates.keep_best(k as usize);
}

fn cut_by_surprise(candidates: &mut Candidates, limit: f64) {
    let lowest = Softmax::of(candidates.list()).logit_at(-limit * LN_2);
    candidates.keep(1, best_first, |candidate| f64::from(candidate.logit) >= lowest);
}
