//! SigLIP's vision tower, with the connector of Idefics3 or of Gemma 3.

use chaski_gguf::BlockType;

use super::{Family, processor};
use crate::convert::Result;
use crate::convert::config::Keys;
use crate::convert::encoder::{Plan, Stack, check_activation, count};
use crate::convert::json::Object;
use crate::convert::output::{Edit, Planned};

const SHARED_DEFAULTS: &str = r#"{"intermediate_size": 3072, "num_hidden_layers": 12, "image_size": 224,
    "layer_norm_eps": 1e-6}"#;
const IDEFICS3_DEFAULTS: &str = r#"{"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32}"#;
const GEMMA3_DEFAULTS: &str = r#"{"hidden_size": 768, "num_attention_heads": 12, "patch_size": 16}"#;
const IDEFICS3_TILE: u32 = 364;
const MAX_SIDE: u32 = 1 << 14;

pub struct Siglip {
    family: Family,
    stack: Stack,
    patch: usize,
    /// The patches along one side of an image.
    side: usize,
    /// The patches along one side of a token.
    merged: usize,
}

impl Siglip {
    /// The keys go under `clip.vision`.
    pub fn read(family: Family, file: &Object, images: &Object) -> Result<(Self, Keys)> {
        let is_gemma = family == Family::Gemma3;
        let defaults = [SHARED_DEFAULTS, if is_gemma { GEMMA3_DEFAULTS } else { IDEFICS3_DEFAULTS }];
        let fields = file.section("vision_config", &defaults)?;
        check_activation(&fields, "hidden_act", &["gelu_pytorch_tanh", "gelu_new"])?;
        let names = ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"];
        let stack = Stack::read(&fields, names, fields.number("layer_norm_eps")? as f32)?;
        let (pixels, patch) = (fields.size("image_size", MAX_SIDE)?, fields.size("patch_size", MAX_SIDE)?);

        let side = pixels / patch;
        let merged = if is_gemma {
            side / file.count("mm_tokens_per_image", u32::MAX)?.unwrap_or(256).isqrt() as usize
        } else {
            file.count("scale_factor", MAX_SIDE)?.unwrap_or(2) as usize
        };
        if side == 0 || !side.is_multiple_of(merged) {
            return Err(file.damaged(format!("{side} patches a side do not make whole tokens")));
        }
        let mut keys = stack.keys();
        keys.extend([count("image_size", pixels), count("patch_size", patch), count("projector.scale_factor", merged)]);
        if !is_gemma {
            keys.extend(tiling_keys(images, pixels)?);
        }
        Ok((Self { family, stack, patch, side, merged }, keys))
    }

    pub fn plan(&self, plan: &mut Plan, outputs: usize) -> Result<()> {
        let Stack { layers, width, feed_forward, .. } = self.stack;
        let root = if self.family == Family::Gemma3 { "vision_tower" } else { "vision_model" };
        let patches = format!("{root}.embeddings.patch_embedding");
        plan.table(&patches, "v.patch_embd", &[self.patch, self.patch, 3, width])?;
        plan.bias(&patches, "v.patch_embd", width)?;
        plan.table(&format!("{root}.embeddings.position_embedding"), "v.position_embd", &[width, self.side.pow(2)])?;
        plan.layers(&format!("{root}.encoder.layers"), "v.blk", layers, |plan| {
            plan.biased("layer_norm1", "ln1", &[width])?;
            for part in ["q", "k", "v", "out"] {
                plan.biased(&format!("self_attn.{part}_proj"), &format!("attn_{part}"), &[width, width])?;
            }
            plan.biased("layer_norm2", "ln2", &[width])?;
            plan.biased("mlp.fc1", "ffn_up", &[width, feed_forward])?;
            plan.biased("mlp.fc2", "ffn_down", &[feed_forward, width])
        })?;
        plan.biased(&format!("{root}.post_layernorm"), "v.post_ln", &[width])?;

        if self.family == Family::Idefics3 {
            let shape = [width * self.merged.pow(2), outputs];
            return plan.weight("connector.modality_projection.proj", "mm.model.fc", &shape).map(drop);
        }
        let from = "multi_modal_projector.mm_soft_emb_norm.weight";
        plan.tensors.push(plan.weights.plan(from, "mm.soft_emb_norm.weight", vec![width], Edit::AddOne)?);
        // This matrix has a row for each input. llama.cpp transposes it as it runs, which it can do in F16.
        let matrix = plan.weights.get("multi_modal_projector.mm_input_projection_weight", &[outputs, width])?;
        plan.tensors.push_mut(Planned::new("mm.input_projection.weight", matrix, Edit::None)).store_as(BlockType::F16);
        Ok(())
    }
}

fn tiling_keys(images: &Object, pixels: usize) -> Result<Keys> {
    let tile = processor::edge(images, "max_image_size", "longest_edge")?.unwrap_or(IDEFICS3_TILE);
    if tile as usize != pixels {
        return Err(images.unsupported(format!("a model with tiles of {tile} pixels for an encoder of {pixels}")));
    }
    let longest = processor::edge(images, "size", "longest_edge")?.unwrap_or(4 * IDEFICS3_TILE);
    let splits = images.optional("do_image_splitting")?.unwrap_or(true);
    Ok(vec![("preproc_image_size", longest.into()), ("image_splitting", splits.into())])
}
