//! LFM2, dense or with experts: most layers are a gated short convolution, and the others have attention.

use crate::convert::architecture::Size::{FeedForward, Head, Hidden, Keys, Queries};
use crate::convert::architecture::{Architecture, KEY, Module, QUERY, VALUE};
use crate::convert::config::{Config, MAX_HEAD_LEN, MAX_LAYERS, MAX_WIDTH};
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, NUMBERED, SIGMOID};
use crate::convert::{Result, layers};

pub const LFM2: Architecture = Architecture {
    name: "lfm2",
    classes: &["Lfm2ForCausalLM", "LFM2ForCausalLM", "Lfm2Model", "Lfm2VlForConditionalGeneration"],
    model_types: &["lfm2", "lfm2_vl"],
    defaults: r#"{"vocab_size": 65536, "intermediate_size": 12288, "max_position_embeddings": 128000,
        "hidden_size": 2560, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
        "tie_word_embeddings": true, "conv_L_cache": 3, "block_auto_adjust_ff_dim": true,
        "block_ffn_dim_multiplier": 1, "block_multiple_of": 256}"#,
    aliases: &[
        ("norm_eps", "rms_norm_eps"),
        ("tie_embedding", "tie_word_embeddings"),
        ("block_ff_dim", "intermediate_size"),
    ],
    implied: r#"{"conv_bias": false}"#,
    settings,
    layer: |layer| mixer(layer).and_then(|()| dense(layer)),
    rest: |model| model.modules(&[("embedding_norm", "token_embd_norm", &[Hidden])]),
    ..Architecture::PLAIN
};

pub const LFM2_MOE: Architecture = Architecture {
    name: "lfm2moe",
    classes: &["Lfm2MoeForCausalLM", "Lfm2MoeModel"],
    model_types: &["lfm2_moe"],
    defaults: r#"{"vocab_size": 65536, "intermediate_size": 7168, "max_position_embeddings": 128000,
        "hidden_size": 2048, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
        "tie_word_embeddings": true, "conv_L_cache": 3, "num_dense_layers": 2, "num_experts": 32,
        "num_experts_per_tok": 4, "moe_intermediate_size": 1792, "use_expert_bias": true}"#,
    settings: settings_with_experts,
    layer: layer_with_experts,
    ..LFM2
};

const NORMS: &[Module] = &[("operator_norm", "attn_norm", &[Hidden]), ("ffn_norm", "ffn_norm", &[Hidden])];
const OWN_ATTENTION: &[Module] = &[
    ("self_attn.q_layernorm", "attn_q_norm", &[Head]),
    ("self_attn.k_layernorm", "attn_k_norm", &[Head]),
    ("self_attn.out_proj", "attn_output", &[Queries, Hidden]),
];
const KERNEL: &str = "conv_L_cache";
const DENSE_LAYERS: &str = "num_dense_layers";

fn settings(config: &mut Config) -> Result<()> {
    let attending = config.fields.optional::<Vec<u32>>("full_attn_idxs")?;
    let convolves = |layer| attending.as_ref().is_some_and(|attending| !attending.contains(&layer));
    let listed = layers::listed(&config.fields, config.layers, "conv")?;
    config.is_local = listed.unwrap_or_else(|| (0..config.layers).map(convolves).collect());
    let key_heads = config.size(Keys) / config.size(Head);
    config
        .count_by_layer("attention.head_count_kv", |config, at| Ok(if config.is_local[at] { 0 } else { key_heads }))?;
    config.count("shortconv.l_cache", config.fields.size(KERNEL, MAX_HEAD_LEN)?);
    config.count("feed_forward_length", feed_forward_width(config)?);
    Ok(())
}

fn settings_with_experts(config: &mut Config) -> Result<()> {
    settings(config)?;
    config.count("leading_dense_block_count", config.fields.size_or_zero(DENSE_LAYERS, MAX_LAYERS)?);
    config.count("expert_gating_func", SIGMOID);
    Experts::record(config)
}

/// The configuration may give the width of a network without a gate, from which the true one follows as in Llama's code.
fn feed_forward_width(config: &Config) -> Result<usize> {
    let (fields, width) = (&config.fields, config.size(FeedForward));
    if !fields.flag("block_auto_adjust_ff_dim")? {
        return Ok(width);
    }
    let width = 2 * width / 3;
    let Some(multiplier) = fields.positive("block_ffn_dim_multiplier")? else { return Ok(width) };
    let width = (multiplier * width as f64).min(MAX_WIDTH.into()) as usize;
    Ok(width.next_multiple_of(fields.size("block_multiple_of", MAX_WIDTH)?))
}

/// All of a layer but its feed-forward network.
fn mixer(layer: &mut Decoder) -> Result<()> {
    layer.modules(NORMS)?;
    if !layer.is_local() {
        return layer.modules(&[&[QUERY, KEY, VALUE], OWN_ATTENTION].concat());
    }
    let hidden = layer.config.size(Hidden);
    let kernels = layer.convolution("conv.conv", layer.config.fields.size(KERNEL, MAX_HEAD_LEN)?, hidden)?;
    layer.add("shortconv.conv.weight", kernels);
    layer.module("conv.in_proj", "shortconv.in_proj", &[hidden, 3 * hidden])?;
    layer.module("conv.out_proj", "shortconv.out_proj", &[hidden, hidden])
}

fn dense(layer: &mut Decoder) -> Result<()> {
    layer.feed_forward("feed_forward", NUMBERED, "", feed_forward_width(layer.config)?)
}

fn layer_with_experts(layer: &mut Decoder) -> Result<()> {
    mixer(layer)?;
    if layer.index < layer.config.fields.size_or_zero(DENSE_LAYERS, MAX_LAYERS)? {
        return dense(layer);
    }
    let experts = Experts::read(&layer.config.fields)?;
    experts.plan(layer, "feed_forward", NUMBERED)?;
    if layer.config.fields.flag("use_expert_bias")? {
        layer.copy("feed_forward.expert_bias", "exp_probs_b.bias", &[experts.count])?;
    }
    Ok(())
}
