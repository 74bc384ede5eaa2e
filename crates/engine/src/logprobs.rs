//! The model's own probabilities, before any sampling setting.

use std::f32::consts::LOG2_E;

use chaski_graph::Token;

use crate::sampling::select;

const LANES: usize = 16;

/// How likely the model found a token, and which ones it found likeliest.
#[derive(Clone, Debug, PartialEq)]
pub struct Logprobs {
    /// The log-probability of the chosen token.
    pub chosen: f32,
    /// The likeliest tokens with theirs, best first.
    pub top: Vec<(Token, f32)>,
}

impl Logprobs {
    pub(crate) fn new(logits: &[f32], chosen: Token, alternatives: usize) -> Self {
        let highest = fold_lanes(logits, f32::MIN, higher).into_iter().fold(f32::MIN, higher);
        let totals = fold_lanes(logits, 0.0, |total, logit| total + f64::from(exp(logit - highest)));
        let log_total = totals.iter().sum::<f64>().ln() as f32;
        let logprob = |token: Token| logits[token as usize] - highest - log_total;
        let mut top = Vec::new();
        select::top_k(logits, alternatives, &mut top);
        top.sort_unstable_by(select::best_first);
        Self { chosen: logprob(chosen), top: top.iter().map(|best| (best.token, logprob(best.token))).collect() }
    }
}

/// Several folds side by side, which vectorise where a single one could not.
fn fold_lanes<T: Copy>(values: &[f32], start: T, step: impl Fn(T, f32) -> T) -> [T; LANES] {
    let mut lanes = [start; LANES];
    let mut take = |values: &[f32]| lanes.iter_mut().zip(values).for_each(|(lane, &value)| *lane = step(*lane, value));
    let (chunks, rest) = values.as_chunks::<LANES>();
    chunks.iter().for_each(|chunk| take(chunk));
    take(rest);
    lanes
}

fn higher(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}

/// e to the power of `x`, which is at most zero, with no call and no branch. Below e^-87 it stays there.
fn exp(x: f32) -> f32 {
    /// Adding this rounds a number, and leaves it in the low bits with the exponent's bias.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    /// ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = higher(x, -87.0);
    let rounded = x * LOG2_E + ROUNDER;
    let doublings = rounded - ROUNDER;
    let rest = x - doublings * LN_2.0 - doublings * LN_2.1;
    TAYLOR.iter().fold(1.0 / 5040.0, |sum, term| sum * rest + term) * f32::from_bits(rounded.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_within_two_roundings() {
        for x in (0..87_000).map(|step| step as f32 / -1000.0) {
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < f32::EPSILON.into(), "{x}: {error}");
        }
    }

    #[test]
    fn logprobs_are_those_of_a_softmax_in_f64() {
        for len in [2, 15, 16, 17, 150_001] {
            let mut logits = Vec::from_iter((0..len).map(|token| (token as f32).sin() * 12.0));
            logits[0] = f32::NEG_INFINITY;
            let log_total = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
            let error = f64::from(Logprobs::new(&logits, 1, 0).chosen) - (f64::from(logits[1]) - log_total);
            assert!(error.abs() < 2e-6, "{len}: {error}");
        }
    }
}
