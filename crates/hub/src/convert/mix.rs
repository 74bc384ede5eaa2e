//! Chooses each tensor's type. The choices are llama.cpp's, so that a name like Q4_K_M means the same size and quality.

use std::collections::BTreeSet;

use chaski_gguf::{BlockType, TensorInfo};

use super::Quantization;
use super::families::GPT_OSS;
use super::output::Model;

/// Matrices that are small and sensitive, or not used in matrix products.
const KEPT: [&str; 8] = [
    "_norm.",
    "ffn_gate_inp.",
    "position_embd.",
    "token_types.",
    "patch_embd.",
    "conv1d.",
    "shortconv.conv.",
    "attn_rel_b.",
];

/// Gemma 4's inputs for each layer.
const LAYER_EMBEDDING: &str = "per_layer_token_embd.weight";
const LAYER_PROJECTION: &str = "per_layer_model_proj.weight";

/// Whether a tensor is one of those that have the model's precision.
pub fn is_matrix(tensor: &TensorInfo) -> bool {
    let name = tensor.name();
    tensor.rows() > 1 && name.ends_with("weight") && !KEPT.iter().any(|part| name.contains(part))
}

pub fn apply(quantization: Quantization, model: &mut Model) {
    let names = || model.tensors.iter().map(|tensor| tensor.info.name());
    let layers = names().filter_map(layer_of).max().map_or(0, |last| last + 1);
    let architecture = model.metadata.get::<&str>("general.architecture").unwrap_or_default();
    let number = |key: &str| model.metadata.get::<u32>(&format!("{architecture}.{key}")).ok();
    let heads = number("attention.head_count_kv").zip(number("attention.head_count"));
    let mix = Mix {
        quantization,
        layers,
        layers_with_values: names().filter(|name| is_values(name)).filter_map(layer_of).collect(),
        is_tied: names().all(|name| name != "output.weight"),
        is_70b: layers == 80 && heads.is_some_and(|(shared, all)| shared < all),
        has_eight_experts: number("expert_count") == Some(8),
        was_trained_in_mxfp4: architecture == GPT_OSS,
        is_t5: architecture.starts_with("t5"),
    };
    let mut requantized = false;
    for tensor in &mut model.tensors {
        let (old, new) = (tensor.info.block_type(), mix.type_of(&tensor.info));
        requantized |= old != new && old.coding().is_some() && new.coding().is_some();
        tensor.store_as(new);
    }
    if requantized {
        tracing::warn!("the source is already quantized; one of F16 or BF16 would give a better result");
    }
    quantization.record(&mut model.metadata);
}

struct Mix {
    quantization: Quantization,
    layers: u64,
    layers_with_values: BTreeSet<u64>,
    is_tied: bool,
    /// In these two, keys and values are so small a part that more bits for them are cheap.
    is_70b: bool,
    has_eight_experts: bool,
    was_trained_in_mxfp4: bool,
    is_t5: bool,
}

impl Mix {
    fn type_of(&self, tensor: &TensorInfo) -> BlockType {
        let name = tensor.name();
        if tensor.rows() == 1 {
            return BlockType::F32;
        }
        let is_original = self.was_trained_in_mxfp4 && tensor.block_type() == BlockType::MXFP4;
        if !is_matrix(tensor) || is_original || name == LAYER_PROJECTION && self.is_quantized() {
            return tensor.block_type();
        }
        let mut block_type = self.wanted(name);
        while !tensor.width().is_multiple_of(block_type.block_len()) {
            block_type = match block_type {
                BlockType::Q4_K => BlockType::Q5_0,
                BlockType::Q5_K => BlockType::Q5_1,
                BlockType::Q6_K => BlockType::Q8_0,
                _ => BlockType::F16,
            };
        }
        block_type
    }

    fn wanted(&self, name: &str) -> BlockType {
        use Quantization::*;
        let makes_logits =
            name == "output.weight" || self.is_tied && ["token_embd.weight", LAYER_EMBEDDING].contains(&name);
        let is_cached = is_values(name) || name.ends_with(".attn_k.weight");
        // A few of its inputs are so large that their neighbours vanish when they are rounded for quantized weights.
        let is_t5s_down = self.is_t5 && name.ends_with(".ffn_down.weight");
        match self.quantization {
            _ if is_t5s_down && self.is_quantized() => BlockType::F16,
            _ if self.has_eight_experts && is_cached && self.is_quantized() => BlockType::Q8_0,
            Q4_0 | Q4_K_M | Q5_K_M if makes_logits => BlockType::Q6_K,
            Q4_K_M | Q5_K_M if layer_of(name).is_some_and(|layer| self.favours(name, layer)) => BlockType::Q6_K,
            Q4_K_M if self.is_70b && is_values(name) => BlockType::Q5_K,
            Q4_K_M if self.has_eight_experts && name.ends_with(".attn_output.weight") => BlockType::Q5_K,
            other => other.main_type(),
        }
    }

    fn is_quantized(&self) -> bool {
        self.quantization.main_type().block_len() > 1
    }

    /// The values and the down projections of the first and last eighth of the layers that have them, and of every third
    /// between.
    fn favours(&self, name: &str, layer: u64) -> bool {
        let (place, count) = match name {
            _ if is_values(name) => {
                (self.layers_with_values.range(..layer).count() as u64, self.layers_with_values.len() as u64)
            }
            _ if name.contains(".ffn_down") => (layer, self.layers),
            _ => return false,
        };
        let (start, end) = (count / 8, count * 7 / 8);
        !(start..end).contains(&place) || (place - start) % 3 == 2
    }
}

fn is_values(name: &str) -> bool {
    let module = name.strip_suffix(".weight").and_then(|name| name.rsplit_once('.')).unwrap_or_default().1;
    ["attn_v", "attn_qkv", "attn_qkv_gate", "attn_kv_b"].contains(&module)
}

fn layer_of(name: &str) -> Option<u64> {
    name.strip_prefix("blk.")?.split('.').next()?.parse::<u32>().ok().map(u64::from)
}
