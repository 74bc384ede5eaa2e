//! Describes a Hugging Face folder as a GGUF model.

use std::path::Path;
use std::sync::Arc;

use chaski_gguf::{BlockType, Metadata, Tensor, TensorInfo};

use super::architecture::{SHARED_MODULES, Size};
use super::config::Config;
use super::output::{Edit, Model, Planned};
use super::tokenizer::Tokenizer;
use super::weights::Weights;
use super::{Quantization, Result};

/// The model at its own precision, except that vectors are F32.
pub fn folder(folder: &Path) -> Result<Model> {
    let config = Config::read(folder)?;
    let tokenizer = Tokenizer::read(folder, &config)?;
    let mut weights = Weights::open(folder)?;
    let tensors = plan_tensors(&config, &mut weights)?;
    for name in weights.unused() {
        tracing::debug!("leaving out {name}, which the text model does not use");
    }

    let architecture = config.architecture.name;
    let mut metadata = Metadata::default();
    metadata.set("general.architecture", architecture);
    metadata.set("general.type", "model");
    if let Some(name) = model_name(folder) {
        metadata.set("general.name", name);
    }
    let precision = Quantization::ALL.into_iter().find(|own| own.main_type() == tensors[0].info.block_type());
    precision.expect("safetensors hold floats").record(&mut metadata);
    for (key, value) in config.keys {
        metadata.set(format!("{architecture}.{key}"), value);
    }
    tokenizer.record(&mut metadata);
    Ok(Model { metadata, tensors })
}

/// The embedding comes first.
fn plan_tensors(config: &Config, weights: &mut Weights) -> Result<Vec<Planned>> {
    const EMBEDDING: &str = "embed_tokens.weight";
    const OUTPUT: &str = "lm_head.weight";
    let architecture = config.architecture;
    let hidden = config.size(Size::Hidden);
    let table = vec![hidden, config.vocabulary as usize];
    let mut tensors = Vec::new();

    // Tied weights may be stored under either name, or under both.
    let tied = config.fields.flag("tie_word_embeddings")?;
    let embedding = if tied && weights.contains(OUTPUT) && !weights.contains(EMBEDDING) { OUTPUT } else { EMBEDDING };
    let has_output = !tied || weights.contains(OUTPUT) && embedding != OUTPUT;
    let mut plan = |from: &str, to: &str, shape: Vec<usize>| {
        let edit = if architecture.norms_lack_one && to.ends_with("norm.weight") {
            Edit::AddOne
        } else if architecture.interleaves_pairs && (to.contains(".attn_q.") || to.contains(".attn_k.")) {
            Edit::Interleave { head_len: config.size(Size::Head) }
        } else {
            Edit::None
        };
        let mut planned = Planned::new(to, weights.take(from, shape)?, edit);
        if planned.info.shape().len() == 1 {
            planned.store_as(BlockType::F32);
        }
        tensors.push(planned);
        Ok(())
    };

    plan(embedding, "token_embd.weight", table.clone())?;
    for layer in 0..config.layers {
        for &(from, to, sizes) in SHARED_MODULES.iter().chain(architecture.modules) {
            let has_bias = config.has_bias(to)?;
            let (from, to) = (format!("layers.{layer}.{from}"), format!("blk.{layer}.{to}"));
            let shape: Vec<_> = sizes.iter().map(|&size| config.size(size)).collect();
            plan(&format!("{from}.weight"), &format!("{to}.weight"), shape.clone())?;
            if has_bias {
                plan(&format!("{from}.bias"), &format!("{to}.bias"), shape[1..].to_vec())?;
            }
        }
    }
    plan("norm.weight", "output_norm.weight", vec![hidden])?;
    if has_output {
        plan(OUTPUT, "output.weight", table)?;
    }
    tensors.extend(config.rope_divisors.as_deref().map(|divisors| vector("rope_freqs.weight", divisors)));
    Ok(tensors)
}

fn vector(name: &str, values: &[f32]) -> Planned {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let info = TensorInfo::new(name, vec![values.len()], BlockType::F32);
    let tensor = info.and_then(|info| Tensor::new(info, Arc::new(bytes), 0)).expect("the bytes fit the shape");
    Planned::new(name, tensor, Edit::None)
}

/// The folder's name; in the Hugging Face cache, whose folders are `models--OWNER--NAME/snapshots/COMMIT`, the model's.
fn model_name(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let name = |up| folder.ancestors().nth(up)?.file_name()?.to_str();
    let cached = name(2).and_then(|repo| repo.strip_prefix("models--")?.rsplit("--").next());
    cached.or_else(|| name(0)).map(str::to_owned)
}
