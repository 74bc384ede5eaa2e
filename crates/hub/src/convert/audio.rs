//! Whisper's encoder of sound, which Qwen2.5-Omni has too.

use chaski_gguf::BlockType;

use super::Result;
use super::config::Keys;
use super::encoder::{Plan, Stack, check_activation, count};
use super::json::Object;
use super::output::{Edit, Planned};

/// PyTorch's default, which these models have no field for.
pub const EPSILON: f32 = 1e-5;
const KERNEL: usize = 3;
const MAX_BINS: u32 = 1 << 10;
pub const MAX_POSITIONS: u32 = 1 << 14;

pub struct Audio {
    pub stack: Stack,
    pub positions: usize,
    mel_bins: usize,
}

impl Audio {
    pub fn read(fields: &Object) -> Result<Self> {
        check_activation(fields, "activation_function", &["gelu"])?;
        let names = ["encoder_layers", "d_model", "encoder_ffn_dim", "encoder_attention_heads"];
        Ok(Self {
            stack: Stack::read(fields, names, EPSILON)?,
            positions: fields.size("max_source_positions", MAX_POSITIONS)?,
            mel_bins: fields.size("num_mel_bins", MAX_BINS)?,
        })
    }

    /// These go under `clip.audio`.
    pub fn keys(&self) -> Keys {
        [self.stack.keys(), vec![count("num_mel_bins", self.mel_bins)]].concat()
    }

    /// The convolutions and the layers of the module `root`.
    pub fn plan(&self, plan: &mut Plan, root: &str, convolution_type: BlockType) -> Result<()> {
        let Stack { layers, width, feed_forward, .. } = self.stack;
        for (number, inputs) in [(1, self.mel_bins), (2, width)] {
            let (from, to) = (format!("{root}.conv{number}"), format!("a.conv1d.{number}"));
            plan.weight(&from, &to, &[KERNEL, inputs, width])?.store_as(convolution_type);
            let column = plan.weights.reshaped(&format!("{from}.bias"), &[width], vec![1, width])?;
            plan.tensors.push_mut(Planned::new(&format!("{to}.bias"), column, Edit::None)).store_as(BlockType::F32);
        }
        plan.layers(&format!("{root}.layers"), "a.blk", layers, |plan| {
            attention(plan, "self_attn", ["ln1", "attn_q", "attn_k", "attn_v", "attn_out"], width)?;
            feed_forward_of(plan, "ln2", width, feed_forward)
        })
    }
}

/// One attention module with its norm. Keys have no bias.
pub fn attention(plan: &mut Plan, from: &str, [norm, q, k, v, out]: [&str; 5], width: usize) -> Result<()> {
    plan.biased(&format!("{from}_layer_norm"), norm, &[width])?;
    plan.biased(&format!("{from}.q_proj"), q, &[width, width])?;
    plan.weight(&format!("{from}.k_proj"), k, &[width, width])?;
    plan.biased(&format!("{from}.v_proj"), v, &[width, width])?;
    plan.biased(&format!("{from}.out_proj"), out, &[width, width])
}

pub fn feed_forward_of(plan: &mut Plan, norm: &str, width: usize, inner: usize) -> Result<()> {
    plan.biased("final_layer_norm", norm, &[width])?;
    plan.biased("fc1", "ffn_up", &[width, inner])?;
    plan.biased("fc2", "ffn_down", &[inner, width])
}
