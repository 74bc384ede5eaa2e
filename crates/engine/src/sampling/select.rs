//! Narrows a vocabulary to its best tokens in linear time, with no sort. Ties go to the lower id.

use std::cmp::Ordering;

use chaski_graph::Token;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub token: Token,
    pub logit: f32,
}

/// A total order, in which no two candidates tie.
pub trait Order: Fn(&Candidate, &Candidate) -> Ordering + Copy {}

impl<F: Fn(&Candidate, &Candidate) -> Ordering + Copy> Order for F {}

pub fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    // Adding zero makes -0 equal to 0.
    (b.logit + 0.0).total_cmp(&(a.logit + 0.0)).then(a.token.cmp(&b.token))
}

/// Fills `best` with the `k` best tokens, in the order of their ids. Tokens at NaN or minus infinity never count.
pub fn top_k(logits: &[f32], k: usize, best: &mut Vec<Candidate>) {
    const STRIDE: usize = 64;
    best.clear();
    if k == 0 {
        return;
    }
    let keep_k = |best: &mut Vec<Candidate>| {
        let worst = best.select_nth_unstable_by(k - 1, best_first).1.logit;
        best.truncate(k);
        worst
    };
    let mut bar = f32::NEG_INFINITY;
    for (stretch, logits) in logits.chunks(STRIDE).enumerate() {
        // Without an early exit this vectorises, and most stretches end here.
        if logits.iter().fold(false, |any, &logit| any | (logit > bar)) {
            let candidates =
                ((stretch * STRIDE) as Token..).zip(logits).map(|(token, &logit)| Candidate { token, logit });
            best.extend(candidates.filter(|candidate| candidate.logit > bar));
            if best.len() / 2 >= k {
                bar = keep_k(best);
            }
        }
    }
    if best.len() > k {
        keep_k(best);
    }
    best.sort_unstable_by_key(|candidate| candidate.token);
}

/// The last member of the smallest set of first candidates, by `order`, whose weights reach `share` of the total.
/// It reorders `candidates`, which is not empty.
pub fn nucleus_edge(
    mut candidates: &mut [Candidate],
    share: f32,
    order: impl Order,
    weight: impl Fn(&Candidate) -> f64,
) -> Candidate {
    let mut lacking = f64::from(share) * candidates.iter().map(&weight).sum::<f64>();
    while candidates.len() > 1 {
        let middle = candidates.len() / 2;
        candidates.select_nth_unstable_by(middle, order);
        let (better, worse) = candidates.split_at_mut(middle);
        let mass: f64 = better.iter().map(&weight).sum();
        candidates = if mass >= lacking {
            better
        } else {
            lacking -= mass;
            worse
        };
    }
    candidates[0]
}
