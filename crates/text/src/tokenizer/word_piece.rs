//! WordPiece, as in BERT: clean the text, split it into words, and cover each with the longest tokens.

use chaski_gguf::Metadata;
use unicode_categories::UnicodeCategories;
use unicode_normalization::UnicodeNormalization;

use super::vocabulary::{Kind, Vocabulary};
use crate::{Result, Token};

/// A longer word is unknown.
const MAX_WORD_CHARS: usize = 100;

pub(super) struct WordPiece {
    lowercase: bool,
    strip_accents: bool,
    unknown: Option<Token>,
    longest_piece: usize,
}

impl WordPiece {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, unknown: Option<Token>) -> Result<Self> {
        let lowercase = metadata.optional("tokenizer.ggml.normalizer.lowercase")?.unwrap_or(true);
        let strip_accents = metadata.optional("tokenizer.ggml.normalizer.strip_accents")?.unwrap_or(lowercase);
        let longest_piece = vocabulary.tokens_of(Kind::Normal).map(|token| vocabulary.piece(token).len()).max();
        Ok(Self { lowercase, strip_accents, unknown, longest_piece: longest_piece.unwrap_or(0) })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, tokens: &mut Vec<Token>) {
        let mut spaced = String::new();
        for word in self.normalize(text).split_whitespace() {
            spaced.clear();
            spaced.extend([" ", word]);
            let start = tokens.len();
            if word.chars().nth(MAX_WORD_CHARS).is_some() || self.cover(vocabulary, &spaced, tokens).is_none() {
                tokens.truncate(start);
                tokens.extend(self.unknown);
            }
        }
    }

    /// Cleans the text, and puts spaces around the characters that are words by themselves.
    fn normalize(&self, text: &str) -> String {
        let mut normal = String::with_capacity(text.len());
        let mut push = |letter: char| {
            if letter.is_ascii_punctuation() || !letter.is_ascii() && (is_ideograph(letter) || letter.is_punctuation())
            {
                normal.extend([' ', letter, ' ']);
            } else if self.lowercase {
                normal.extend(letter.to_lowercase());
            } else {
                normal.push(letter);
            }
        };
        let kept = text.chars().filter(|&letter| !is_noise(letter));
        if self.strip_accents {
            kept.nfd().filter(|letter| letter.is_ascii() || !letter.is_mark_nonspacing()).for_each(&mut push);
        } else {
            kept.for_each(&mut push);
        }
        normal
    }

    /// Appends the tokens of a word that has a space in front. `None` if some part of it has no token.
    fn cover(&self, vocabulary: &Vocabulary, word: &str, tokens: &mut Vec<Token>) -> Option<()> {
        let mut rest = word.as_bytes();
        while !rest.is_empty() {
            let mut lengths = (1..=rest.len().min(self.longest_piece)).rev();
            let (token, len) = lengths.find_map(|len| Some((vocabulary.find(&rest[..len])?, len)))?;
            tokens.push(token);
            rest = &rest[len..];
        }
        Some(())
    }
}

/// GGUF marks the tokens that start a word with `▁`, where BERT marks the others with `##`.
pub(super) fn spell(text: &str, bytes: &mut Vec<u8>) {
    match text.strip_prefix('▁') {
        Some(start) if !start.is_empty() => bytes.extend(b" ".iter().chain(start.as_bytes())),
        _ => bytes.extend(text.as_bytes()),
    }
}

fn is_noise(letter: char) -> bool {
    match letter {
        '\t' | '\n' | '\r' | ' '..='~' => false,
        _ => letter == char::REPLACEMENT_CHARACTER || letter.is_other(),
    }
}

/// Hugging Face's list, which leaves out U+2B820 to U+2B91F.
fn is_ideograph(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2B81F
            | 0x2B920..=0x2CEAF | 0x2F800..=0x2FA1F
    )
}
