//! BPE over characters, with `▁` for a space and byte tokens for unknown characters: SentencePiece, and Gemma 4.

use chaski_gguf::Metadata;

use super::merge::{Merge, MergeTable, Merger};
use super::vocabulary::{Kind, Vocabulary, per_token};
use crate::{Error, Result, Token};

pub(super) const SPACE_MARK: char = '▁';

/// Which pair merges first.
enum Order {
    /// The one that makes the token of lowest rank.
    ByToken(Vec<u32>),
    ByPair(MergeTable),
}

/// Which runs of text get a space in front, so that their first word looks like any other.
#[derive(Clone, Copy)]
enum Prefix {
    Never,
    /// SentencePiece's own rule.
    Always,
    /// Hugging Face's `Metaspace` rules.
    UnlessPresent {
        first_run_only: bool,
    },
}

pub(super) struct SentencePiece {
    order: Order,
    prefix: Prefix,
    unknown: Option<Token>,
    /// By byte.
    byte_tokens: Vec<Option<Token>>,
    /// By byte: whether some token has a space after it. No merge crosses any other boundary before a space,
    /// so cutting the text there changes nothing, and keeps the merge queue small.
    joins_space: Vec<bool>,
}

impl SentencePiece {
    pub fn with_scores(metadata: &Metadata, vocabulary: &Vocabulary, unknown: Option<Token>) -> Result<Self> {
        let order = Order::ByToken(read_scores(metadata, vocabulary)?.into_iter().map(rank_of_score).collect());
        Ok(Self::new(vocabulary, order, read_prefix(metadata, true)?, unknown))
    }

    pub fn with_merges(metadata: &Metadata, vocabulary: &Vocabulary, unknown: Option<Token>) -> Result<Self> {
        let order = Order::ByPair(MergeTable::read(metadata, vocabulary, spell)?);
        Ok(Self::new(vocabulary, order, read_prefix(metadata, false)?, unknown))
    }

    fn new(vocabulary: &Vocabulary, order: Order, prefix: Prefix, unknown: Option<Token>) -> Self {
        let mut joins_space = vec![false; 256];
        for token in vocabulary.tokens_of(Kind::Normal).chain(vocabulary.tokens_of(Kind::UserDefined)) {
            for pair in vocabulary.piece(token).windows(2) {
                joins_space[usize::from(pair[0])] |= pair[1] == b' ';
            }
        }
        Self { order, prefix, unknown, byte_tokens: vocabulary.byte_tokens(), joins_space }
    }

    pub fn adds_space(&self, starts_text: bool) -> bool {
        match self.prefix {
            Prefix::Never => false,
            Prefix::Always => true,
            Prefix::UnlessPresent { first_run_only } => starts_text || !first_run_only,
        }
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, starts_text: bool, tokens: &mut Vec<Token>) {
        let mut text = text.replace(SPACE_MARK, " ");
        if self.adds_space(starts_text) && (matches!(self.prefix, Prefix::Always) || !text.starts_with(' ')) {
            text.insert(0, ' ');
        }
        let (mut merger, mut word, mut joined) = (Merger::default(), Vec::new(), Vec::new());
        let mut flush = |word: &mut Vec<Token>| {
            merger.merge(word.drain(..), |left, right| self.merge(vocabulary, [left, right], &mut joined), tokens);
        };
        for (at, letter) in text.char_indices() {
            if letter == ' ' && at > 0 && !self.joins_space[usize::from(text.as_bytes()[at - 1])] {
                flush(&mut word);
            }
            self.push_letter(vocabulary, &text.as_bytes()[at..at + letter.len_utf8()], &mut word);
        }
        flush(&mut word);
    }

    fn push_letter(&self, vocabulary: &Vocabulary, letter: &[u8], word: &mut Vec<Token>) {
        let as_bytes = letter.iter().map(|&byte| self.byte_tokens[usize::from(byte)]);
        if let Some(token) = vocabulary.find(letter) {
            word.push(token);
        } else if as_bytes.clone().all(|token| token.is_some()) {
            word.extend(as_bytes.flatten());
        } else if word.last() != self.unknown.as_ref() {
            word.extend(self.unknown);
        }
    }

    fn merge(&self, vocabulary: &Vocabulary, pair: [Token; 2], joined: &mut Vec<u8>) -> Option<Merge> {
        match &self.order {
            Order::ByPair(table) => table.get(pair[0], pair[1]),
            Order::ByToken(ranks) => {
                joined.clear();
                for token in pair {
                    if matches!(vocabulary.kind(token), Kind::Byte | Kind::Control) {
                        return None;
                    }
                    joined.extend(vocabulary.piece(token));
                }
                vocabulary.find(joined).map(|token| Merge { rank: ranks[token as usize], token })
            }
        }
    }
}

pub(super) fn spell(text: &str, bytes: &mut Vec<u8>) {
    for letter in text.chars() {
        let letter = if letter == SPACE_MARK { ' ' } else { letter };
        bytes.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

pub(super) fn read_scores(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Vec<f32>> {
    const KEY: &str = "tokenizer.ggml.scores";
    Ok(per_token(metadata, KEY, vocabulary.len())?.ok_or(chaski_gguf::Error::MissingKey(KEY.into()))?)
}

fn read_prefix(metadata: &Metadata, by_default: bool) -> Result<Prefix> {
    const KEY: &str = "tokenizer.ggml.metaspace.prepend_scheme";
    let adds_space = metadata.optional("tokenizer.ggml.add_space_prefix")?.unwrap_or(by_default);
    match metadata.optional(KEY)? {
        None if adds_space => Ok(Prefix::Always),
        None | Some("never") => Ok(Prefix::Never),
        Some(scheme @ ("first" | "always")) => Ok(Prefix::UnlessPresent { first_run_only: scheme == "first" }),
        Some(scheme) => Err(Error::damaged(format!("{KEY} has the unknown value {scheme:?}"))),
    }
}

/// An integer that falls as the score rises.
fn rank_of_score(score: f32) -> u32 {
    if score < 0.0 { score.to_bits() } else { (u32::MAX >> 1) - score.abs().to_bits() }
}
