//! T5, mT5 and UMT5, whose encoder and decoder go into one file, or their encoder alone.

use std::path::Path;

use super::config::{self, Keys, MAX_HEADS, MAX_LAYERS, MAX_WIDTH};
use super::encoder::{Plan, count};
use super::json::Object;
use super::output::Planned;
use super::weights::Weights;
use super::{Result, pooling};

pub const CLASS: &str = "T5ForConditionalGeneration";

const DEFAULTS: &str = r#"{"vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6,
    "num_heads": 8, "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6, "feed_forward_proj": "relu", "n_positions": 512, "decoder_start_token_id": 0}"#;
/// Those of mT5 and UMT5 go over them.
const MULTILINGUAL_DEFAULTS: &str = r#"{"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6,
    "feed_forward_proj": "gated-gelu"}"#;

/// Whether this is one of the classes, or the `model_type` of a configuration that names none.
pub fn is_class(class: &str) -> bool {
    let head = ["T5", "MT5", "UMT5"].iter().find_map(|family| class.strip_prefix(family));
    head.is_some_and(|head| ["ForConditionalGeneration", "WithLMHeadModel", "Model", "EncoderModel"].contains(&head))
        || ["t5", "mt5", "umt5"].contains(&class)
}

pub struct T5 {
    /// The architecture in GGUF.
    pub name: &'static str,
    /// With transformers' defaults filled in.
    pub fields: Object,
    pub vocabulary: u32,
    pub keys: Keys,
    encoder_layers: usize,
    /// `None` for an encoder alone.
    decoder_layers: Option<usize>,
    width: usize,
    heads: usize,
    head_len: usize,
    feed_forward: usize,
    buckets: usize,
    is_gated: bool,
    /// Whether the embedding may stand in for a missing output matrix.
    is_tied: bool,
}

impl T5 {
    pub fn new(folder: &Path, file: Object) -> Result<Self> {
        let class = config::class(&file)?;
        let is_original = class.starts_with(['T', 't']);
        let fields = file.over(&[DEFAULTS, if is_original { "{}" } else { MULTILINGUAL_DEFAULTS }]);
        config::check_not_quantized(&fields)?;
        let (width, feed_forward) = (fields.size("d_model", MAX_WIDTH)?, fields.size("d_ff", MAX_WIDTH)?);
        let (heads, head_len) = (fields.size("num_heads", MAX_HEADS)?, fields.size("d_kv", MAX_HEADS)?);
        let buckets = fields.size("relative_attention_num_buckets", MAX_WIDTH)?;
        let encoder_layers = fields.size("num_layers", MAX_LAYERS)?;
        let decoder_layers = fields.count("num_decoder_layers", MAX_LAYERS)?.map_or(encoder_layers, |n| n as usize);
        let mut keys = vec![
            count("block_count", encoder_layers),
            count("context_length", fields.size("n_positions", MAX_WIDTH)?),
            count("embedding_length", width),
            count("feed_forward_length", feed_forward),
            count("attention.head_count", heads),
            count("attention.key_length", head_len),
            count("attention.value_length", head_len),
            count("attention.relative_buckets_count", buckets),
            count("attention.relative_max_distance", fields.size("relative_attention_max_distance", MAX_WIDTH)?),
        ];
        let epsilon = fields.number("layer_norm_epsilon")? as f32;
        keys.extend(
            ["attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon"].map(|key| (key, epsilon.into())),
        );

        // sentence-transformers runs the encoder alone, whatever class the configuration names.
        let has_decoder = !class.ends_with("EncoderModel") && pooling::read(folder)?.is_none();
        let is_tied = fields.optional("tie_word_embeddings")? != Some(false);
        if has_decoder {
            // Newer files say that they are tied in any case, and have a field for what that used to imply.
            let is_scaled =
                fields.optional("scale_decoder_outputs")?.unwrap_or(is_tied && !class.starts_with(['M', 'm']));
            keys.extend([
                count("decoder_block_count", decoder_layers),
                ("decoder_start_token_id", fields.get::<u32>("decoder_start_token_id")?.into()),
                ("logit_scale", if is_scaled { (width as f32).sqrt().recip() } else { 1.0 }.into()),
            ]);
        }
        Ok(Self {
            name: if has_decoder { "t5" } else { "t5encoder" },
            vocabulary: fields.size("vocab_size", MAX_WIDTH)? as u32,
            is_gated: is_gated(&fields)?,
            decoder_layers: has_decoder.then_some(decoder_layers),
            fields,
            keys,
            encoder_layers,
            width,
            heads,
            head_len,
            feed_forward,
            buckets,
            is_tied,
        })
    }

    /// The embedding comes first.
    pub fn plan(&self, weights: &mut Weights) -> Result<Vec<Planned>> {
        let table = [self.width, self.vocabulary as usize];
        let has_output = !self.is_tied || weights.contains("lm_head.weight");
        // Tied weights may be stored under any of their names.
        let mut names = ["shared", "encoder.embed_tokens", "decoder.embed_tokens"].into_iter();
        let embedding = names.find(|name| weights.contains(&format!("{name}.weight"))).unwrap_or("shared");
        let mut plan = Plan::new(weights);
        plan.weight(embedding, "token_embd", &table)?;
        plan.layers("encoder.block", "enc.blk", self.encoder_layers, |plan| {
            self.self_attention(plan)?;
            self.feed_forward(plan, "layer.1")
        })?;
        plan.weight("encoder.final_layer_norm", "enc.output_norm", &[self.width])?;

        let Some(layers) = self.decoder_layers else { return Ok(plan.tensors) };
        plan.layers("decoder.block", "dec.blk", layers, |plan| {
            self.self_attention(plan)?;
            self.attention(plan, ["layer.1", "EncDecAttention"], "cross_attn")?;
            self.feed_forward(plan, "layer.2")
        })?;
        plan.weight("decoder.final_layer_norm", "dec.output_norm", &[self.width])?;
        if has_output {
            plan.weight("lm_head", "output", &table)?;
        }
        Ok(plan.tensors)
    }

    /// Only the first layer has a table of biases, except in UMT5.
    fn self_attention(&self, plan: &mut Plan) -> Result<()> {
        const BIASES: &str = "layer.0.SelfAttention.relative_attention_bias";
        let (name, _) = plan.names(&format!("{BIASES}.weight"), "");
        if name.contains(".block.0.") || plan.weights.contains(&name) {
            plan.table(BIASES, "attn_rel_b", &[self.heads, self.buckets])?;
        }
        self.attention(plan, ["layer.0", "SelfAttention"], "attn")
    }

    fn attention(&self, plan: &mut Plan, [part, module]: [&str; 2], to: &str) -> Result<()> {
        let (width, inner) = (self.width, self.heads * self.head_len);
        plan.weight(&format!("{part}.layer_norm"), &format!("{to}_norm"), &[width])?;
        for (name, shape) in
            [("q", [width, inner]), ("k", [width, inner]), ("v", [width, inner]), ("o", [inner, width])]
        {
            plan.weight(&format!("{part}.{module}.{name}"), &format!("{to}_{name}"), &shape)?;
        }
        Ok(())
    }

    fn feed_forward(&self, plan: &mut Plan, part: &str) -> Result<()> {
        let (width, hidden) = (self.width, self.feed_forward);
        plan.weight(&format!("{part}.layer_norm"), "ffn_norm", &[width])?;
        let inputs: &[_] =
            if self.is_gated { &[("wi_0", "ffn_gate"), ("wi_1", "ffn_up")] } else { &[("wi", "ffn_up")] };
        for (from, to) in inputs {
            plan.weight(&format!("{part}.DenseReluDense.{from}"), to, &[width, hidden])?;
        }
        plan.weight(&format!("{part}.DenseReluDense.wo"), "ffn_down", &[hidden, width]).map(drop)
    }
}

/// In GGUF a gate implies GELU, and its absence ReLU.
fn is_gated(fields: &Object) -> Result<bool> {
    let kind: String = fields.get("feed_forward_proj")?;
    let is_gated = fields.optional("is_gated_act")?.unwrap_or(kind.starts_with("gated-"));
    let activation = fields.optional::<String>("dense_act_fn")?;
    match (is_gated, activation.as_deref().unwrap_or(kind.trim_start_matches("gated-"))) {
        (true, "gelu" | "gelu_new" | "gelu_pytorch_tanh") | (false, "relu") => Ok(is_gated),
        (true, other) => Err(fields.unsupported(format!("a t5 model with a gate of {other:?}"))),
        (false, other) => Err(fields.unsupported(format!("a t5 model with the activation {other:?} and no gate"))),
    }
}
