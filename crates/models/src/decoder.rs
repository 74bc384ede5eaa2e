//! What decoder-only transformers share in GGUF: their sizes, and the names and shapes of their weights.

use chaski_graph::{Attention, Builder, Linear, Norm, Unary, Value};

use crate::reader::{Settings, Weights};
use crate::{Error, Result};

const EMBEDDINGS: &str = "token_embd.weight";

pub struct Decoder<'a> {
    pub settings: Settings<'a>,
    pub weights: Weights<'a>,
    pub layer_count: usize,
    pub width: usize,
    pub vocab_size: usize,
    pub context_len: usize,
    /// The attention of a layer without a window.
    pub attention: Attention,
    hidden_width: usize,
    epsilon: f32,
}

impl<'a> Decoder<'a> {
    pub fn new(settings: Settings<'a>, weights: Weights<'a>) -> Result<Self> {
        if settings.optional("expert_count")?.is_some_and(|count: u32| count > 0) {
            return Err(Error::Unsupported("a mixture of experts".to_owned()));
        }
        if settings.optional("attention.causal")? == Some(false) {
            return Err(Error::Unsupported("a model that attends both ways".to_owned()));
        }
        let width = settings.size("embedding_length", None)?;
        let heads = settings.size("attention.head_count", None)?;
        let kv_heads = settings.size("attention.head_count_kv", Some(heads))?;
        settings.require("attention.head_count_kv", heads.is_multiple_of(kv_heads), "a divisor of the head count")?;
        let key_len = settings.size("attention.key_length", Some(width / heads))?;
        let value_len = settings.size("attention.value_length", Some(width / heads))?;
        let mut attention = Attention::causal(heads, kv_heads, key_len, value_len);
        attention.scale = settings.enabled("attention.scale")?.unwrap_or(attention.scale);
        let decoder = Self {
            layer_count: settings.size("block_count", None)?,
            width,
            vocab_size: weights.rows(EMBEDDINGS)?.max(1),
            context_len: settings.size("context_length", None)?,
            attention,
            hidden_width: settings.size("feed_forward_length", None)?,
            epsilon: settings.positive("attention.layer_norm_rms_epsilon", None)?,
            settings,
            weights,
        };
        // RoPE's table is sized by the head length, so a tensor has to vouch for that number first.
        decoder.layer(0).qkv()?;
        Ok(decoder)
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer<'_, 'a>> {
        (0..self.layer_count).map(|index| self.layer(index))
    }

    pub fn embed(&self, g: &Builder) -> Result<Value> {
        Ok(g.embed(self.weights.matrix(EMBEDDINGS, self.vocab_size, self.width)?))
    }

    /// The final norm and the output projection, which is the embedding table if the file has no other.
    pub fn logits(&self, g: &Builder, x: Value) -> Result<Value> {
        let head = if self.weights.has("output.weight") { "output.weight" } else { EMBEDDINGS };
        let weight = self.weights.matrix(head, self.vocab_size, self.width)?;
        let bias = self.weights.optional_vector("output.bias", self.vocab_size)?;
        let logits = g.linear(g.rms_norm(x, self.norm("output_norm", self.width)?), Linear { weight, bias });
        Ok(self.settings.enabled("final_logit_softcapping")?.map_or(logits, |cap| g.unary(logits, Unary::SoftCap(cap))))
    }

    fn layer(&self, index: usize) -> Layer<'_, 'a> {
        Layer { decoder: self, index }
    }

    fn norm(&self, name: &str, len: usize) -> Result<Norm> {
        Ok(Norm { weight: self.weights.vector(&format!("{name}.weight"), len)?, epsilon: self.epsilon })
    }
}

/// The weights of one layer.
pub struct Layer<'d, 'a> {
    decoder: &'d Decoder<'a>,
    index: usize,
}

impl Layer<'_, '_> {
    /// A norm over the model's width.
    pub fn norm(&self, name: &str) -> Result<Norm> {
        self.decoder.norm(&self.full(name), self.decoder.width)
    }

    /// A norm over each query or key head.
    pub fn head_norm(&self, name: &str) -> Result<Norm> {
        self.decoder.norm(&self.full(name), self.decoder.attention.key_len)
    }

    /// The projections to queries, keys and values. Some files hold them as one matrix.
    pub fn qkv(&self) -> Result<[Linear; 3]> {
        let (width, Attention { heads, kv_heads, key_len, value_len, .. }) =
            (self.decoder.width, self.decoder.attention);
        let [q, k, v] =
            [heads.saturating_mul(key_len), kv_heads.saturating_mul(key_len), kv_heads.saturating_mul(value_len)];
        if !self.decoder.weights.has(&self.full("attn_qkv.weight")) {
            return Ok([
                self.linear("attn_q", width, q)?,
                self.linear("attn_k", width, k)?,
                self.linear("attn_v", width, v)?,
            ]);
        }
        let Linear { weight, bias } = self.linear("attn_qkv", width, q.saturating_add(k).saturating_add(v))?;
        Ok([0..q, q..q + k, q + k..q + k + v].map(|rows| Linear {
            bias: bias.as_ref().map(|bias| bias[rows.clone()].to_vec()),
            weight: weight.slice_rows(rows),
        }))
    }

    pub fn output(&self) -> Result<Linear> {
        let Attention { heads, value_len, .. } = self.decoder.attention;
        self.linear("attn_output", heads.saturating_mul(value_len), self.decoder.width)
    }

    pub fn gate(&self) -> Result<Linear> {
        self.linear("ffn_gate", self.decoder.width, self.decoder.hidden_width)
    }

    pub fn up(&self) -> Result<Linear> {
        self.linear("ffn_up", self.decoder.width, self.decoder.hidden_width)
    }

    pub fn down(&self) -> Result<Linear> {
        self.linear("ffn_down", self.decoder.hidden_width, self.decoder.width)
    }

    /// The layer's sliding window. The file lists the layers that have one, or gives a period whose last layer has
    /// none; `default_period` stands in where it does neither.
    pub fn window(&self, default_period: Option<usize>) -> Result<Option<usize>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        let settings = &self.decoder.settings;
        let slides = match settings.optional::<Vec<bool>>(PATTERN) {
            Ok(Some(layers)) => {
                settings.require(PATTERN, layers.len() == self.decoder.layer_count, "one flag for each layer")?;
                layers[self.index]
            }
            _ => settings.optional(PATTERN)?.or(default_period).is_some_and(|n| !(self.index + 1).is_multiple_of(n)),
        };
        Ok(settings.optional("attention.sliding_window")?.filter(|&window| slides && window > 0))
    }

    /// After the last attention, rows no longer affect each other, so those that ask for no output are dropped.
    pub fn keep_needed_rows(&self, g: &Builder, values: [Value; 2]) -> [Value; 2] {
        if self.index + 1 == self.decoder.layer_count { values.map(|x| g.gather_outputs(x)) } else { values }
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        let (name, weights) = (self.full(name), &self.decoder.weights);
        Ok(Linear {
            weight: weights.matrix(&format!("{name}.weight"), outputs, inputs)?,
            bias: weights.optional_vector(&format!("{name}.bias"), outputs)?,
        })
    }

    fn full(&self, name: &str) -> String {
        format!("blk.{}.{name}", self.index)
    }
}
