//! Byte-pair merging, in O(n log n) for a word of any length.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use chaski_gguf::Metadata;
use foldhash::fast::FixedState;

use super::vocabulary::{Spell, Vocabulary};
use crate::{Error, Result, Token};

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

/// A node of a linked list. A link past either end of the word is out of range.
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
        let link = |(at, token): (usize, _)| Symbol { token, previous: at.wrapping_sub(1), next: at + 1, merge: None };
        self.symbols.clear();
        self.symbols.extend(word.enumerate().map(link));
        for at in 0..self.symbols.len() {
            self.consider(at, &mut rule);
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
            self.consider(previous, &mut rule);
            self.consider(at, &mut rule);
        }
        let survivors = std::iter::successors(self.symbols.first(), |symbol| self.symbols.get(symbol.next));
        tokens.extend(survivors.map(|symbol| symbol.token));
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
