//! The model's own probabilities, before any sampling setting.

use chaski_graph::Token;

use crate::sampling::select;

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
        let highest = logits.iter().copied().fold(f32::MIN, f32::max);
        let log_total = logits.iter().map(|logit| f64::from((logit - highest).exp())).sum::<f64>().ln() as f32;
        let logprob = |token: Token| logits[token as usize] - highest - log_total;
        let mut top = Vec::new();
        select::top_k(logits, alternatives, &mut top);
        top.sort_unstable_by(select::best_first);
        Self { chosen: logprob(chosen), top: top.iter().map(|best| (best.token, logprob(best.token))).collect() }
    }
}
