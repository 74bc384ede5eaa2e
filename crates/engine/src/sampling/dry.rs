//! DRY, "don't repeat yourself": a penalty on each token that would make a repeat of earlier text longer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter::zip;
use std::sync::Arc;

use chaski_graph::Token;

use super::candidates::Candidates;

/// A token that follows a repeat of `length` tokens loses `multiplier * base ^ (length - allowed_length)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dry {
    /// Zero is off.
    pub multiplier: f32,
    /// How fast the penalty grows.
    pub base: f32,
    /// The shortest repeat that is not continued for free.
    pub allowed_length: usize,
    /// How many tokens, of prompt and reply, are searched.
    pub window: usize,
    /// What a repeat cannot reach back over.
    pub breakers: Arc<Breakers>,
}

impl Default for Dry {
    fn default() -> Self {
        Self { multiplier: 0.0, base: 1.75, allowed_length: 2, window: 64, breakers: Arc::default() }
    }
}

impl Dry {
    pub(super) fn apply(&self, candidates: &mut Candidates, history: &[Token]) {
        let recent = &history[history.len().saturating_sub(self.window)..];
        let unbroken = self.breakers.tokens_after_last(recent);
        if unbroken < self.allowed_length {
            return;
        }
        let backwards = Vec::from_iter(recent.iter().rev().copied());
        let mut longest = HashMap::<Token, usize>::new();
        // What came after an earlier copy of the end would continue the repeat.
        for (&next, &length) in zip(&backwards, shared_starts(&backwards).iter().skip(1)) {
            if length >= self.allowed_length && !self.breakers.heads.contains(&next) {
                let longest = longest.entry(next).or_default();
                *longest = length.min(unbroken).max(*longest);
            }
        }
        for (token, length) in longest {
            let growth = self.base.powf((length - self.allowed_length) as f32);
            candidates.rescore(token, |logit| logit - self.multiplier * growth);
        }
    }
}

/// For each position but the first, how many tokens from there on match those at the start: the Z algorithm.
fn shared_starts(tokens: &[Token]) -> Vec<usize> {
    let mut lengths = vec![0; tokens.len()];
    // The match that reaches furthest. What lies inside it was already compared once, at the start.
    let mut furthest = 0..0;
    for at in 1..tokens.len() {
        let known = if at < furthest.end { lengths[at - furthest.start].min(furthest.end - at) } else { 0 };
        lengths[at] = known + zip(&tokens[known..], &tokens[at + known..]).take_while(|(a, b)| a == b).count();
        if at + lengths[at] > furthest.end {
            furthest = at..at + lengths[at];
        }
    }
    lengths
}

/// Sequence breakers, as tokens: a head in which the breaker's text starts, and a tail that spells the rest of it.
///
/// Thousands of heads can share a tail, so this is a tree of tails.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakers {
    /// The heads whose tail ends here. At the root they are whole breakers, which are never penalised.
    heads: BTreeSet<Token>,
    longer: BTreeMap<Token, Breakers>,
}

impl Breakers {
    /// The most tokens of a tail that must match.
    const MAX_TAIL: usize = 20;

    /// Adds a breaker for each of `heads`. The tail is empty for tokens that hold the whole text.
    pub fn add(&mut self, heads: impl IntoIterator<Item = Token>, tail: &[Token]) {
        let tail = tail.iter().take(Self::MAX_TAIL);
        tail.fold(self, |node, &token| node.longer.entry(token).or_default()).heads.extend(heads);
    }

    fn tokens_after_last(&self, tokens: &[Token]) -> usize {
        let ends = (0..tokens.len()).rev().filter_map(|at| self.after_longest(tokens[at], &tokens[at + 1..]));
        ends.map(<[Token]>::len).next().unwrap_or(tokens.len())
    }

    /// What is left of `rest` after the longest tail of `head` that it starts with.
    fn after_longest<'a>(&self, head: Token, rest: &'a [Token]) -> Option<&'a [Token]> {
        let longer = rest.split_first().and_then(|(next, rest)| self.longer.get(next)?.after_longest(head, rest));
        longer.or_else(|| self.heads.contains(&head).then_some(rest))
    }
}
