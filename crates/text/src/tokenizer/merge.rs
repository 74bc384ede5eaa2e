//! Byte-pair merging, in linear time for a word of any length.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use chaski_gguf::Metadata;
use foldhash::fast::FixedState;

use super::vocabulary::{Spell, Vocabulary};
use crate::{Error, Result, Token};

/// How much of a long word is merged at a time. A queue for all of it would outgrow the processor's caches.
const WINDOW: usize = 512;

/// What two adjacent tokens become. The lowest rank goes first, and the leftmost among equals.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub rank: u32,
    pub token: Token,
}

/// A file's list of merges.
pub(super) struct MergeTable(HashMap<(Token, Token), Merge, FixedState>);

impl MergeTable {
    pub fn read(metadata: &Metadata, vocabulary: &Vocabulary, spell: Spell) -> Result<Self> {
        let lines: &[String] = metadata.get("tokenizer.ggml.merges")?;
        let mut table = HashMap::with_capacity_and_hasher(lines.len(), FixedState::default());
        let mut joined = Vec::new();
        for (rank, line) in (0..).zip(lines) {
            let malformed = || Error::damaged(format!("merge {rank} ({line:.40?}) is not two tokens and a space"));
            let (left, right) = line.split_once(' ').ok_or_else(malformed)?;
            joined.clear();
            spell(left, &mut joined);
            let middle = joined.len();
            spell(right, &mut joined);
            // A sound file can have merges that involve a control token. They never apply.
            if let [Some(left), Some(right), Some(token)] =
                [&joined[..middle], &joined[middle..], &joined].map(|piece| vocabulary.find(piece))
            {
                table.insert((left, right), Merge { rank, token });
            }
        }
        Ok(Self(table))
    }

    pub fn get(&self, left: Token, right: Token) -> Option<Merge> {
        self.0.get(&(left, right)).copied()
    }
}

/// A node of a linked list. A link past either end is out of range.
struct Symbol {
    token: Token,
    previous: usize,
    next: usize,
    /// With the next symbol.
    merge: Option<Merge>,
}

/// Working memory, kept from word to word.
#[derive(Default)]
pub(super) struct Merger {
    word: Vec<Token>,
    /// The result so far: each token, and where in the word it starts.
    merged: Vec<(Token, usize)>,
    symbols: Vec<Symbol>,
    /// The rank and position of each merge that has been possible. Outdated ones are skipped when they come up.
    queue: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Merger {
    /// Merges the tokens of a word as far as `rule` allows, and appends the result.
    pub fn merge(
        &mut self,
        word: impl Iterator<Item = Token>,
        mut rule: impl FnMut(Token, Token) -> Option<Merge>,
        tokens: &mut Vec<Token>,
    ) {
        self.word.clear();
        self.word.extend(word);
        self.merge_by_windows(WINDOW, &mut rule);
        tokens.extend(self.merged.iter().map(|&(token, _)| token));
    }

    /// Each window is merged together with the last few tokens before it. If the first of those comes out as it was,
    /// the result is that of merging everything at once: whether a merge crosses the boundary between two tokens
    /// depends on those two alone.
    fn merge_by_windows(&mut self, window: usize, rule: &mut impl FnMut(Token, Token) -> Option<Merge>) {
        self.merged.clear();
        for window_start in (0..self.word.len()).step_by(window) {
            let end = self.word.len().min(window_start + window);
            let mut overlap = 4;
            let (kept, start) = loop {
                let kept = self.merged.len().saturating_sub(overlap);
                let start = self.merged.get(kept).map_or(0, |&(_, start)| start);
                self.merge_span(start..end, rule);
                if kept == 0 || self.symbols[0].token == self.merged[kept].0 {
                    break (kept, start);
                }
                overlap *= 2;
            };
            self.merged.truncate(kept);
            let mut at = 0;
            while let Some(symbol) = self.symbols.get(at) {
                self.merged.push((symbol.token, start + at));
                at = symbol.next;
            }
        }
    }

    /// Leaves the merged tokens of a part of the word in `symbols`.
    fn merge_span(&mut self, span: Range<usize>, rule: &mut impl FnMut(Token, Token) -> Option<Merge>) {
        let link = |(at, token): (usize, _)| Symbol { token, previous: at.wrapping_sub(1), next: at + 1, merge: None };
        self.symbols.clear();
        self.symbols.extend(self.word[span].iter().copied().enumerate().map(link));
        for at in 0..self.symbols.len() {
            self.consider(at, rule);
        }
        while let Some(Reverse((rank, at))) = self.queue.pop() {
            let Symbol { previous, next: absorbed, merge, .. } = self.symbols[at];
            let Some(merge) = merge.filter(|merge| merge.rank == rank) else { continue };
            let next = self.symbols[absorbed].next;
            self.symbols[absorbed].merge = None;
            self.symbols[at] = Symbol { token: merge.token, previous, next, merge: None };
            if let Some(next) = self.symbols.get_mut(next) {
                next.previous = at;
            }
            self.consider(previous, rule);
            self.consider(at, rule);
        }
    }

    /// Queues the merge of a symbol with the next, if both exist and there is one.
    fn consider(&mut self, at: usize, rule: &mut impl FnMut(Token, Token) -> Option<Merge>) {
        let Some(left) = self.symbols.get(at) else { return };
        let merge = self.symbols.get(left.next).and_then(|right| rule(left.token, right.token));
        self.symbols[at].merge = merge;
        if let Some(merge) = merge {
            self.queue.push(Reverse((merge.rank, at)));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{hash_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Tokens are numbers whose decimal digits are their letters.
    fn join(left: Token, right: Token) -> Option<Token> {
        format!("{left}{right}").parse().ok()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn windows_change_nothing(
            word in vec(1..3u32, 0..80),
            ranks in hash_map("[12]{2,5}", 0..20u32, 0..40),
            window in 1..9usize,
        ) {
            let mut rule = |left, right| {
                join(left, right).and_then(|token| Some(Merge { rank: *ranks.get(&token.to_string())?, token }))
            };
            let mut expected = word.clone();
            while let Some((_, at, token)) = (expected.windows(2).enumerate())
                .filter_map(|(at, pair)| rule(pair[0], pair[1]).map(|merge| (merge.rank, at, merge.token)))
                .min()
            {
                expected.splice(at..at + 2, [token]);
            }
            let mut merger = Merger { word, ..Merger::default() };
            merger.merge_by_windows(window, &mut rule);
            prop_assert_eq!(Vec::from_iter(merger.merged.iter().map(|&(token, _)| token)), expected);
        }
    }

    #[test]
    fn a_late_letter_can_change_a_whole_word() {
        // The further right a pair lies, the sooner it merges, so the last letter decides how all pair up.
        let mut rule = |left, right| (right == left + 1).then(|| Merge { rank: 100 - left, token: 100 * right });
        let mut merger = Merger { word: (1..=41).collect(), ..Merger::default() };
        merger.merge_by_windows(8, &mut rule);
        let expected = [1].into_iter().chain((300..=4100).step_by(200));
        assert!(merger.merged.iter().map(|&(token, _)| token).eq(expected));
    }
}
