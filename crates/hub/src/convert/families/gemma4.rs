//! Gemma 4, dense or with experts. Its global layers have heads of their own size, and its last layers may have no keys.

use super::gemma3::{GEMMA3, NORMS, record_cap};
use crate::convert::Result;
use crate::convert::architecture::Size::{FeedForward, Head, Hidden, Keys};
use crate::convert::architecture::{ATTENTION_NORM, Architecture, Module, OUTPUT_NORM, Rotary};
use crate::convert::config::{Config, MAX_HEAD_LEN, MAX_HEADS, MAX_WIDTH};
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, NAMED};
use crate::convert::layers::PATTERN;

pub const NAME: &str = "gemma4";

pub const GEMMA4: Architecture = Architecture {
    name: NAME,
    classes: &["Gemma4ForConditionalGeneration", "Gemma4ForCausalLM", "Gemma4TextModel"],
    model_types: &["gemma4", "gemma4_text"],
    defaults: r#"{"vocab_size": 262144, "intermediate_size": 9216, "max_position_embeddings": 131072,
        "hidden_size": 2304, "num_hidden_layers": 30, "num_attention_heads": 8, "num_key_value_heads": 4,
        "head_dim": 256, "tie_word_embeddings": true, "sliding_window": 512, "sliding_window_pattern": 6,
        "hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144}"#,
    rotary: Rotary {
        usual: r#"{"sliding_attention": {"rope_theta": 1e4},
            "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}"#,
        own_kinds: &["proportional"],
        may_be_partial: true,
        ..GEMMA3.rotary
    },
    norms_lack_one: false,
    settings,
    layer,
    rest,
    ..GEMMA3
};

pub const GEMMA4_UNIFIED: Architecture = Architecture {
    classes: &["Gemma4UnifiedForConditionalGeneration", "Gemma4UnifiedForCausalLM"],
    model_types: &["gemma4_unified", "gemma4_unified_text"],
    defaults: r#"{"vocab_size": 262144, "intermediate_size": 9216, "max_position_embeddings": 262144,
        "hidden_size": 2304, "num_hidden_layers": 30, "num_attention_heads": 8, "num_key_value_heads": 4,
        "head_dim": 256, "tie_word_embeddings": true, "sliding_window": 1024, "sliding_window_pattern": 6}"#,
    ..GEMMA4
};

const EXPERT_NORMS: &[Module] = &[
    ("post_feedforward_layernorm_1", "post_ffw_norm_1", &[Hidden]),
    ("pre_feedforward_layernorm_2", "pre_ffw_norm_2", &[Hidden]),
    ("post_feedforward_layernorm_2", "post_ffw_norm_2", &[Hidden]),
];

/// A divisor of RoPE's frequency that keeps a pair from turning.
const STILL: f32 = 1e30;

/// The number of key heads in a layer, and the length of all its heads.
fn heads(config: &Config, layer: usize) -> Result<(usize, usize)> {
    let (fields, local) = (&config.fields, (config.size(Keys) / config.size(Head), config.size(Head)));
    if config.is_local[layer] {
        return Ok(local);
    }
    // transformers reads two fields, and writes a table by layer.
    let (count, len) = if let Some(table) = fields.object("per_layer_config")? {
        let key = table.fields.keys().find(|key| key.parse() == Ok(layer));
        let own = table.section(key.map_or("", String::as_str), &[])?;
        (own.count("num_key_value_heads", MAX_HEADS)?, own.count("head_dim", MAX_HEAD_LEN)?)
    } else {
        let count = fields.count("num_global_key_value_heads", MAX_HEADS)?;
        let len = fields.count("global_head_dim", MAX_HEAD_LEN)?.unwrap_or(512);
        (if fields.flag("attention_k_eq_v")? { count } else { None }, Some(len))
    };
    Ok((count.map_or(local.0, |count| count as usize), len.map_or(local.1, |len| len as usize)))
}

/// The number of last layers that use the keys and values of earlier ones.
fn borrowing_layers(config: &Config) -> Result<usize> {
    config.fields.size_or_zero("num_kv_shared_layers", config.layers - 1)
}

fn borrows(config: &Config, layer: usize) -> Result<bool> {
    Ok(layer + borrowing_layers(config)? >= config.layers as usize)
}

fn feed_forward_width(config: &Config, layer: usize) -> Result<usize> {
    let is_double = config.fields.flag("use_double_wide_mlp")? && borrows(config, layer)?;
    Ok(config.size(FeedForward) << usize::from(is_double))
}

/// The width of the embedding that a token has for each layer.
fn layer_input_width(config: &Config) -> Result<usize> {
    config.fields.size_or_zero("hidden_size_per_layer_input", MAX_WIDTH)
}

fn settings(config: &mut Config) -> Result<()> {
    // transformers makes the last layer global, whatever the list says.
    let last = config.layers as usize - 1;
    config.is_local[last] = false;
    config.keys.push((PATTERN, config.is_local.clone().into()));

    let (local_len, global_len) = (config.size(Head), heads(config, last)?.1);
    for key in ["attention.key_length", "attention.value_length", "rope.dimension_count"] {
        config.count(key, global_len);
    }
    for key in ["attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"] {
        config.count(key, local_len);
    }
    config.count_by_layer("attention.head_count_kv", |config, layer| Ok(heads(config, layer)?.0))?;
    config.count_by_layer("feed_forward_length", feed_forward_width)?;
    config.count("attention.shared_kv_layers", borrowing_layers(config)?);
    config.count("embedding_length_per_layer_input", layer_input_width(config)?);

    let rope = &config.rope;
    if rope.kind != "proportional" || rope.given("factor")?.is_some_and(|factor| factor != 1.0) {
        return Err(config.fields.unsupported("a gemma4 model whose global RoPE is not plainly \"proportional\""));
    }
    let turning = (global_len as f64 * rope.share / 2.0) as usize;
    let divisors = (0..global_len / 2).map(|pair| if pair < turning { 1.0 } else { STILL });
    config.vectors.push(("rope_freqs.weight", divisors.collect()));
    if config.fields.flag("enable_moe_block")? {
        Experts::record(config)?;
    }
    record_cap(config)
}

fn layer(layer: &mut Decoder) -> Result<()> {
    let config = layer.config;
    let hidden = config.size(Hidden);
    layer.modules(&[&[ATTENTION_NORM], NORMS].concat())?;
    attention(layer)?;
    layer.feed_forward("mlp", NAMED, "", feed_forward_width(config, layer.index)?)?;
    if config.fields.flag("enable_moe_block")? {
        let experts = Experts::read(&config.fields)?;
        layer.modules(EXPERT_NORMS)?;
        layer.module("router.proj", "ffn_gate_inp", &[hidden, experts.count])?;
        layer.copy("router.scale", "ffn_gate_inp.scale", &[hidden])?;
        layer.copy("router.per_expert_scale", "ffn_down_exps.scale", &[experts.count])?;
        let [gate_up, down] = experts.matrices(layer, "experts", NAMED)?;
        layer.add("ffn_gate_up_exps.weight", gate_up);
        layer.add("ffn_down_exps.weight", down);
    }
    if let width @ 1.. = layer_input_width(config)? {
        layer.module("per_layer_input_gate", "inp_gate", &[hidden, width])?;
        layer.module("per_layer_projection", "proj", &[width, hidden])?;
        layer.module("post_per_layer_input_norm", "post_norm", &[hidden])?;
    }
    layer.copy("layer_scalar", "layer_output_scale.weight", &[1])
}

fn attention(layer: &mut Decoder) -> Result<()> {
    let config = layer.config;
    let (hidden, (key_heads, len)) = (config.size(Hidden), heads(config, layer.index)?);
    layer.module("self_attn.q_proj", "attn_q", &[hidden, config.heads() * len])?;
    layer.module("self_attn.q_norm", "attn_q_norm", &[len])?;
    layer.module("self_attn.o_proj", "attn_output", &[config.heads() * len, hidden])?;
    if borrows(config, layer.index)? {
        return Ok(());
    }
    layer.module("self_attn.k_proj", "attn_k", &[hidden, key_heads * len])?;
    layer.module("self_attn.k_norm", "attn_k_norm", &[len])?;
    if layer.is_local() || !config.fields.flag("attention_k_eq_v")? {
        layer.module("self_attn.v_proj", "attn_v", &[hidden, key_heads * len])?;
    }
    Ok(())
}

fn rest(model: &mut Decoder) -> Result<()> {
    let config = model.config;
    if let width @ 1.. = layer_input_width(config)? {
        let (all, tokens) =
            (width * config.layers as usize, config.fields.size("vocab_size_per_layer_input", MAX_WIDTH)?);
        model.module("embed_tokens_per_layer", "per_layer_token_embd", &[all, tokens])?;
        model.module("per_layer_model_projection", "per_layer_model_proj", &[config.size(Hidden), all])?;
        model.module("per_layer_projection_norm", "per_layer_proj_norm", &[width])?;
    }
    model.modules(&[OUTPUT_NORM])
}
