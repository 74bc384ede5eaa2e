//! Unigram, as in T5 and XLM-RoBERTa: normalize the text, and cover each word with the tokens whose scores add up highest.

use chaski_gguf::Metadata;

use super::charsmap::Charsmap;
use super::sentence_piece::{SPACE_MARK, read_scores};
use super::vocabulary::{Kind, Vocabulary};
use crate::{Error, Result, Token};

/// How far an unknown character scores below the least likely token.
const UNKNOWN_PENALTY: f32 = 10.0;
/// Every start of a token is tried up to the longest, so this bounds the work for a character.
const MAX_PIECE_BYTES: usize = 256;

pub(super) struct Unigram {
    charsmap: Charsmap,
    scores: Vec<f32>,
    unknown: Option<Token>,
    unknown_score: f32,
    byte_tokens: Vec<Option<Token>>,
    longest_piece: usize,
    pub adds_space: bool,
    /// Whether a run of white space counts as one space, and as none at either end.
    folds_spaces: bool,
}

/// The last token of the best way to cover a word up to some place.
#[derive(Clone, Copy)]
struct Step {
    start: usize,
    /// `None` for an unknown character.
    token: Option<Token>,
    total: f64,
}

impl Unigram {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, unknown: Option<Token>) -> Result<Self> {
        let scores = read_scores(metadata, vocabulary)?;
        let (mut lowest_score, mut longest_piece) = (0f32, 0);
        for token in vocabulary.tokens_of(Kind::Normal) {
            lowest_score = lowest_score.min(scores[token as usize]);
            longest_piece = longest_piece.max(vocabulary.piece(token).len());
        }
        if longest_piece > MAX_PIECE_BYTES {
            return Err(Error::damaged(format!("a token has {longest_piece} bytes; the most is {MAX_PIECE_BYTES}")));
        }
        let usual_unknown = || vocabulary.tokens_of(Kind::Control).find(|&token| vocabulary.piece(token) == b"<unk>");
        Ok(Self {
            charsmap: Charsmap::read(metadata)?,
            scores,
            unknown: unknown.or_else(usual_unknown),
            unknown_score: lowest_score - UNKNOWN_PENALTY,
            byte_tokens: vocabulary.byte_tokens(),
            longest_piece,
            adds_space: metadata.optional("tokenizer.ggml.add_space_prefix")?.unwrap_or(true),
            folds_spaces: metadata.optional("tokenizer.ggml.remove_extra_whitespaces")?.unwrap_or(false),
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, tokens: &mut Vec<Token>) {
        let (text, mut steps) = (self.spaced(&self.charsmap.normalize(text)), Vec::new());
        let mut start = 0;
        for end in text.match_indices(' ').map(|(at, _)| at).chain([text.len()]) {
            self.find_best(vocabulary, &text[start..end], &mut steps);
            self.write_best(&text[start..end], &steps, tokens);
            start = end;
        }
    }

    /// The text with a space before each word.
    fn spaced(&self, text: &str) -> String {
        let mut spaced = String::with_capacity(text.len() + 1);
        let mut owes_space = self.adds_space;
        for letter in text.chars() {
            if self.folds_spaces && letter.is_whitespace() {
                owes_space |= !spaced.is_empty();
                continue;
            }
            let letter = if letter == SPACE_MARK { ' ' } else { letter };
            if std::mem::take(&mut owes_space) && letter != ' ' {
                spaced.push(' ');
            }
            spaced.push(letter);
        }
        spaced
    }

    /// Viterbi's algorithm. It leaves a step at the end of each character. Of two that tie, the longer one stays.
    fn find_best(&self, vocabulary: &Vocabulary, word: &str, steps: &mut Vec<Option<Step>>) {
        steps.clear();
        steps.resize(word.len() + 1, None);
        for (start, first) in word.char_indices() {
            let (before, first_end) = (steps[start].map_or(0.0, |step| step.total), start + first.len_utf8());
            let ends = first_end..=first_end.max(start + self.longest_piece);
            for (end, best) in ends.zip(&mut steps[first_end..]) {
                let token = word.get(start..end).and_then(|piece| vocabulary.find(piece.as_bytes()));
                let total = before + f64::from(token.map_or(self.unknown_score, |token| self.scores[token as usize]));
                if (token.is_some() || end == first_end) && best.is_none_or(|best| total > best.total) {
                    *best = Some(Step { start, token, total });
                }
            }
        }
    }

    /// Follows the steps back. Unknown characters become their bytes if those are tokens, and else one token for a run.
    fn write_best(&self, word: &str, steps: &[Option<Step>], tokens: &mut Vec<Token>) {
        let (first, mut end) = (tokens.len(), word.len());
        while let Some(Step { start, token, .. }) = steps[end] {
            let bytes = word[start..end].bytes().rev().map(|byte| self.byte_tokens[usize::from(byte)]);
            if let Some(token) = token {
                tokens.push(token);
            } else if bytes.clone().all(|token| token.is_some()) {
                tokens.extend(bytes.flatten());
            } else if tokens[first..].last() != self.unknown.as_ref() {
                tokens.extend(self.unknown);
            }
            end = start;
        }
        tokens[first..].reverse();
    }
}
