//! Reads `tokenizer.json`: the steps of a tokenizer, and its vocabulary.

mod bpe;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::vocabulary::{AddedToken, Style, Vocabulary};
use super::word_piece::Folding;
use crate::convert::{Error, Result, file, json};

pub const FILE: &str = "tokenizer.json";
/// What came before that file.
pub const GPT2_FILES: [&str; 2] = ["vocab.json", "merges.txt"];

pub struct Pipeline {
    pub path: PathBuf,
    text: String,
    outline: Outline,
}

/// All but the vocabulary, which is large, and whose form depends on the rest.
#[derive(Deserialize)]
struct Outline {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    model: Settings,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "type")]
    algorithm: Option<String>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(default)]
    ignore_merges: bool,
    continuing_subword_prefix: Option<String>,
    max_input_chars_per_word: Option<u64>,
}

#[derive(Deserialize)]
struct WordPiece {
    vocab: HashMap<String, u32>,
}

/// The tokens that are put around every text.
#[derive(Clone, Copy, Default)]
pub struct Frame<'a> {
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    /// Whether the one after stands twice between the texts of a pair, as in RoBERTa.
    pub is_doubled: bool,
}

impl Pipeline {
    /// `None` if the folder has no such file.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let Some(text) = file::text(&path)? else { return Ok(None) };
        Ok(Some(Self { outline: json::parse(&path, &text)?, path, text }))
    }

    /// The pipeline that transformers makes of [`GPT2_FILES`]. `None` if the folder lacks one of them.
    pub fn of_gpt2_files(folder: &Path) -> Result<Option<Self>> {
        let [path, merges_path] = GPT2_FILES.map(|name| folder.join(name));
        let (Some(vocab), Some(merges)) = (file::text(&path)?, file::text(&merges_path)?) else { return Ok(None) };
        let merges: Vec<_> = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();
        let model = serde_json::json!({"vocab": json::parse::<Value>(&path, &vocab)?, "merges": merges});
        let text = serde_json::json!({"pre_tokenizer": {"type": "ByteLevel"}, "model": model}).to_string();
        Ok(Some(Self { outline: json::parse(&path, &text)?, path, text }))
    }

    pub fn unframed(mut self) -> Self {
        self.outline.post_processor = Value::Null;
        self
    }

    pub fn added_tokens(&self) -> &[AddedToken] {
        &self.outline.added_tokens
    }

    pub fn is_byte_level(&self) -> bool {
        self.splitters().iter().any(|step| step["type"] == "ByteLevel")
    }

    /// Early files name no algorithm, and are known by a setting that only this one has.
    pub fn is_word_piece(&self) -> bool {
        let model = &self.outline.model;
        model.algorithm.as_ref().map_or(model.max_input_chars_per_word.is_some(), |name| name == "WordPiece")
    }

    /// Likewise.
    pub fn is_unigram(&self) -> bool {
        let model = &self.outline.model;
        model.algorithm.as_ref().map_or(model.unk_id.is_some(), |name| name == "Unigram")
    }

    /// GGUF has room for no other steps than BERT's own.
    pub fn word_piece(&self, rows: u32) -> Result<(Vocabulary, Folding)> {
        let Outline { normalizer, pre_tokenizer, model, .. } = &self.outline;
        let cleans = normalizer["clean_text"] != false && normalizer["handle_chinese_chars"] != false;
        self.check_step("normalizer", normalizer, normalizer["type"] == "BertNormalizer" && cleans)?;
        self.check_step("pre_tokenizer", pre_tokenizer, pre_tokenizer["type"] == "BertPreTokenizer")?;
        if model.continuing_subword_prefix.as_deref().is_some_and(|prefix| prefix != "##") {
            return Err(Error::unsupported(&self.path, "a WordPiece tokenizer whose prefix is not \"##\""));
        }
        let vocabulary = Vocabulary::of_texts(&self.path, Style::WordPiece, rows, self.model::<WordPiece>()?.vocab)?;
        let (lowercase, strip_accents) = (normalizer["lowercase"] != false, normalizer["strip_accents"].as_bool());
        Ok((vocabulary, Folding { lowercase, strip_accents }))
    }

    /// Whether a space is put before the text, in SentencePiece's style.
    pub fn adds_space(&self) -> bool {
        let prepends = |step: &&Value| step["prepend_scheme"] != "never" && step["add_prefix_space"] != false;
        self.metaspace().as_ref().is_some_and(prepends) || self.normalizers().iter().any(|step| step["prepend"] == "▁")
    }

    pub fn prepend_scheme(&self) -> Option<&str> {
        self.metaspace()?["prepend_scheme"].as_str()
    }

    /// `None` if the file has no post-processor to say. DeepSeek's have one only for offsets.
    pub fn frame(&self) -> Result<Option<Frame<'_>>> {
        let mut processors = steps(&self.outline.post_processor, "processors");
        processors.retain(|step| step["type"] != "ByteLevel");
        let mut frame = Frame::default();
        for &step in &processors {
            if let (Some(before), Some(after)) = (step["cls"][0].as_str(), step["sep"][0].as_str()) {
                frame =
                    Frame { before: Some(before), after: Some(after), is_doubled: step["type"] == "RobertaProcessing" };
                continue;
            }
            let parts = |template: &str| {
                let parts = step[template].as_array().into_iter().flatten();
                Vec::from_iter(parts.map(|part| part["SpecialToken"]["id"].as_str()))
            };
            let (before, after) = match parts("single")[..] {
                [None] => (None, None),
                [before, None] => (before, None),
                [None, after] => (None, after),
                [before, None, after] => (before, after),
                _ => return Err(self.unsupported_step("post_processor", step)),
            };
            let is_doubled = after.is_some() && parts("pair").windows(2).any(|two| two == [after; 2]);
            frame = Frame { before, after, is_doubled };
        }
        Ok((!processors.is_empty()).then_some(frame))
    }

    pub fn model<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct File<T> {
            model: T,
        }
        Ok(json::parse::<File<T>>(&self.path, &self.text)?.model)
    }

    pub fn normalizers(&self) -> Vec<&Value> {
        steps(&self.outline.normalizer, "normalizers")
    }

    pub fn splitters(&self) -> Vec<&Value> {
        steps(&self.outline.pre_tokenizer, "pretokenizers")
    }

    fn metaspace(&self) -> Option<&Value> {
        self.splitters().into_iter().find(|step| step["type"] == "Metaspace")
    }

    pub fn check_step(&self, stage: &str, step: &Value, supported: bool) -> Result<()> {
        if supported { Ok(()) } else { Err(self.unsupported_step(stage, step)) }
    }

    fn unsupported_step(&self, stage: &str, step: &Value) -> Error {
        Error::unsupported(&self.path, format!("a tokenizer with this {stage} of type {}", step["type"]))
    }
}

/// The steps of a stage, which is null, one step, or a sequence with its steps under `key`.
fn steps<'a>(stage: &'a Value, key: &str) -> Vec<&'a Value> {
    match &stage[key] {
        Value::Array(inner) => inner.iter().flat_map(|step| steps(step, key)).collect(),
        _ if stage.is_null() => Vec::new(),
        _ => vec![stage],
    }
}
