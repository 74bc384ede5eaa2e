//! What transformers share in GGUF: their sizes, and the names and shapes of their weights.

use chaski_graph::{Attention, Builder, Linear, Lookup, Norm, Reach, Value};

use crate::adapter::Adapter;
use crate::reader::{Settings, Weights};
use crate::{Error, Result};

pub const EMBEDDINGS: &str = "token_embd.weight";

/// The families of architectures.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Attends both ways, and has layer norms.
    Encoder,
    /// Attends to the past, and has RMS norms.
    Decoder,
    /// Attends to the past and to an encoder of its own, and has layer norms.
    Transcriber,
}

pub struct Transformer<'a> {
    pub family: Family,
    pub settings: Settings<'a>,
    pub weights: Weights<'a>,
    pub layer_count: usize,
    pub width: usize,
    pub vocab_size: usize,
    pub context_len: usize,
    /// The attention of a layer without a window.
    pub attention: Attention,
    adapters: &'a [Adapter<'a>],
    hidden_width: usize,
    epsilon: f32,
}

impl<'a> Transformer<'a> {
    pub fn new(family: Family, settings: Settings<'a>, weights: Weights<'a>, adapters: &'a [Adapter]) -> Result<Self> {
        if settings.optional("expert_count")?.is_some_and(|count: u32| count > 0) {
            return Err(Error::Unsupported("a mixture of experts".to_owned()));
        }
        let (causal, epsilon_key, other_way) = match family {
            Family::Encoder => (false, "attention.layer_norm_epsilon", "an encoder that attends only to the past"),
            Family::Decoder => (true, "attention.layer_norm_rms_epsilon", "a decoder that attends both ways"),
            Family::Transcriber => (true, "attention.layer_norm_epsilon", "a decoder that attends both ways"),
        };
        if settings.optional("attention.causal")? == Some(!causal) {
            return Err(Error::Unsupported(other_way.to_owned()));
        }
        let width = settings.size("embedding_length", None)?;
        let heads = settings.size("attention.head_count", None)?;
        let kv_heads = settings.size("attention.head_count_kv", Some(heads))?;
        settings.require("attention.head_count_kv", heads.is_multiple_of(kv_heads), "a divisor of the head count")?;
        let key_len = settings.size("attention.key_length", Some(width / heads))?;
        let value_len = settings.size("attention.value_length", Some(width / heads))?;
        let reach = if causal { Reach::Past } else { Reach::Sequence };
        let mut attention = Attention { reach, ..Attention::causal(heads, kv_heads, key_len, value_len) };
        attention.scale = settings.enabled("attention.scale")?.unwrap_or(attention.scale);
        let model = Self {
            family,
            layer_count: settings.size("block_count", None)?,
            width,
            vocab_size: weights.rows(EMBEDDINGS)?.max(1),
            context_len: settings.size("context_length", None)?,
            attention,
            hidden_width: settings.size("feed_forward_length", None)?,
            epsilon: settings.positive(epsilon_key, None)?,
            settings,
            weights,
            adapters,
        };
        // RoPE's table is sized by the head length, so a tensor has to vouch for that number first.
        model.layer(0).qkv()?;
        Ok(model)
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer<'_, 'a>> {
        (0..self.layer_count).map(|index| self.layer(index))
    }

    pub fn embed(&self, g: &Builder) -> Result<Value> {
        let table = self.weights.matrix(EMBEDDINGS, self.vocab_size, self.width)?;
        self.adapters.iter().try_fold(g.embed(table.clone()), |x, adapter| adapter.adapt_embeddings(g, &table, x))
    }

    /// The rows of a table of any length.
    pub fn look_up(&self, g: &Builder, by: Lookup, name: &str) -> Result<Value> {
        Ok(g.embed_by(by, self.weights.matrix(name, self.weights.rows(name)?.max(1), self.width)?))
    }

    /// The `index`th embedding in each row of media. Other rows are those of `tokens`, or zeros.
    pub fn media(&self, g: &Builder, index: usize, tokens: Option<Value>) -> Value {
        g.scatter(g.input(index * self.width..(index + 1) * self.width), tokens)
    }

    /// A norm over the model's width.
    pub fn norm(&self, name: &str) -> Result<Norm> {
        self.norm_of_len(name, self.width)
    }

    fn layer(&self, index: usize) -> Layer<'_, 'a> {
        Layer { model: self, index }
    }

    fn norm_of_len(&self, name: &str, len: usize) -> Result<Norm> {
        let vector = |part: &str| self.weights.vector(&format!("{name}.{part}"), len);
        let bias = (self.family != Family::Decoder).then(|| vector("bias")).transpose()?;
        Ok(Norm { weight: vector("weight")?, bias, epsilon: self.epsilon })
    }
}

/// The weights of one layer.
pub struct Layer<'d, 'a> {
    model: &'d Transformer<'a>,
    index: usize,
}

impl Layer<'_, '_> {
    /// A norm over the model's width.
    pub fn norm(&self, name: &str) -> Result<Norm> {
        self.model.norm(&self.full(name))
    }

    /// A norm over each query or key head.
    pub fn head_norm(&self, name: &str) -> Result<Norm> {
        self.model.norm_of_len(&self.full(name), self.model.attention.key_len)
    }

    /// The projections to queries, keys and values.
    pub fn qkv(&self) -> Result<[Linear; 3]> {
        self.named_qkv("attn")
    }

    pub fn named_qkv(&self, attention: &str) -> Result<[Linear; 3]> {
        let Attention { heads, kv_heads, key_len, value_len, .. } = self.model.attention;
        let widths =
            [heads.saturating_mul(key_len), kv_heads.saturating_mul(key_len), kv_heads.saturating_mul(value_len)];
        self.model.weights.qkv(&self.full(attention), self.model.width, widths)
    }

    pub fn output(&self) -> Result<Linear> {
        self.named_output("attn")
    }

    pub fn named_output(&self, attention: &str) -> Result<Linear> {
        let Attention { heads, value_len, .. } = self.model.attention;
        self.linear(&format!("{attention}_output"), heads.saturating_mul(value_len), self.model.width)
    }

    pub fn gate(&self) -> Result<Linear> {
        self.linear("ffn_gate", self.model.width, self.model.hidden_width)
    }

    pub fn up(&self) -> Result<Linear> {
        self.linear("ffn_up", self.model.width, self.model.hidden_width)
    }

    pub fn down(&self) -> Result<Linear> {
        self.linear("ffn_down", self.model.hidden_width, self.model.width)
    }

    /// The layer's sliding window. The file lists the layers that have one, or gives a period whose last layer has
    /// none; `default_period` stands in where it does neither.
    pub fn window(&self, default_period: Option<usize>) -> Result<Option<usize>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        let settings = &self.model.settings;
        let slides = match settings.optional::<Vec<bool>>(PATTERN) {
            Ok(Some(layers)) => {
                settings.require(PATTERN, layers.len() == self.model.layer_count, "one flag for each layer")?;
                layers[self.index]
            }
            _ => settings.optional(PATTERN)?.or(default_period).is_some_and(|n| !(self.index + 1).is_multiple_of(n)),
        };
        Ok(settings.optional("attention.sliding_window")?.filter(|&window| slides && window > 0))
    }

    /// After the last attention, rows no longer affect each other, so those that ask for no output are dropped.
    pub fn keep_needed_rows<const N: usize>(&self, g: &Builder, values: [Value; N]) -> [Value; N] {
        if self.index + 1 == self.model.layer_count { values.map(|x| g.gather_outputs(x)) } else { values }
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        self.model.weights.linear(&self.full(name), inputs, outputs)
    }

    fn full(&self, name: &str) -> String {
        format!("blk.{}.{name}", self.index)
    }
}
