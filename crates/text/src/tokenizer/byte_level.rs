//! Byte-level BPE, as in GPT-2: split the text into words, then merge the bytes of each.

use std::borrow::Cow;

use chaski_gguf::Metadata;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::families::Family;
use super::merge::{MergeTable, Merger};
use super::splitter::Splitter;
use super::vocabulary::Vocabulary;
use crate::{Result, Token};

pub(super) struct ByteLevel {
    splitter: Splitter,
    merges: MergeTable,
    /// By byte. SmolLM2 lacks some, and Hugging Face then drops the byte.
    byte_tokens: Vec<Option<Token>>,
    nfc: bool,
    ignore_merges: bool,
}

impl ByteLevel {
    pub fn new(metadata: &Metadata, family: &Family, vocabulary: &Vocabulary) -> Result<Self> {
        Ok(Self {
            splitter: Splitter::new(family.patterns),
            merges: MergeTable::read(metadata, vocabulary, spell)?,
            byte_tokens: (0..=u8::MAX).map(|byte| vocabulary.find(&[byte])).collect(),
            nfc: metadata.optional("tokenizer.ggml.normalizer.nfc")?.unwrap_or(family.nfc),
            ignore_merges: family.ignore_merges,
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, tokens: &mut Vec<Token>) {
        let text = if self.nfc && !is_nfc(text) { Cow::Owned(text.nfc().collect()) } else { Cow::Borrowed(text) };
        let mut merger = Merger::default();
        self.splitter.split(&text, &mut |word| {
            if self.ignore_merges
                && let Some(token) = vocabulary.find(word.as_bytes())
            {
                tokens.push(token);
            } else {
                let bytes = word.bytes().filter_map(|byte| self.byte_tokens[usize::from(byte)]);
                merger.merge(bytes, |left, right| self.merges.get(left, right), tokens);
            }
        });
    }
}

/// Undoes GPT-2's alphabet of printable stand-ins for bytes. A token that is not written in it stands for itself.
pub(super) fn spell(text: &str, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    for letter in text.chars() {
        let Some(byte) = byte_of(letter) else {
            bytes.truncate(start);
            return bytes.extend(text.as_bytes());
        };
        bytes.push(byte);
    }
}

/// Printable bytes stand for themselves; the others are numbered in order from U+0100.
fn byte_of(letter: char) -> Option<u8> {
    let byte = match u32::from(letter) {
        code @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => code,
        code @ 0x100..=0x120 => code - 0x100,
        code @ 0x121..=0x142 => code - 0x121 + 0x7F,
        0x143 => 0xAD,
        _ => return None,
    };
    Some(byte as u8)
}
