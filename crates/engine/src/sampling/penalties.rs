//! The repeat, presence and frequency penalties.

use std::collections::HashMap;

use chaski_graph::Token;

use super::Sampling;
use super::candidates::Candidates;

pub fn apply(candidates: &mut Candidates, settings: &Sampling, history: &[Token]) {
    let &Sampling { repeat_penalty, presence_penalty, frequency_penalty, penalty_window, .. } = settings;
    let mut counts = HashMap::<Token, usize>::new();
    for &token in history.iter().rev().take(penalty_window) {
        *counts.entry(token).or_default() += 1;
    }
    for (token, count) in counts {
        candidates.rescore(token, |logit| {
            let scaled = if logit > 0.0 { logit / repeat_penalty } else { logit * repeat_penalty };
            scaled - (presence_penalty + count as f32 * frequency_penalty)
        });
    }
}
