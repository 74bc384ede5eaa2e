//! Describes a Hugging Face folder as a GGUF model.

use std::path::Path;

use chaski_gguf::Metadata;
use chaski_text::QWEN3_RERANK;

use super::bert::{self, Bert};
use super::config::{self, Config};
use super::head::Head;
use super::output::Model;
use super::tokenizer::Tokenizer;
use super::weights::Weights;
use super::{Quantization, Result, decoder};

/// What a folder's small files say.
pub struct Description {
    body: Body,
    head: Head,
    tokenizer: Tokenizer,
}

enum Body {
    Decoder(Config),
    Bert(Bert),
}

impl Description {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = config::read(folder)?;
        let class = config::class(&file)?;
        let is_bert = class == bert::NAME || bert::CLASSES.contains(&class.as_str());
        let body = if is_bert { Body::Bert(Bert::new(file)?) } else { Body::Decoder(Config::new(file)?) };
        let (Body::Decoder(Config { fields, vocabulary, .. }) | Body::Bert(Bert { fields, vocabulary, .. })) = &body;
        let mut tokenizer = Tokenizer::read(folder, fields, *vocabulary)?;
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
    let (architecture, keys, tensors) = match &body {
        Body::Decoder(config) => (config.architecture.name, &config.keys, decoder::plan(config, &head, &mut weights)?),
        Body::Bert(config) => (bert::NAME, &config.keys, config.plan(&head, &mut weights)?),
    };
    for name in weights.unused() {
        tracing::debug!("leaving out {name}, which the text model does not use");
    }

    let mut metadata = Metadata::default();
    metadata.set("general.architecture", architecture);
    metadata.set("general.type", "model");
    if let Some(name) = model_name(folder) {
        metadata.set("general.name", name);
    }
    let precision = Quantization::ALL.into_iter().find(|own| own.main_type() == tensors[0].info.block_type());
    precision.expect("safetensors hold floats").record(&mut metadata);
    for (key, value) in keys.iter().cloned().chain(head.keys()) {
        metadata.set(format!("{architecture}.{key}"), value);
    }
    if let Body::Bert(config) = &body {
        metadata.set("tokenizer.ggml.token_type_count", config.token_types);
    }
    tokenizer.record(&mut metadata);
    Ok(Model { metadata, tensors })
}

/// The folder's name; in the Hugging Face cache, whose folders are `models--OWNER--NAME/snapshots/COMMIT`, the model's.
fn model_name(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let name = |up| folder.ancestors().nth(up)?.file_name()?.to_str();
    let cached = name(2).and_then(|repo| repo.strip_prefix("models--")?.rsplit("--").next());
    cached.or_else(|| name(0)).map(str::to_owned)
}
