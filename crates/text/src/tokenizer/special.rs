//! Finding control and user-defined tokens in raw text.

use super::vocabulary::{Kind, Vocabulary};
use crate::Token;

/// Lists sorted by piece serve as tries: the tokens that share a prefix lie side by side.
pub(super) struct SpecialTokens {
    all: Vec<Token>,
    control: Vec<Token>,
    first_bytes: Box<[bool; 256]>,
}

impl SpecialTokens {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let special = vocabulary.tokens_of(Kind::Control).chain(vocabulary.tokens_of(Kind::UserDefined));
        let mut all: Vec<Token> = special.filter(|&token| !vocabulary.piece(token).is_empty()).collect();
        all.sort_by_key(|&token| vocabulary.piece(token));
        all.dedup_by_key(|&mut token| vocabulary.piece(token));
        let control = all.iter().copied().filter(|&token| vocabulary.kind(token) == Kind::Control).collect();
        let mut first_bytes = Box::new([false; 256]);
        for &token in &all {
            first_bytes[usize::from(vocabulary.piece(token)[0])] = true;
        }
        Self { all, control, first_bytes }
    }

    pub fn may_start_with(&self, byte: u8) -> bool {
        self.first_bytes[usize::from(byte)]
    }

    /// The special tokens that `text` starts with, shortest first.
    pub fn starting(&self, vocabulary: &Vocabulary, text: &str) -> impl Iterator<Item = Token> {
        descend(&self.all, vocabulary, text)
            .filter_map(|(len, shortest)| (vocabulary.piece(shortest).len() == len).then_some(shortest))
    }

    /// The lengths of the prefixes of `text` that some control token starts with.
    pub fn control_prefixes(&self, vocabulary: &Vocabulary, text: &str) -> impl Iterator<Item = usize> {
        descend(&self.control, vocabulary, text).map(|(len, _)| len)
    }

    pub fn control_named(&self, vocabulary: &Vocabulary, name: &str) -> Option<Token> {
        let found = self.control.binary_search_by_key(&name.as_bytes(), |&token| vocabulary.piece(token));
        found.ok().map(|at| self.control[at])
    }
}

/// For each prefix of `text` that some of the `sorted` tokens start with: its length, and the first of them.
fn descend(mut sorted: &[Token], vocabulary: &Vocabulary, text: &str) -> impl Iterator<Item = (usize, Token)> {
    text.bytes().enumerate().map_while(move |(at, byte)| {
        let byte_of = |token: Token| vocabulary.piece(token).get(at).copied();
        sorted = &sorted[sorted.partition_point(|&token| byte_of(token) < Some(byte))..];
        sorted = &sorted[..sorted.partition_point(|&token| byte_of(token) == Some(byte))];
        Some((at + 1, *sorted.first()?))
    })
}
