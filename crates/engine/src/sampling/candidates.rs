//! The tokens that may still be drawn.
//!
//! Their logits are finite whatever a stage does, and no stage can remove the last one. They stay in the order of their
//! ids, so a draw does not depend on how they were found.

use chaski_graph::Token;

use super::select::{self, Candidate, Order, best_first};
use super::softmax::{highest_logit, weight};

/// Buffers that last from draw to draw.
#[derive(Default)]
pub struct Memory {
    pub list: Vec<Candidate>,
    reordered: Vec<Candidate>,
}

impl Memory {
    /// The `count` best of the list, best first.
    pub fn best(&mut self, count: usize) -> &[Candidate] {
        self.reordered.clone_from(&self.list);
        if count < self.list.len() {
            self.reordered.select_nth_unstable_by(count, best_first);
            self.reordered.truncate(count);
        }
        self.reordered.sort_unstable_by(best_first);
        &self.reordered
    }
}

pub struct Candidates<'a> {
    /// The whole vocabulary, until a stage needs a list. Top-k reads it without listing it all.
    unlisted: Option<&'a mut [f32]>,
    memory: &'a mut Memory,
    /// What a temperature took from every logit. Only the repeat penalty can tell.
    offset: f32,
    pub vocab_size: usize,
}

impl<'a> Candidates<'a> {
    pub fn new(logits: &'a mut [f32], memory: &'a mut Memory) -> Self {
        Self { vocab_size: logits.len(), unlisted: Some(logits), memory, offset: 0.0 }
    }

    pub fn list(&mut self) -> &[Candidate] {
        self.keep_best(usize::MAX);
        &self.memory.list
    }

    /// The `count` best, best first.
    pub fn best(&mut self, count: usize) -> &[Candidate] {
        self.list();
        self.memory.best(count)
    }

    /// Changes a token's logit, if it is a candidate.
    pub fn rescore(&mut self, token: Token, change: impl FnOnce(f32) -> f32) {
        let list = &mut self.memory.list;
        let logit = match &mut self.unlisted {
            Some(logits) => logits.get_mut(token as usize),
            None => list.binary_search_by_key(&token, |candidate| candidate.token).ok().map(|at| &mut list[at].logit),
        };
        if let Some(logit) = logit.filter(|logit| **logit > f32::NEG_INFINITY) {
            let changed = change(*logit + self.offset) - self.offset;
            *logit = if changed.is_nan() { *logit } else { finite(changed) };
        }
    }

    /// Divides every logit by a number above zero. The best goes to zero first, so that it cannot overflow.
    pub fn divide(&mut self, divisor: f32) {
        let highest = highest_logit(self.list());
        self.offset = finite(finite(self.offset + highest) / divisor);
        for Candidate { logit, .. } in &mut self.memory.list {
            *logit = finite(finite(*logit - highest) / divisor);
        }
    }

    pub fn keep_best(&mut self, count: usize) {
        let Some(logits) = self.unlisted.take() else { return self.keep_first(count, best_first) };
        select::top_k(logits, count.max(1), &mut self.memory.list);
        self.memory.list.iter_mut().for_each(|candidate| candidate.logit = finite(candidate.logit));
    }

    /// Keeps the wanted candidates, which come first by `order`, and then others until there are `at_least`.
    pub fn keep(&mut self, at_least: usize, order: impl Order, is_wanted: impl Fn(&Candidate) -> bool) {
        if self.list().iter().filter(|candidate| is_wanted(candidate)).nth(at_least.saturating_sub(1)).is_some() {
            self.memory.list.retain(is_wanted);
        } else {
            self.keep_first(at_least, order);
        }
    }

    /// Keeps the fewest first candidates whose probabilities add up to `share`, and `at_least` of them.
    pub fn keep_share(&mut self, at_least: usize, order: impl Order, share: f32) {
        let highest = highest_logit(self.list());
        let Memory { list, reordered } = self.memory;
        if !list.is_empty() {
            reordered.clone_from(list);
            let edge = select::nucleus_edge(reordered, share, order, |candidate| weight(candidate, highest));
            self.keep(at_least, order, |candidate| order(candidate, &edge).is_le());
        }
    }

    fn keep_first(&mut self, count: usize, order: impl Order) {
        let Memory { list, reordered } = self.memory;
        if count < list.len() {
            reordered.clone_from(list);
            let edge = *reordered.select_nth_unstable_by(count.saturating_sub(1), order).1;
            list.retain(|candidate| order(candidate, &edge).is_le());
        }
    }
}

fn finite(logit: f32) -> f32 {
    logit.clamp(f32::MIN, f32::MAX)
}
