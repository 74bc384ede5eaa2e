//! Turns a folder's tokenizer files into GGUF's metadata.

mod gemma4;
mod pipeline;
mod sentencepiece;
mod special;
mod splitter;
mod template;
mod unigram;
mod vocabulary;
mod word_piece;

use std::collections::BTreeMap;
use std::path::Path;

use chaski_gguf::{Metadata, Value};

use super::json::Object;
use super::{Error, Result};
use pipeline::Pipeline;
pub use pipeline::{FILE, GPT2_FILES};
use vocabulary::{Style, Vocabulary};

const CONFIG: &str = "tokenizer_config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";

/// Whether this file of a repository may be read here.
pub fn reads(name: &str) -> bool {
    let files = [CONFIG, GENERATION_CONFIG, pipeline::FILE, sentencepiece::FILE, vocabulary::ADDED, special::MAP];
    files.contains(&name)
        || [unigram::FILE, word_piece::FILE, word_piece::SENTENCE_CONFIG].contains(&name)
        || template::reads(name)
}

/// A tokenizer that GGUF can hold.
pub struct Tokenizer {
    vocabulary: Vocabulary,
    templates: BTreeMap<String, String>,
    /// Everything else.
    metadata: Metadata,
}

impl Tokenizer {
    /// `model` is the model's configuration, and `rows` the number of rows in its embedding.
    pub fn read(folder: &Path, model: &Object, rows: u32) -> Result<Self> {
        Self::with_pipeline(folder, model, rows, Pipeline::read(folder)?)
    }

    /// Whisper's prompt depends on the language and the task, so no tokens are put around a text.
    pub fn read_for_whisper(folder: &Path, model: &Object, rows: u32) -> Result<Self> {
        let pipeline = match Pipeline::read(folder)? {
            Some(pipeline) => Some(pipeline.unframed()),
            None => Pipeline::of_gpt2_files(folder)?,
        };
        let mut tokenizer = Self::with_pipeline(folder, model, rows, pipeline)?;
        tokenizer.vocabulary.make_control("<|endoftext|>");
        tokenizer.vocabulary.add_timestamps();
        Ok(tokenizer)
    }

    fn with_pipeline(folder: &Path, model: &Object, rows: u32, pipeline: Option<Pipeline>) -> Result<Self> {
        let config = Object::read(folder, CONFIG)?;
        let generation = Object::read(folder, GENERATION_CONFIG)?;
        let mut metadata = Metadata::default();

        let has_only = |file| folder.join(file).exists() && !folder.join(sentencepiece::FILE).exists();
        let is_word_piece = pipeline.as_ref().map_or_else(|| has_only(word_piece::FILE), Pipeline::is_word_piece);
        let is_unigram = pipeline.as_ref().map_or_else(|| has_only(unigram::FILE), Pipeline::is_unigram);
        let mut vocabulary = match &pipeline {
            _ if is_word_piece => word_piece::read(folder, pipeline.as_ref(), &config, model, rows, &mut metadata)?,
            _ if is_unigram => unigram::read(folder, pipeline.as_ref(), &config, rows, &mut metadata)?,
            Some(pipeline) if pipeline.is_byte_level() => pipeline.byte_level(rows, &mut metadata)?,
            _ => sentencepiece_style(folder, pipeline.as_ref(), &config, rows, &mut metadata)?,
        };
        vocabulary.add_listed(folder, &config)?;
        pipeline.iter().flat_map(Pipeline::added_tokens).for_each(|token| vocabulary.add(token.id, token));

        let sources = special::Sources { folder, config: &config, generation: &generation, model };
        match vocabulary.style {
            Style::WordPiece => sources.record_for_bert(pipeline.as_ref(), &mut vocabulary, &mut metadata)?,
            _ => sources.record(pipeline.as_ref(), &vocabulary, &mut metadata)?,
        }
        if let Some(cleans) = config.optional::<bool>("clean_up_tokenization_spaces")? {
            metadata.set("tokenizer.ggml.clean_spaces", cleans);
        }
        record_sampling(&generation, &mut metadata)?;
        Ok(Self { vocabulary, templates: template::find(folder, &config)?, metadata })
    }

    pub fn add_template(&mut self, name: &str, template: &str) {
        self.templates.insert(name.to_owned(), template.to_owned());
    }

    /// This makes a token for every row of the embedding, so the weights must have vouched for their number.
    pub fn record(self, metadata: &mut Metadata) {
        self.metadata.iter().for_each(|(key, value)| metadata.set(key, value.clone()));
        template::record(self.templates, metadata);
        self.vocabulary.record(metadata);
    }
}

/// Takes the pieces from SentencePiece's own file where there is one, as only that has their true scores.
fn sentencepiece_style(
    folder: &Path,
    pipeline: Option<&Pipeline>,
    config: &Object,
    rows: u32,
    metadata: &mut Metadata,
) -> Result<Vocabulary> {
    let path = folder.join(sentencepiece::FILE);
    let model = path.exists().then(|| sentencepiece::read(&path, sentencepiece::Algorithm::Bpe, rows)).transpose()?;
    let (vocabulary, adds_space) = match (model, pipeline) {
        (Some(model), None) => (model.vocabulary, model.normalizer.add_dummy_prefix()),
        (Some(model), Some(pipeline)) => (model.vocabulary, pipeline.adds_space()),
        (None, Some(pipeline)) => (pipeline.sentencepiece_style(rows)?, pipeline.adds_space()),
        (None, None) => {
            let files = [pipeline::FILE, sentencepiece::FILE, word_piece::FILE].join(" nor ");
            return Err(Error::new(folder, format!("has neither {files}; add the model's tokenizer")));
        }
    };
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.pre", "default");
    metadata.set("tokenizer.ggml.add_space_prefix", config.optional("add_prefix_space")?.unwrap_or(adds_space));
    if let Some(scheme) = pipeline.and_then(Pipeline::prepend_scheme) {
        metadata.set("tokenizer.ggml.metaspace.prepend_scheme", scheme);
    }
    Ok(vocabulary)
}

/// The publisher's advice on sampling.
fn record_sampling(generation: &Object, metadata: &mut Metadata) -> Result<()> {
    let top_k = generation.optional::<f64>("top_k")?.map(|count| ("top_k", Value::I32(count as i32)));
    let mut advice = Vec::from_iter(top_k);
    for (field, key) in [("top_p", "top_p"), ("min_p", "min_p"), ("temperature", "temp")] {
        advice.extend(generation.optional(field)?.map(|x| (key, Value::F32(x))));
    }
    advice.into_iter().for_each(|(key, value)| metadata.set(format!("general.sampling.{key}"), value));
    if let Some(ids) = generation.optional::<Vec<i32>>("suppress_tokens")? {
        metadata.set("tokenizer.ggml.suppress_tokens", ids);
    }
    Ok(())
}
