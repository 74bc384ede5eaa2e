//! The vocabularies of `tokenizer.json` that are made by merges.

use std::collections::HashMap;

use chaski_gguf::Metadata;
use serde::Deserialize;

use super::Pipeline;
use crate::convert::tokenizer::splitter;
use crate::convert::tokenizer::vocabulary::{Kind, Style, Token, Vocabulary};
use crate::convert::{Error, Result};

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a merge is neither a string nor a pair of strings")]
enum Merge {
    Spaced(String),
    Pair(String, String),
}

impl Pipeline {
    pub fn byte_level(&self, rows: u32, metadata: &mut Metadata) -> Result<Vocabulary> {
        let splitter = splitter::recognise(&self.splitters()).ok_or_else(|| {
            let known = splitter::names();
            let cause = format!("its pre_tokenizer is not one that chaski knows; choose a model that uses {known}");
            Error::new(&self.path, cause)
        })?;
        metadata.set("tokenizer.ggml.model", "gpt2");
        // The name also says whether a word that is a token is taken whole, without merging.
        let always_merges = splitter == "llama-bpe" && !self.outline.model.ignore_merges;
        metadata.set("tokenizer.ggml.pre", if always_merges { "smaug-bpe" } else { splitter });
        for step in self.normalizers() {
            self.check_step("normalizer", step, step["type"] == "NFC")?;
            metadata.set("tokenizer.ggml.normalizer.nfc", true);
        }
        let Bpe { vocab, merges } = self.bpe()?;
        metadata.set("tokenizer.ggml.merges", spaced(merges));
        Vocabulary::of_texts(&self.path, Style::ByteLevel, rows, vocab)
    }

    pub fn merges(&self) -> Result<Vec<String>> {
        self.bpe().map(|bpe| spaced(bpe.merges))
    }

    /// SentencePiece makes the piece of the highest score first, so the order of the merges gives the scores.
    pub fn sentencepiece_style(&self, rows: u32) -> Result<Vocabulary> {
        let Bpe { vocab, merges } = self.bpe()?;
        if !self.outline.model.byte_fallback {
            return Err(Error::unsupported(
                &self.path,
                "a BPE tokenizer that is not byte-level and has no byte_fallback",
            ));
        }
        for step in self.normalizers() {
            let escapes_spaces = step["pattern"]["String"] == " " && step["content"] == "▁";
            self.check_step("normalizer", step, escapes_spaces || step["prepend"] == "▁")?;
        }
        for step in self.splitters() {
            // A split at spaces finds none, since they have been escaped.
            self.check_step("pre_tokenizer", step, step["type"] == "Metaspace" || step["pattern"]["String"] == " ")?;
        }
        let last_rank = merges.len();
        let mut ranks = HashMap::new();
        for (rank, merge) in merges.into_iter().enumerate() {
            let merged = match merge {
                Merge::Spaced(merge) => merge.replacen(' ', "", 1),
                Merge::Pair(left, right) => left + &right,
            };
            ranks.entry(merged).or_insert(rank);
        }
        let tokens = vocab.into_iter().map(|(text, id)| {
            let is_unknown = self.outline.model.unk_token.as_ref() == Some(&text);
            let kind = if is_unknown { Kind::Unknown } else { Kind::of_spelling(&text) };
            (id, Token { score: -(*ranks.get(&text).unwrap_or(&last_rank) as f32), text, kind })
        });
        Vocabulary::new(&self.path, Style::SentencePiece, rows, tokens.collect())
    }

    fn bpe(&self) -> Result<Bpe> {
        match self.outline.model.algorithm.as_deref() {
            None | Some("BPE") => self.model(),
            Some(other) => Err(Error::unsupported(&self.path, format!("a tokenizer of type {other:?}"))),
        }
    }
}

/// Merges as GGUF has them.
fn spaced(merges: Vec<Merge>) -> Vec<String> {
    let spaced = |merge| match merge {
        Merge::Spaced(merge) => merge,
        Merge::Pair(left, right) => format!("{left} {right}"),
    };
    merges.into_iter().map(spaced).collect()
}
