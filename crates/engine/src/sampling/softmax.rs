//! The probabilities that the logits of some candidates stand for.

use super::select::{Candidate, best_first};

pub fn highest_logit(candidates: &[Candidate]) -> f32 {
    candidates.iter().map(|candidate| candidate.logit).fold(f32::MIN, f32::max)
}

/// A candidate's probability, as a share of that of the highest logit.
pub fn weight(candidate: &Candidate, highest: f32) -> f64 {
    (candidate.logit - highest).exp().into()
}

pub struct Softmax {
    highest: f32,
    total: f64,
}

impl Softmax {
    pub fn of(candidates: &[Candidate]) -> Self {
        let highest = highest_logit(candidates);
        Self { highest, total: candidates.iter().map(|candidate| weight(candidate, highest)).sum() }
    }

    pub fn probability(&self, candidate: &Candidate) -> f64 {
        weight(candidate, self.highest) / self.total
    }

    /// The logit at which a candidate has this probability.
    pub fn logit_at(&self, log_probability: f64) -> f64 {
        f64::from(self.highest) + self.total.ln() + log_probability
    }

    /// The mean surprise, in nats.
    pub fn entropy(&self, candidates: &[Candidate]) -> f64 {
        let below_highest = |candidate: &Candidate| f64::from(self.highest) - f64::from(candidate.logit);
        let shares = candidates.iter().map(|candidate| self.probability(candidate) * below_highest(candidate));
        self.total.ln() + shares.sum::<f64>()
    }

    /// The candidate that a number between 0 and 1 falls on.
    pub fn draw(&self, candidates: &[Candidate], random: f64) -> Option<Candidate> {
        let mut left = random * self.total;
        let drawn = candidates.iter().find(|candidate| {
            left -= weight(candidate, self.highest);
            left < 0.0
        });
        drawn.copied().or_else(|| candidates.iter().copied().min_by(best_first))
    }
}
