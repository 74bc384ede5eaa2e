//! Describes a Hugging Face folder as a GGUF model.

use std::path::Path;

use chaski_gguf::{BlockType, Metadata};
use chaski_text::QWEN3_RERANK;

use super::bert::{self, Bert};
use super::config::{self, Config};
use super::families::GEMMA4;
use super::head::Head;
use super::output::{Model, Planned};
use super::t5::{self, T5};
use super::tokenizer::Tokenizer;
use super::weights::Weights;
use super::whisper::{self, Whisper};
use super::{Quantization, Result, decoder, mix, projector};

/// GGUF's number for a file whose experts are MXFP4.
const MXFP4_MOE: u32 = 38;

/// What a folder's small files say.
pub struct Description {
    body: Body,
    head: Head,
    tokenizer: Tokenizer,
}

enum Body {
    Decoder(Config),
    Bert(Bert),
    T5(T5),
    Whisper(Whisper),
}

impl Description {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = config::read(folder)?;
        let body = match config::class(&file)?.as_str() {
            class if whisper::is_class(class) => Body::Whisper(Whisper::new(folder, file)?),
            class if bert::is_class(class) => Body::Bert(Bert::new(file)?),
            class if t5::is_class(class) => Body::T5(T5::new(folder, file)?),
            _ => Body::Decoder(Config::new(file)?),
        };
        let (fields, mut tokenizer) = match &body {
            Body::Decoder(Config { fields, vocabulary, architecture, .. }) if architecture.name == GEMMA4 => {
                (fields, Tokenizer::read_for_gemma4(folder, fields, *vocabulary)?)
            }
            Body::Decoder(Config { fields, vocabulary, .. })
            | Body::Bert(Bert { fields, vocabulary, .. })
            | Body::T5(T5 { fields, vocabulary, .. }) => (fields, Tokenizer::read(folder, fields, *vocabulary)?),
            Body::Whisper(Whisper { fields, vocabulary, .. }) => {
                (fields, Tokenizer::read_for_whisper(folder, fields, *vocabulary)?)
            }
        };
        let head = Head::read(folder, fields)?;
        if matches!(head, Head::Score { .. }) {
            tokenizer.add_template("rerank", QWEN3_RERANK);
        }
        Ok(Self { body, head, tokenizer })
    }
}

/// The model at its own precision, except that vectors are F32.
pub fn folder(folder: &Path) -> Result<Model> {
    let Description { body, head, tokenizer } = Description::read(folder)?;
    let mut weights = Weights::open(folder)?;
    projector::warn_of_unknown_encoders(folder)?;
    let (architecture, keys, tensors) = match &body {
        Body::Decoder(config) => (config.architecture.name, &config.keys, decoder::plan(config, &head, &mut weights)?),
        Body::Bert(config) => (bert::NAME, &config.keys, config.plan(&head, &mut weights)?),
        Body::T5(config) => (config.name, &config.keys, config.plan(&mut weights)?),
        Body::Whisper(config) => (whisper::NAME, &config.keys, config.plan(&mut weights)?),
    };
    for name in weights.unused() {
        tracing::debug!("leaving out {name}, which the text model does not use");
    }

    let mut metadata = general(folder, architecture, "model", &tensors[0]);
    config::record(architecture, [keys.clone(), head.keys()].concat(), &mut metadata);
    match &body {
        Body::Decoder(_) | Body::T5(_) => {}
        Body::Bert(config) => metadata.set("tokenizer.ggml.token_type_count", config.token_types),
        Body::Whisper(config) => config.record_encoder(&mut metadata),
    }
    tokenizer.record(&mut metadata);
    let mut model = Model { metadata, tensors };
    if weights.has_given_fp8() {
        // This is what transformers makes of it, and F32 would be four times the checkpoint's size.
        mix::apply(Quantization::BF16, &mut model);
    }
    if model.tensors.iter().any(|tensor| tensor.info.block_type() == BlockType::MXFP4) {
        model.metadata.set("general.file_type", MXFP4_MOE);
    }
    Ok(model)
}

/// The keys that every file has. `typical` is a matrix with the precision of most.
pub fn general(folder: &Path, architecture: &str, kind: &str, typical: &Planned) -> Metadata {
    let mut metadata = Metadata::default();
    metadata.set("general.architecture", architecture);
    metadata.set("general.type", kind);
    if let Some(name) = model_name(folder) {
        metadata.set("general.name", name);
    }
    let precision = Quantization::ALL.into_iter().find(|own| own.main_type() == typical.info.block_type());
    precision.expect("safetensors hold floats").record(&mut metadata);
    metadata
}

/// The folder's name; in the Hugging Face cache, whose folders are `models--OWNER--NAME/snapshots/COMMIT`, the model's.
fn model_name(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let name = |up| folder.ancestors().nth(up)?.file_name()?.to_str();
    let cached = name(2).and_then(|repo| repo.strip_prefix("models--")?.rsplit("--").next());
    cached.or_else(|| name(0)).map(str::to_owned)
}
