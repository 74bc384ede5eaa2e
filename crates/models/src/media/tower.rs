//! What encoders share in GGUF: layers with a norm before attention and before the MLP, under `v.` or `a.`.

use std::sync::Arc;

use chaski_gguf::Metadata;
use chaski_graph::{Activation, Attention, Builder, Linear, Norm, NormKind, Reach, Rope, Unary, Value};
use chaski_media::Modality;

use crate::Result;
use crate::reader::Weights;
use crate::settings::Settings;

/// A vision encoder's table of learned positions.
pub const IMAGE_POSITIONS: &str = "v.position_embd.weight";

pub struct Tower<'w, 'a> {
    pub settings: Settings<'a>,
    pub weights: &'w Weights<'a>,
    pub layer_count: usize,
    pub width: usize,
    /// Over the whole of a pass.
    pub attention: Attention,
    prefix: &'static str,
    epsilon: f32,
}

/// Where the layers of families differ.
pub struct Style {
    pub norm: NormKind,
    pub mlp: Mlp,
    pub rope: Option<Arc<Rope>>,
}

pub enum Mlp {
    Plain(Unary),
    Gated(Activation),
}

impl Style {
    /// With layer norms, and without RoPE.
    pub const fn plain(function: Unary) -> Self {
        Self { norm: NormKind::Layer, mlp: Mlp::Plain(function), rope: None }
    }
}

impl<'w, 'a> Tower<'w, 'a> {
    pub fn new(metadata: &'a Metadata, weights: &'w Weights<'a>, modality: Modality) -> Result<Self> {
        let (settings, prefix) = match modality {
            Modality::Image => (Settings::new(metadata, "clip.vision"), "v"),
            Modality::Audio => (Settings::new(metadata, "clip.audio"), "a"),
        };
        let (width, heads) = (settings.size("embedding_length", None)?, settings.size("attention.head_count", None)?);
        settings.require("attention.head_count", width.is_multiple_of(heads), "a divisor of the width")?;
        // Tables are sized by the width, so a tensor has to vouch for that number first.
        weights.vector(&format!("{prefix}.blk.0.ln1.weight"), width)?;
        Ok(Self {
            layer_count: settings.size("block_count", None)?,
            width,
            attention: Attention {
                reach: Reach::Sequence,
                ..Attention::causal(heads, heads, width / heads, width / heads)
            },
            prefix,
            epsilon: settings.positive("attention.layer_norm_epsilon", None)?,
            settings,
            weights,
        })
    }

    /// Every layer, each attending to the whole pass.
    pub fn layers(&self, g: &Builder, x: Value, style: &Style) -> Result<Value> {
        (0..self.layer_count).try_fold(x, |x, index| self.layer(g, x, style, index, Reach::Sequence))
    }

    pub fn layer(&self, g: &Builder, x: Value, style: &Style, index: usize, reach: Reach) -> Result<Value> {
        let (name, width) = (|part: &str| format!("{}.blk.{index}.{part}", self.prefix), self.width);
        let h = g.norm(x, style.norm, self.norm(&name("ln1"), width)?);
        let [q, k, v] = self.weights.qkv(&name("attn"), width, [width; 3])?.map(|weights| g.linear(h, weights));
        let [q, k] = [q, k].map(|heads| style.rope.as_ref().map_or(heads, |rope| g.rope(heads, rope)));
        let a = g.attention(q, k, v, Attention { reach, ..self.attention });
        let x = g.add(x, g.linear(a, self.weights.linear(&name("attn_out"), width, width)?));

        // Older converters swapped these two, and none records the width between them reliably.
        let rows = |part| self.weights.rows(&name(&format!("{part}.weight")));
        let [up, down] = if rows("ffn_down")? == width { ["ffn_up", "ffn_down"] } else { ["ffn_down", "ffn_up"] };
        let hidden_width = rows(up)?.max(1);
        let h = g.norm(x, style.norm, self.norm(&name("ln2"), width)?);
        let widen = |part| Ok(g.linear(h, self.weights.linear(&name(part), width, hidden_width)?)) as Result<_>;
        let h = match style.mlp {
            Mlp::Plain(function) => g.unary(widen(up)?, function),
            Mlp::Gated(activation) => g.glu(widen("ffn_gate")?, widen(up)?, activation),
        };
        Ok(g.add(x, g.linear(h, self.weights.linear(&name(down), hidden_width, width)?)))
    }

    /// The norm after the last layer.
    pub fn final_norm(&self) -> Result<Norm> {
        self.norm(&format!("{}.post_ln", self.prefix), self.width)
    }

    pub fn norm(&self, name: &str, len: usize) -> Result<Norm> {
        let (weight, bias) = (format!("{name}.weight"), format!("{name}.bias"));
        let (weight, bias) = (self.weights.vector(&weight, len)?, self.weights.optional_vector(&bias, len)?);
        Ok(Norm { weight, bias, epsilon: self.epsilon })
    }

    /// A projection to as many outputs as the file has it for.
    pub fn projection(&self, name: &str, inputs: usize) -> Result<Linear> {
        self.weights.linear(name, inputs, self.weights.rows(&format!("{name}.weight"))?.max(1))
    }
}
