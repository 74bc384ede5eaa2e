//! Turns `config.json` into GGUF's metadata, reading it as transformers does.

use std::path::Path;

use chaski_gguf::{Metadata, Value};

use super::architecture::{ARCHITECTURES, Architecture, Bias, SHARED_DEFAULTS, Size, Windows};
use super::json::Object;
use super::projector::Family;
use super::{Error, Result, bert, rope, t5, whisper};

pub const FILE: &str = "config.json";

// Far beyond any real model. They keep a wrong number from sizing an allocation or overflowing a product.
pub const MAX_LAYERS: u32 = 1 << 12;
pub const MAX_HEADS: u32 = 1 << 14;
const MAX_HEAD_LEN: u32 = 1 << 14;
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
    pub keys: Keys,
    /// What each RoPE frequency is divided by, for Llama 3's scaling.
    pub rope_divisors: Option<Vec<f32>>,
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
        let architecture = find_architecture(&file)?;
        let fields = text_fields(file, &[SHARED_DEFAULTS, architecture.defaults])?;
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
            ("rope.dimension_count", head_len.into()),
        ];
        keys.extend(window_keys(&fields, architecture.windows, layers)?);
        if architecture.name == "gemma3" {
            keys.extend(gemma_keys(&fields)?);
        }
        if architecture.name == "qwen3vl" {
            let key = "deepstack_visual_indexes";
            let listed = fields.section("vision_config", &[])?.optional::<Vec<u32>>(key)?;
            keys.push(("n_deepstack_layers", listed.map_or(3, |layers| layers.len() as u32).into()));
        }
        let rope = rope::read(&fields, architecture, head_len, context)?;
        keys.extend(rope.keys);
        let sizes = Sizes { hidden, feed_forward, heads, kv_heads, head_len };
        Ok(Self { architecture, fields, layers, vocabulary, keys, rope_divisors: rope.divisors, sizes })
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
            Bias::Never | Bias::Refused(_) => Ok(false),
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

fn find_architecture(file: &Object) -> Result<&'static Architecture> {
    let name = match Family::of(file)? {
        // This class wraps any decoder.
        Some(Family::Idefics3) => file.section("text_config", &[r#"{"model_type": "llama"}"#])?.get("model_type")?,
        _ => class(file)?,
    };
    let answers = |known: &&Architecture| known.classes.iter().chain(known.model_types).any(|&alias| alias == name);
    ARCHITECTURES.iter().find(answers).ok_or_else(|| {
        let others =
            ["Idefics3ForConditionalGeneration", bert::CLASSES[0], "XLMRobertaModel", t5::CLASS, whisper::CLASS];
        let known = Vec::from_iter(ARCHITECTURES.iter().map(|known| known.classes[0]).chain(others)).join(", ");
        Error::new(&file.path, format!("the architecture {name:?} cannot be imported; choose a model of {known}"))
    })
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
    if let Some(quantization) = fields.object("quantization_config")? {
        let method = quantization.optional("quant_method")?.unwrap_or_else(|| "quantization_config".to_owned());
        let cause = format!("the weights are already quantized ({method}); use the model that they were made from");
        return Err(Error::new(&fields.path, cause));
    }
    Ok(())
}

fn check_representable(fields: &Object, architecture: &Architecture) -> Result<()> {
    check_not_quantized(fields)?;
    let (key, names) = architecture.activation;
    let activation = fields.optional::<String>(key)?;
    if let Some(name) = activation.filter(|name| !names.contains(&name.as_str())) {
        return Err(fields.unsupported(format!("a {} model with the activation {name:?}", architecture.name)));
    }
    if let Bias::Refused(key) = architecture.attention_bias
        && fields.flag(key)?
    {
        return Err(fields.unsupported(format!("a {} model with {key:?}", architecture.name)));
    }
    if fields.flag("use_bidirectional_attention")? || fields.optional("is_causal")? == Some(false) {
        return Err(fields.unsupported("a model with bidirectional attention"));
    }
    Ok(())
}

fn window_keys(fields: &Object, windows: Windows, layers: u32) -> Result<Keys> {
    if windows == Windows::None || windows == Windows::Upper && !fields.flag("use_sliding_window")? {
        return Ok(Keys::new());
    }
    let sliding: Vec<bool> = match (fields.optional::<Vec<String>>("layer_types")?, windows) {
        (Some(types), _) if types.len() != layers as usize => {
            return Err(fields.damaged(format!("\"layer_types\" lists {} layers instead of {layers}", types.len())));
        }
        (Some(types), _) => {
            let slides = |name: &String| match name.as_str() {
                "sliding_attention" => Ok(true),
                "full_attention" => Ok(false),
                _ => Err(fields.unsupported(format!("a layer of type {name:?}"))),
            };
            types.iter().map(slides).collect::<Result<_>>()?
        }
        (None, Windows::Upper) => {
            let first = fields.get("max_window_layers")?;
            (0..layers).map(|layer| layer >= first).collect()
        }
        (None, Windows::Periodic) => {
            let key = "sliding_window_pattern";
            let period = fields.required(key, fields.count(key, u32::MAX)?)?;
            (1..=layers).map(|number| !number.is_multiple_of(period)).collect()
        }
        (None, _) => vec![true; layers as usize],
    };
    Ok(match fields.count("sliding_window", u32::MAX)? {
        Some(window) if sliding.contains(&true) => {
            vec![("attention.sliding_window", window.into()), ("attention.sliding_window_pattern", sliding.into())]
        }
        _ => Keys::new(),
    })
}

/// Gemma 3's configuration also has `attn_logit_softcapping`, which transformers does not apply.
fn gemma_keys(fields: &Object) -> Result<Keys> {
    let scale = fields.number("query_pre_attn_scalar")?.powf(-0.5);
    let cap = fields.positive("final_logit_softcapping")?.map(|cap| ("final_logit_softcapping", (cap as f32).into()));
    Ok([("attention.scale", (scale as f32).into())].into_iter().chain(cap).collect())
}
