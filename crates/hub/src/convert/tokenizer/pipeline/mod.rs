//! Reads `tokenizer.json`: the steps of a tokenizer, and its vocabulary.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use chaski_gguf::Metadata;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::splitter;
use super::vocabulary::{AddedToken, Kind, Style, Token, Vocabulary};
use super::word_piece::Folding;
use crate::convert::{Error, Result, json};

pub const FILE: &str = "tokenizer.json";
/// What came before that file.
pub const GPT2_FILES: [&str; 2] = ["vocab.json", "merges.txt"];

pub struct Pipeline {
    pub path: PathBuf,
    bytes: Vec<u8>,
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
struct Bpe {
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
struct WordPiece {
    vocab: HashMap<String, u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a merge is neither a string nor a pair of strings")]
enum Merge {
    Spaced(String),
    Pair(String, String),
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
        let Some(bytes) = json::read(&path)? else { return Ok(None) };
        Ok(Some(Self { outline: json::parse(&path, &bytes)?, path, bytes }))
    }

    /// The pipeline that transformers makes of [`GPT2_FILES`]. `None` if the folder lacks one of them.
    pub fn of_gpt2_files(folder: &Path) -> Result<Option<Self>> {
        let [path, merges_path] = GPT2_FILES.map(|name| folder.join(name));
        let (Some(vocab), Some(merges)) = (json::read(&path)?, json::read(&merges_path)?) else { return Ok(None) };
        let merges = String::from_utf8(merges).map_err(|cause| Error::damaged(&merges_path, cause))?;
        let merges: Vec<_> = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();
        let model = serde_json::json!({"vocab": json::parse::<Value>(&path, &vocab)?, "merges": merges});
        let bytes =
            serde_json::json!({"pre_tokenizer": {"type": "ByteLevel"}, "model": model}).to_string().into_bytes();
        Ok(Some(Self { outline: json::parse(&path, &bytes)?, path, bytes }))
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

    /// Whether a space is put before the text, in SentencePiece's style.
    pub fn adds_space(&self) -> bool {
        let prepends = |step: &&Value| step["prepend_scheme"] != "never" && step["add_prefix_space"] != false;
        self.metaspace().as_ref().is_some_and(prepends) || self.normalizers().iter().any(|step| step["prepend"] == "▁")
    }

    pub fn prepend_scheme(&self) -> Option<&str> {
        self.metaspace()?["prepend_scheme"].as_str()
    }

    /// `None` if the file has no post-processor to say.
    pub fn frame(&self) -> Result<Option<Frame<'_>>> {
        let processors = steps(&self.outline.post_processor, "processors");
        let mut frame = Frame::default();
        for &step in processors.iter().filter(|step| step["type"] != "ByteLevel") {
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
        Ok(json::parse::<File<T>>(&self.path, &self.bytes)?.model)
    }

    fn bpe(&self) -> Result<Bpe> {
        match self.outline.model.algorithm.as_deref() {
            None | Some("BPE") => self.model(),
            Some(other) => Err(Error::unsupported(&self.path, format!("a tokenizer of type {other:?}"))),
        }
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

/// Merges as GGUF has them.
fn spaced(merges: Vec<Merge>) -> Vec<String> {
    let spaced = |merge| match merge {
        Merge::Spaced(merge) => merge,
        Merge::Pair(left, right) => format!("{left} {right}"),
    };
    merges.into_iter().map(spaced).collect()
}

/// The steps of a stage, which is null, one step, or a sequence with its steps under `key`.
fn steps<'a>(stage: &'a Value, key: &str) -> Vec<&'a Value> {
    match &stage[key] {
        Value::Array(inner) => inner.iter().flat_map(|step| steps(step, key)).collect(),
        _ if stage.is_null() => Vec::new(),
        _ => vec![stage],
    }
}
