//! Reads the tokenizer of T5 and XLM-RoBERTa, from `tokenizer.json` or else from T5's `spiece.model`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chaski_gguf::Metadata;
use serde::Deserialize;

use super::pipeline::Pipeline;
use super::sentencepiece::{self, Algorithm, Normalizer, SentencePiece};
use super::vocabulary::{Kind, Style, Token, Vocabulary};
use super::word_piece::SENTENCE_CONFIG;
use crate::convert::json::Object;
use crate::convert::{Error, Result};

pub const FILE: &str = "spiece.model";

#[derive(Deserialize)]
struct Model {
    vocab: Vec<(String, f32)>,
    unk_id: Option<u32>,
    #[serde(default)]
    byte_fallback: bool,
}

/// `config` is the tokenizer's configuration.
pub fn read(
    folder: &Path,
    pipeline: Option<&Pipeline>,
    config: &Object,
    rows: u32,
    metadata: &mut Metadata,
) -> Result<Vocabulary> {
    let sentence_config = Object::read(folder, SENTENCE_CONFIG)?;
    if sentence_config.flag("do_lower_case")? {
        return Err(sentence_config.unsupported("a Unigram tokenizer with \"do_lower_case\""));
    }
    let SentencePiece { vocabulary, normalizer } = match pipeline {
        Some(pipeline) => SentencePiece { vocabulary: vocabulary(pipeline, rows)?, normalizer: normalizer(pipeline)? },
        None => {
            let mut model = sentencepiece::read(&folder.join(FILE), Algorithm::Unigram, rows)?;
            model.vocabulary.add_sentinels(config.optional("extra_ids")?.unwrap_or(100));
            model
        }
    };
    metadata.set("tokenizer.ggml.model", "t5");
    metadata.set("tokenizer.ggml.pre", "default");
    metadata.set("tokenizer.ggml.add_space_prefix", normalizer.add_dummy_prefix());
    metadata.set("tokenizer.ggml.remove_extra_whitespaces", normalizer.remove_extra_whitespaces());
    if !normalizer.charsmap.is_empty() {
        metadata.set("tokenizer.ggml.precompiled_charsmap", normalizer.charsmap);
    }
    Ok(vocabulary)
}

fn vocabulary(pipeline: &Pipeline, rows: u32) -> Result<Vocabulary> {
    let Model { vocab, unk_id, byte_fallback } = pipeline.model()?;
    let tokens = (0..).zip(vocab).map(|(id, (text, score))| {
        let kind = match Kind::of_spelling(&text) {
            _ if Some(id) == unk_id => Kind::Unknown,
            kind if byte_fallback => kind,
            _ => Kind::Normal,
        };
        (id, Token { text, kind, score })
    });
    Vocabulary::new(&pipeline.path, Style::SentencePiece, rows, tokens.collect())
}

/// GGUF has room for no other steps than those that stand for SentencePiece's own.
fn normalizer(pipeline: &Pipeline) -> Result<Normalizer> {
    let (mut charsmap, mut folds_spaces) = (Vec::new(), false);
    for step in pipeline.normalizers() {
        if step["type"] == "Precompiled" && charsmap.is_empty() {
            let rules = BASE64_STANDARD.decode(step["precompiled_charsmap"].as_str().unwrap_or_default());
            charsmap = rules.map_err(|cause| Error::damaged(&pipeline.path, format!("bad charsmap: {cause}")))?;
        } else {
            let folds = step["pattern"]["Regex"] == " {2,}" && (step["content"] == " " || step["content"] == "▁");
            pipeline.check_step("normalizer", step, folds || step["type"] == "Strip")?;
            folds_spaces |= folds;
        }
    }
    let splitters = pipeline.splitters();
    for step in &splitters {
        let splits_at_spaces = step["type"] == "WhitespaceSplit";
        pipeline.check_step("pre_tokenizer", step, splits_at_spaces || step["replacement"] == "▁")?;
        folds_spaces |= splits_at_spaces;
    }
    if !splitters.iter().any(|step| step["type"] == "Metaspace") {
        return Err(Error::unsupported(&pipeline.path, "a Unigram tokenizer without a Metaspace step"));
    }
    Ok(Normalizer {
        charsmap,
        add_dummy_prefix: Some(pipeline.adds_space()),
        remove_extra_whitespaces: Some(folds_spaces),
    })
}
