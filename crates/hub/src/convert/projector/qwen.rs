//! The vision towers of Qwen2-VL, Qwen2.5-VL (which Omni has too) and Qwen3-VL (and Qwen3.5).

use super::{Family, processor};
use crate::convert::config::{Keys, MAX_WIDTH};
use crate::convert::encoder::{Plan, Stack, check_activation, count};
use crate::convert::json::Object;
use crate::convert::output::{Edit, Planned};
use crate::convert::{Result, families};

const SHARED_DEFAULTS: &str = r#"{"depth": 32, "num_heads": 16, "patch_size": 14, "spatial_merge_size": 2,
    "temporal_patch_size": 2}"#;
const QWEN2_DEFAULTS: &str = r#"{"embed_dim": 1280, "mlp_ratio": 4}"#;
const QWEN25_DEFAULTS: &str = r#"{"hidden_size": 3584, "intermediate_size": 3420, "window_size": 112,
    "fullatt_block_indexes": [7, 15, 23, 31]}"#;
const QWEN3_DEFAULTS: &str = r#"{"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "patch_size": 16,
    "num_position_embeddings": 2304, "deepstack_visual_indexes": [8, 16, 24]}"#;

/// Fixed in transformers' code.
const EPSILON: f32 = 1e-6;
/// The frames of a video that make one patch. An image counts as that many.
const FRAMES: usize = 2;
/// What llama.cpp's converter records for the towers that take any size.
const NOMINAL_SIZE: usize = 560;
const MAX_PATCH: u32 = 1 << 10;

pub struct QwenVision {
    family: Family,
    stack: Stack,
    patch: usize,
    /// The width of the patches of one token, side by side.
    merged_width: usize,
    /// The rows of Qwen3-VL's position table.
    positions: usize,
    /// The layers after which Qwen3-VL takes side inputs for the text model.
    deepstack: Vec<usize>,
}

impl QwenVision {
    /// The keys go under `clip.vision`.
    pub fn read(family: Family, file: &Object, images: &Object, outputs: usize) -> Result<(Self, Keys)> {
        let (defaults, width, activations) = match family {
            Family::Qwen2 => (QWEN2_DEFAULTS, "embed_dim", &["quick_gelu"][..]),
            Family::Qwen3 => (QWEN3_DEFAULTS, "hidden_size", &["gelu_pytorch_tanh", "gelu_new"][..]),
            _ => (QWEN25_DEFAULTS, "hidden_size", &["silu", "swish"][..]),
        };
        let mut fields = file.section("vision_config", &[SHARED_DEFAULTS, defaults])?;
        check_activation(&fields, "hidden_act", activations)?;
        if fields.get::<usize>("temporal_patch_size")? != FRAMES {
            return Err(fields.unsupported(format!("a model whose \"temporal_patch_size\" is not {FRAMES}")));
        }
        if family == Family::Qwen2 {
            let inner = (fields.number(width)? * fields.number("mlp_ratio")?).floor();
            fields.fields.insert("intermediate_size".into(), inner.into());
        }
        let stack = Stack::read(&fields, ["depth", width, "intermediate_size", "num_heads"], EPSILON)?;
        let (patch, merge) = (fields.size("patch_size", MAX_PATCH)?, fields.size("spatial_merge_size", MAX_PATCH)?);
        let merged_width = stack.width * merge.pow(2);
        let mut tower = Self { family, stack, patch, merged_width, positions: 0, deepstack: Vec::new() };

        let mut keys = [stack.keys(), pixel_keys(images)?].concat();
        keys.extend([count("patch_size", patch), count("spatial_merge_size", merge)]);
        match family {
            // llama.cpp's converter puts the text model's width in this key, so readers go by the tensors.
            Family::Qwen2 => keys.extend([count("image_size", NOMINAL_SIZE), count("feed_forward_length", outputs)]),
            Family::Qwen3 => {
                tower.positions = fields.size("num_position_embeddings", MAX_WIDTH)?;
                // Qwen3.5 has this tower without them.
                if families::find(file)?.name.starts_with("qwen3vl") {
                    tower.deepstack = fields.get("deepstack_visual_indexes")?;
                }
                if !tower.deepstack.iter().chain([&stack.layers]).is_sorted_by(|a, b| a < b) {
                    return Err(fields.damaged("\"deepstack_visual_indexes\" are not layers in rising order".into()));
                }
                keys.push(count("image_size", tower.positions.isqrt() * patch));
                keys.push(("is_deepstack_layers", marks(&tower.deepstack, stack.layers).into()));
            }
            _ => keys.extend(window_keys(&fields, stack.layers)?),
        }
        Ok((tower, keys))
    }

    pub fn plan(&self, plan: &mut Plan, outputs: usize) -> Result<()> {
        let (width, merged) = (self.stack.width, self.merged_width);
        self.patches(plan)?;
        plan.layers("visual.blocks", "v.blk", self.stack.layers, |plan| self.layer(plan))?;
        let [norm, first, second] = match self.family {
            Family::Qwen3 => ["visual.merger.norm", "visual.merger.linear_fc1", "visual.merger.linear_fc2"],
            _ => ["visual.merger.ln_q", "visual.merger.mlp.0", "visual.merger.mlp.2"],
        };
        self.norm(plan, norm, "v.post_ln")?;
        plan.biased(first, "mm.0", &[merged, merged])?;
        plan.biased(second, "mm.2", &[merged, outputs])?;
        if self.family == Family::Qwen3 {
            plan.bias("visual.patch_embed.proj", "v.patch_embd", width)?;
            plan.table("visual.pos_embed", "v.position_embd", &[width, self.positions])?;
        }
        for (index, layer) in self.deepstack.iter().enumerate() {
            let (from, to) = (format!("visual.deepstack_merger_list.{index}"), format!("v.deepstack.{layer}"));
            plan.biased(&format!("{from}.norm"), &format!("{to}.norm"), &[merged])?;
            plan.biased(&format!("{from}.linear_fc1"), &format!("{to}.fc1"), &[merged, merged])?;
            plan.biased(&format!("{from}.linear_fc2"), &format!("{to}.fc2"), &[merged, outputs])?;
        }
        Ok(())
    }

    /// GGUF has no fifth dimension, so the convolution becomes one for each frame.
    fn patches(&self, plan: &mut Plan) -> Result<()> {
        let (patch, width) = (self.patch, self.stack.width);
        let values = plan.weights.values("visual.patch_embed.proj.weight", &[patch, patch, FRAMES, 3, width])?;
        for (frame, name) in ["v.patch_embd.weight", "v.patch_embd.weight.1"].into_iter().enumerate() {
            let planes: Vec<_> = values.chunks(patch * patch).skip(frame).step_by(FRAMES).collect();
            plan.tensors.push(Planned::computed(name, &[patch, patch, 3, width], &planes.concat()));
        }
        Ok(())
    }

    fn layer(&self, plan: &mut Plan) -> Result<()> {
        let Stack { width, feed_forward, .. } = self.stack;
        self.norm(plan, "norm1", "ln1")?;
        match self.family {
            Family::Qwen3 => plan.biased("attn.qkv", "attn_qkv", &[width, 3 * width])?,
            Family::Omni => {
                for part in ["q", "k", "v"] {
                    plan.biased(&format!("attn.{part}"), &format!("attn_{part}"), &[width, width])?;
                }
            }
            _ => split_qkv(plan, width)?,
        }
        plan.biased("attn.proj", "attn_out", &[width, width])?;
        self.norm(plan, "norm2", "ln2")?;
        let (up, down) = match self.family {
            Family::Qwen2 => ("mlp.fc1", "mlp.fc2"),
            Family::Qwen3 => ("mlp.linear_fc1", "mlp.linear_fc2"),
            _ => {
                plan.biased("mlp.gate_proj", "ffn_gate", &[width, feed_forward])?;
                ("mlp.up_proj", "mlp.down_proj")
            }
        };
        plan.biased(up, "ffn_up", &[width, feed_forward])?;
        plan.biased(down, "ffn_down", &[feed_forward, width])
    }

    /// Qwen2.5's are RMS norms, which have no bias.
    fn norm(&self, plan: &mut Plan, from: &str, to: &str) -> Result<()> {
        match self.family {
            Family::Qwen25 | Family::Omni => plan.weight(from, to, &[self.stack.width]).map(drop),
            _ => plan.biased(from, to, &[self.stack.width]),
        }
    }
}

fn split_qkv(plan: &mut Plan, width: usize) -> Result<()> {
    let (from, to) = plan.names("attn.qkv", "attn");
    let matrix = plan.weights.get(&format!("{from}.weight"), &[width, 3 * width])?;
    let biases = plan.weights.values(&format!("{from}.bias"), &[3 * width])?;
    for (index, part) in ["q", "k", "v"].into_iter().enumerate() {
        let rows = index * width..(index + 1) * width;
        plan.tensors.push(Planned::computed(&format!("{to}_{part}.bias"), &[width], &biases[rows.clone()]));
        plan.tensors.push(Planned::new(&format!("{to}_{part}.weight"), matrix.slice_rows(rows), Edit::None));
    }
    Ok(())
}

/// The limits of an image's area have had three spellings.
fn pixel_keys(images: &Object) -> Result<Keys> {
    let limit = |key, older, newer, usual: u32| {
        let inside = processor::edge(images, "size", newer)?.or(processor::edge(images, "size", older)?);
        Ok((key, images.count(older, u32::MAX)?.or(inside).unwrap_or(usual).into()))
    };
    Ok(vec![
        limit("image_min_pixels", "min_pixels", "shortest_edge", 56 * 56)?,
        limit("image_max_pixels", "max_pixels", "longest_edge", 28 * 28 * 1280)?,
    ])
}

fn window_keys(fields: &Object, layers: usize) -> Result<Keys> {
    let full = marks(&fields.get::<Vec<usize>>("fullatt_block_indexes")?, layers);
    let mut keys =
        vec![count("image_size", NOMINAL_SIZE), count("window_size", fields.size("window_size", MAX_WIDTH)?)];
    // llama.cpp knows only a period.
    let is_period = |period: &usize| (1..).zip(&full).all(|(number, &is_full)| is_full == (number % period == 0));
    keys.extend((1..=layers).find(is_period).map(|period| count("n_wa_pattern", period)));
    keys.push(("full_attention_layers", full.into()));
    Ok(keys)
}

/// For each layer, whether it is listed.
fn marks(listed: &[usize], layers: usize) -> Vec<bool> {
    (0..layers).map(|layer| listed.contains(&layer)).collect()
}
