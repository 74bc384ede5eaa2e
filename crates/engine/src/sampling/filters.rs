//! The stages that narrow the candidates.

use super::candidates::Candidates;
use super::select::{Candidate, best_first};
use super::softmax::{Softmax, highest_logit};

pub fn top_p(candidates: &mut Candidates, share: f32, min_keep: usize) {
    candidates.keep_share(min_keep, best_first, share);
}

pub fn min_p(candidates: &mut Candidates, share: f32, min_keep: usize) {
    let lowest = highest_logit(candidates.list()) + share.ln();
    candidates.keep(min_keep, best_first, |candidate| candidate.logit >= lowest);
}

/// Locally typical sampling: top-p, but starting from the tokens whose surprise is nearest to the entropy.
pub fn typical_p(candidates: &mut Candidates, share: f32, min_keep: usize) {
    let softmax = Softmax::of(candidates.list());
    let typical = softmax.logit_at(-softmax.entropy(candidates.list()));
    let distance = |candidate: &Candidate| (f64::from(candidate.logit) - typical).abs();
    let nearest_first = |a: &Candidate, b: &Candidate| distance(a).total_cmp(&distance(b)).then(a.token.cmp(&b.token));
    // Here the share must be passed, not only reached.
    candidates.keep_share(min_keep, nearest_first, share.next_up());
}

pub fn top_n_sigma(candidates: &mut Candidates, deviations: f32) {
    let list = candidates.list();
    let logits = || list.iter().map(|candidate| f64::from(candidate.logit));
    let mean = logits().sum::<f64>() / list.len() as f64;
    let variance = logits().map(|logit| (logit - mean) * (logit - mean)).sum::<f64>() / list.len() as f64;
    let lowest = f64::from(highest_logit(list)) - f64::from(deviations.min(f32::MAX)) * variance.sqrt();
    candidates.keep(1, best_first, |candidate| f64::from(candidate.logit) >= lowest);
}

/// "Exclude top choices": of the tokens that reach the threshold, only the least likely stays.
pub fn xtc(candidates: &mut Candidates, threshold: f32, min_keep: usize) {
    let list = candidates.list();
    let softmax = Softmax::of(list);
    let likely = list.iter().filter(|candidate| softmax.probability(candidate) as f32 >= threshold);
    let Some(edge) = likely.copied().max_by(best_first) else { return };
    let stays = |candidate: &Candidate| best_first(candidate, &edge).is_ge();
    if list.iter().filter(|candidate| stays(candidate)).count() >= min_keep {
        candidates.keep(1, |a: &Candidate, b: &Candidate| best_first(b, a), stays);
    }
}
