//! What transformers share in GGUF: their sizes, their embeddings and their norms.

use chaski_graph::{Attention, Builder, Lookup, Norm, Reach, Value};

use crate::adapter::Adapter;
use crate::layer::Layer;
use crate::reader::Weights;
use crate::settings::{ByLayer, Settings};
use crate::{Error, Result};

pub const EMBEDDINGS: &str = "token_embd.weight";
pub const KV_HEADS: &str = "attention.head_count_kv";
const HEADS: &str = "attention.head_count";

/// The families of architectures.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Attends both ways, and has layer norms.
    Encoder,
    /// Attends to the past, and has RMS norms.
    Decoder,
    /// Attends to the past and to an encoder of its own, and has layer norms.
    Transcriber,
    /// Attends both ways, and has RMS norms.
    RmsEncoder,
    /// Attends to the past and to such an encoder of the prompt, and has RMS norms.
    Translator,
}

impl Family {
    pub fn is_encoder(self) -> bool {
        matches!(self, Self::Encoder | Self::RmsEncoder)
    }

    fn has_layer_norms(self) -> bool {
        matches!(self, Self::Encoder | Self::Transcriber)
    }
}

pub struct Transformer<'a> {
    pub family: Family,
    pub settings: Settings<'a>,
    pub weights: Weights<'a>,
    /// Without those that only predict further tokens.
    pub layer_count: usize,
    pub width: usize,
    pub vocab_size: usize,
    /// The longest sequence that it was made for.
    pub context_len: usize,
    /// The longest that it is loaded for.
    pub loaded_context_len: usize,
    /// That of the first layer, without a window. Other layers may differ in their numbers of heads.
    pub attention: Attention,
    pub epsilon: f32,
    adapters: &'a [Adapter<'a>],
    heads: ByLayer,
    kv_heads: ByLayer,
}

impl<'a> Transformer<'a> {
    pub fn new(
        family: Family,
        settings: Settings<'a>,
        weights: Weights<'a>,
        adapters: &'a [Adapter],
        loaded_context_len: Option<usize>,
    ) -> Result<Self> {
        let causal = !family.is_encoder();
        let other_way =
            if causal { "a decoder that attends both ways" } else { "an encoder that attends only to the past" };
        let epsilon_key =
            if family.has_layer_norms() { "attention.layer_norm_epsilon" } else { "attention.layer_norm_rms_epsilon" };
        if settings.optional("attention.causal")? == Some(!causal) {
            return Err(Error::Unsupported(other_way.to_owned()));
        }
        let (layer_count, width) = (layer_count(&settings, &weights)?, settings.size("embedding_length", None)?);
        let [heads, kv_heads] = head_counts(&settings, layer_count)?;
        let key_len = settings.size("attention.key_length", Some(width / heads.of(0)))?;
        let value_len = settings.size("attention.value_length", Some(width / heads.of(0)))?;
        let reach = if causal { Reach::Past } else { Reach::Sequence };
        let mut attention = Attention { reach, ..Attention::causal(heads.of(0), kv_heads.of(0), key_len, value_len) };
        attention.scale = settings.enabled("attention.scale")?.unwrap_or(attention.scale);
        let context_len = settings.size("context_length", None)?;
        Ok(Self {
            family,
            layer_count,
            width,
            vocab_size: weights.rows(EMBEDDINGS)?.max(1),
            context_len,
            loaded_context_len: loaded_context_len.unwrap_or(context_len),
            attention,
            epsilon: settings.positive(epsilon_key, None)?,
            settings,
            weights,
            adapters,
            heads,
            kv_heads,
        })
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer<'_, 'a>> {
        (0..self.layer_count).map(|index| self.layer(index))
    }

    pub fn layer(&self, index: usize) -> Layer<'_, 'a> {
        let attention = Attention { heads: self.heads.of(index), kv_heads: self.kv_heads.of(index), ..self.attention };
        Layer { model: self, prefix: "", index, attention }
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

    pub fn norm_of_len(&self, name: &str, len: usize) -> Result<Norm> {
        let vector = |part: &str| self.weights.vector(&format!("{name}.{part}"), len);
        let bias = self.family.has_layer_norms().then(|| vector("bias")).transpose()?;
        Ok(Norm { weight: vector("weight")?, bias, epsilon: self.epsilon })
    }
}

/// The last of a file's layers may be heads that predict further tokens. Nothing runs those.
fn layer_count(settings: &Settings, weights: &Weights) -> Result<usize> {
    const PREDICTING: &str = "nextn_predict_layers";
    let (all, predicting) = (settings.size("block_count", None)?, settings.optional_size(PREDICTING)?.unwrap_or(0));
    settings.require(PREDICTING, predicting < all, "less than the block count")?;
    weights.ignore_layers(all - predicting..all);
    Ok(all - predicting)
}

/// The numbers of query heads, and of key heads.
fn head_counts(settings: &Settings, layer_count: usize) -> Result<[ByLayer; 2]> {
    let heads = settings.by_layer(HEADS, None, layer_count)?;
    let kv_heads = settings.by_layer(KV_HEADS, Some(&heads), layer_count)?;
    for index in 0..heads.listed().max(kv_heads.listed()) {
        let (heads, kv_heads) = (settings.check_size(HEADS, heads.of(index))?, kv_heads.of(index));
        settings.require(KV_HEADS, kv_heads == 0 || heads.is_multiple_of(kv_heads), "a divisor of the head count")?;
    }
    Ok([heads, kv_heads])
}
