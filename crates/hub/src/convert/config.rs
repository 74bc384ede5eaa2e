//! Turns `config.json` into GGUF's metadata, reading it as transformers does.

use std::path::Path;

use chaski_gguf::{Metadata, Value};
use serde_json::Value as Json;

use super::architecture::{Architecture, Bias, SHARED_DEFAULTS, Size};
use super::json::Object;
use super::rope::Rope;
use super::{Error, Result, families, layers, packed};

pub const FILE: &str = "config.json";

// Far beyond any real model. They keep a wrong number from sizing an allocation or overflowing a product.
pub const MAX_LAYERS: u32 = 1 << 12;
pub const MAX_HEADS: u32 = 1 << 14;
pub const MAX_HEAD_LEN: u32 = 1 << 14;
pub const MAX_WIDTH: u32 = 1 << 24;

/// Metadata whose keys go under the architecture's name.
pub type Keys = Vec<(&'static str, Value)>;

pub fn record(prefix: &str, keys: Keys, metadata: &mut Metadata) {
    keys.into_iter().for_each(|(key, value)| metadata.set(format!("{prefix}.{key}"), value));
}

/// A decoder's configuration, known to be one that GGUF can hold.
pub struct Config {
    pub architecture: &'static Architecture,
    /// With transformers' defaults filled in.
    pub fields: Object,
    pub layers: u32,
    pub vocabulary: u32,
    /// Of two with one name, the later counts.
    pub keys: Keys,
    pub rope: Rope,
    /// For each layer, whether it has a window or a state instead of attending to the whole past.
    pub is_local: Vec<bool>,
    /// Tensors that follow from the configuration, by their names.
    pub vectors: Vec<(&'static str, Vec<f32>)>,
    sizes: Sizes,
}

struct Sizes {
    hidden: u32,
    feed_forward: u32,
    heads: u32,
    kv_heads: u32,
    head_len: u32,
}

impl Config {
    pub fn new(file: Object) -> Result<Self> {
        let architecture = families::find(&file)?;
        let mut fields = text_fields(file, &[SHARED_DEFAULTS, architecture.defaults])?;
        for &(own, usual) in architecture.aliases {
            if let Some(value) = fields.optional(own)? {
                fields.fields.insert(usual.to_owned(), value);
            }
        }
        check_representable(&fields, architecture)?;

        let count = |key, limit| fields.required(key, fields.count(key, limit)?);
        let (hidden, heads) = (count("hidden_size", MAX_WIDTH)?, count("num_attention_heads", MAX_HEADS)?);
        let kv_heads = fields.count("num_key_value_heads", MAX_HEADS)?.unwrap_or(heads);
        if !heads.is_multiple_of(kv_heads) {
            return Err(fields.damaged(format!("{heads} attention heads cannot share {kv_heads} key-value heads")));
        }
        let head_len = fields.count("head_dim", MAX_HEAD_LEN)?.unwrap_or(hidden / heads);
        if !(2..=MAX_HEAD_LEN).contains(&head_len) || !head_len.is_multiple_of(2) {
            return Err(fields.damaged(format!("heads of length {head_len} do not suit RoPE")));
        }
        let layers = count("num_hidden_layers", MAX_LAYERS)?;
        let vocabulary = count("vocab_size", MAX_WIDTH)?;
        let feed_forward = count("intermediate_size", MAX_WIDTH)?;
        let context = count("max_position_embeddings", u32::MAX)?;

        let mut keys: Keys = vec![
            ("block_count", layers.into()),
            ("context_length", context.into()),
            ("embedding_length", hidden.into()),
            ("feed_forward_length", feed_forward.into()),
            ("vocab_size", vocabulary.into()),
            ("attention.head_count", heads.into()),
            ("attention.head_count_kv", kv_heads.into()),
            ("attention.key_length", head_len.into()),
            ("attention.value_length", head_len.into()),
            ("attention.layer_norm_rms_epsilon", (fields.number("rms_norm_eps")? as f32).into()),
        ];
        let rope = Rope::read(&fields, architecture, head_len, context)?;
        keys.extend(rope.keys.clone());
        let (sizes, is_local) =
            (Sizes { hidden, feed_forward, heads, kv_heads, head_len }, vec![false; layers as usize]);
        let mut config =
            Self { architecture, fields, layers, vocabulary, keys, rope, is_local, vectors: Vec::new(), sizes };
        layers::record_windows(&mut config)?;
        (architecture.settings)(&mut config)?;
        config.keys.extend(config.rope.correction_key());
        Ok(config)
    }

    /// Adds a key for a number that was read with a limit.
    pub fn count(&mut self, key: &'static str, count: usize) {
        self.keys.push((key, (count as u32).into()));
    }

    /// The same for a number that each layer has. It is a list only if they differ.
    pub fn count_by_layer(&mut self, key: &'static str, count: impl Fn(&Self, usize) -> Result<usize>) -> Result<()> {
        let counts: Vec<_> = (0..self.layers as usize).map(|layer| count(self, layer)).collect::<Result<_>>()?;
        if counts.iter().all(|&count| count == counts[0]) {
            self.count(key, counts[0]);
        } else {
            self.keys.push((key, Vec::from_iter(counts.iter().map(|&count| count as i32)).into()));
        }
        Ok(())
    }

    pub fn heads(&self) -> usize {
        self.sizes.heads as usize
    }

    pub fn size(&self, size: Size) -> usize {
        let Sizes { hidden, feed_forward, heads, kv_heads, head_len } = self.sizes;
        let len = match size {
            Size::Hidden => hidden,
            Size::FeedForward => feed_forward,
            Size::Head => head_len,
            Size::Queries => heads * head_len,
            Size::Keys => kv_heads * head_len,
        };
        len as usize
    }

    /// Whether the module of this GGUF name has a bias.
    pub fn has_bias(&self, module: &str) -> Result<bool> {
        match self.architecture.bias(module) {
            Bias::Always => Ok(true),
            Bias::If(key) => self.fields.flag(key),
            Bias::Never => Ok(false),
        }
    }
}

/// The file as it is, except that Omni is taken for its thinker, the part that reads and writes text.
pub fn read(folder: &Path) -> Result<Object> {
    let mut file = Object::read(folder, FILE)?;
    if !file.path.exists() {
        return Err(Error::new(folder, format!("has no {FILE}; give a Hugging Face model folder or a GGUF file")));
    }
    if let Some(thinker) = file.object("thinker_config")? {
        let is_class = |key: &str| ["architectures", "model_type"].contains(&key);
        file.fields.extend(thinker.fields.into_iter().filter(|(key, _)| !is_class(key)));
    }
    Ok(file)
}

/// The model's class in transformers, or else its `model_type`.
pub fn class(file: &Object) -> Result<String> {
    let class = file.optional::<Vec<String>>("architectures")?.and_then(|classes| classes.into_iter().next());
    class.map_or_else(|| file.get("model_type"), Ok)
}

/// The fields of the text model, which a multimodal model keeps in `text_config`, over their defaults.
pub fn text_fields(mut file: Object, defaults: &[&str]) -> Result<Object> {
    let mut text = file.section("text_config", &[])?;
    // Versions of transformers differ in which of the two they heed.
    if file.flag("tie_word_embeddings")? {
        text.fields.remove("tie_word_embeddings");
    }
    file.fields.extend(text.fields);
    Ok(file.over(defaults))
}

pub fn check_not_quantized(fields: &Object) -> Result<()> {
    let Some(quantization) = fields.object("quantization_config")? else { return Ok(()) };
    let method = quantization.optional("quant_method")?.unwrap_or_else(|| "quantization_config".to_owned());
    let advice = "use the model that they were made from, or a GGUF file of it";
    Err(Error::new(&fields.path, format!("the weights are already quantized ({method}); {advice}")))
}

fn check_representable(fields: &Object, architecture: &Architecture) -> Result<()> {
    if !packed::is_readable(fields, architecture.name)? {
        check_not_quantized(fields)?;
    }
    let (key, names) = architecture.activation;
    let activation = fields.optional::<String>(key)?;
    if let Some(name) = activation.filter(|name| !names.contains(&name.as_str())) {
        return Err(fields.unsupported(format!("a {} model with the activation {name:?}", architecture.name)));
    }
    for (key, implied) in fields.empty().over(&[architecture.implied]).fields {
        let differs = |given: &Json| *given != implied && (!given.is_number() || given.as_f64() != implied.as_f64());
        if let Some(given) = fields.optional(&key)?.filter(differs) {
            return Err(fields.unsupported(format!("a {} model with {key:?}: {given}", architecture.name)));
        }
    }
    // Gemma 4 may say "vision", which leaves text causal.
    let both_ways = fields.optional::<Json>("use_bidirectional_attention")?.unwrap_or_default();
    if both_ways == true || both_ways == "all" || fields.optional("is_causal")? == Some(false) {
        return Err(fields.unsupported("a model with bidirectional attention"));
    }
    Ok(())
}
