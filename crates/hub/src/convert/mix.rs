//! Chooses each tensor's type. The choices are llama.cpp's, so that a name like Q4_K_M means the same size and quality.

use chaski_gguf::{BlockType, Metadata, TensorInfo};

use super::Quantization;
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

pub fn apply(quantization: Quantization, model: &mut Model) {
    let names = || model.tensors.iter().map(|tensor| tensor.info.name());
    let layers = names().filter_map(layer_of).max().map_or(0, |last| last + 1);
    let mix = Mix {
        quantization,
        layers,
        output: if names().any(|name| name == "output.weight") { "output.weight" } else { "token_embd.weight" },
        is_70b: layers == 80 && has_small_values(&model.metadata),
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
    /// The tensor that makes the logits.
    output: &'static str,
    is_70b: bool,
}

impl Mix {
    fn type_of(&self, tensor: &TensorInfo) -> BlockType {
        let name = tensor.name();
        if tensor.rows() == 1 {
            return BlockType::F32;
        }
        if !name.ends_with("weight") || KEPT.iter().any(|part| name.contains(part)) {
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
        let is_values = name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight");
        let is_sensitive = is_values || name.contains(".ffn_down");
        let favoured = is_sensitive && layer_of(name).is_some_and(|layer| self.favours(layer));
        match self.quantization {
            Q4_0 | Q4_K_M | Q5_K_M if name == self.output => BlockType::Q6_K,
            Q4_K_M | Q5_K_M if favoured => BlockType::Q6_K,
            Q4_K_M if is_values && self.is_70b => BlockType::Q5_K,
            other => other.main_type(),
        }
    }

    /// The first and last eighth of the layers, and every third between them.
    fn favours(&self, layer: u64) -> bool {
        let (start, end) = (self.layers / 8, self.layers * 7 / 8);
        !(start..end).contains(&layer) || (layer - start) % 3 == 2
    }
}

fn layer_of(name: &str) -> Option<u64> {
    name.strip_prefix("blk.")?.split('.').next()?.parse::<u32>().ok().map(u64::from)
}

/// Whether heads share their values, which makes more bits for them cheap.
fn has_small_values(metadata: &Metadata) -> bool {
    let architecture = metadata.get::<&str>("general.architecture").unwrap_or_default();
    let heads = |key| metadata.get::<u32>(&format!("{architecture}.attention.{key}")).ok();
    heads("head_count_kv").zip(heads("head_count")).is_some_and(|(shared, all)| shared < all)
}
