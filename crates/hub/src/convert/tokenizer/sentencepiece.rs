//! Reads SentencePiece's own files.

use std::path::Path;

use prost::Message;

use super::vocabulary::{Kind, Style, Token, Vocabulary};
use crate::convert::{Error, Result, file};

pub const FILE: &str = "tokenizer.model";

/// Numbered as in SentencePiece.
#[derive(Clone, Copy, PartialEq)]
pub enum Algorithm {
    Unigram = 1,
    Bpe = 2,
}

pub struct SentencePiece {
    pub vocabulary: Vocabulary,
    pub normalizer: Normalizer,
}

pub fn read(path: &Path, algorithm: Algorithm, rows: u32) -> Result<SentencePiece> {
    let bytes = file::bytes(path)?.unwrap_or_default();
    let damaged = |cause| Error::damaged(path, format!("not a whole SentencePiece model ({cause})"));
    let model = Model::decode(&*bytes).map_err(|cause| damaged(cause.to_string()))?;
    let trainer = model.trainer.ok_or_else(|| damaged("its settings are missing".to_owned()))?;
    if trainer.algorithm.unwrap_or(Algorithm::Unigram as i32) != algorithm as i32 {
        let name = if algorithm == Algorithm::Bpe { "BPE" } else { "Unigram" };
        return Err(Error::unsupported(path, format!("a SentencePiece model that is not {name}")));
    }
    let tokens =
        model.pieces.into_iter().map(|piece| Token { kind: piece.kind(), score: piece.score, text: piece.text });
    let vocabulary = Vocabulary::new(path, Style::SentencePiece, rows, (0..).zip(tokens).collect())?;
    Ok(SentencePiece { vocabulary, normalizer: model.normalizer.unwrap_or_default() })
}

#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(enumeration = "Kind", optional, tag = "3")]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3")]
    algorithm: Option<i32>,
}

/// What is done to a text before it is cut up.
#[derive(Message)]
pub struct Normalizer {
    #[prost(bytes, tag = "2")]
    pub charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    pub add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    pub remove_extra_whitespaces: Option<bool>,
}
