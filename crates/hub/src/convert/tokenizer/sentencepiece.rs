//! Reads SentencePiece's `tokenizer.model`.

use std::path::Path;

use prost::Message;

use super::vocabulary::{Kind, Style, Token, Vocabulary};
use crate::convert::{Error, Result, json};

pub const FILE: &str = "tokenizer.model";
const BPE: i32 = 2;

pub struct SentencePiece {
    pub vocabulary: Vocabulary,
    /// Whether a space is put before the text.
    pub adds_space: bool,
}

/// `None` if the folder has no such file.
pub fn read(folder: &Path, rows: u32) -> Result<Option<SentencePiece>> {
    let path = folder.join(FILE);
    let Some(bytes) = json::read(&path)? else { return Ok(None) };
    let damaged = |cause| Error::damaged(&path, format!("not a whole SentencePiece model ({cause})"));
    let model = Model::decode(&*bytes).map_err(|cause| damaged(cause.to_string()))?;
    let trainer = model.trainer.ok_or_else(|| damaged("its settings are missing".to_owned()))?;
    if trainer.algorithm != Some(BPE) {
        return Err(Error::unsupported(&path, "a SentencePiece model that is not BPE"));
    }
    let tokens =
        model.pieces.into_iter().map(|piece| Token { kind: piece.kind(), score: piece.score, text: piece.text });
    let vocabulary = Vocabulary::new(&path, Style::SentencePiece, rows, (0..).zip(tokens).collect())?;
    let adds_space = model.normalizer.and_then(|normalizer| normalizer.add_dummy_prefix).unwrap_or(true);
    Ok(Some(SentencePiece { vocabulary, adds_space }))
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

#[derive(Message)]
struct Normalizer {
    #[prost(bool, optional, tag = "3")]
    add_dummy_prefix: Option<bool>,
}
