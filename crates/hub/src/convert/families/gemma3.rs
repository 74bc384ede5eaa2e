//! Gemma 3.

use crate::convert::Result;
use crate::convert::architecture::Size::Hidden;
use crate::convert::architecture::{
    ATTENTION, Architecture, FEED_FORWARD, HEAD_NORMS, Module, POST_ATTENTION_NORM, Rotary, Windows,
};
use crate::convert::config::Config;
use crate::convert::rope::float;

pub const GEMMA3: Architecture = Architecture {
    name: "gemma3",
    classes: &["Gemma3ForCausalLM", "Gemma3ForConditionalGeneration", "Gemma3TextModel"],
    model_types: &["gemma3_text", "gemma3"],
    defaults: r#"{"vocab_size": 262208, "intermediate_size": 9216, "max_position_embeddings": 131072,
        "hidden_size": 2304, "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
        "head_dim": 256, "query_pre_attn_scalar": 256, "hidden_activation": "gelu_pytorch_tanh",
        "tie_word_embeddings": true, "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4}"#,
    activation: ("hidden_activation", &["gelu_pytorch_tanh", "gelu_new"]),
    windows: Windows::Periodic,
    rotary: Rotary { has_window_base: true, ..Rotary::PLAIN },
    norms_lack_one: true,
    settings,
    layer: |layer| layer.modules(&[ATTENTION, FEED_FORWARD, HEAD_NORMS, NORMS].concat()),
    ..Architecture::PLAIN
};

pub const NORMS: &[Module] = &[
    POST_ATTENTION_NORM,
    ("pre_feedforward_layernorm", "ffn_norm", &[Hidden]),
    ("post_feedforward_layernorm", "post_ffw_norm", &[Hidden]),
];

fn settings(config: &mut Config) -> Result<()> {
    config.keys.push(float("attention.scale", config.fields.number("query_pre_attn_scalar")?.powf(-0.5)));
    record_cap(config)
}

/// The configuration may also have `attn_logit_softcapping`, which transformers does not apply.
pub fn record_cap(config: &mut Config) -> Result<()> {
    const KEY: &str = "final_logit_softcapping";
    config.keys.extend(config.fields.positive(KEY)?.map(|cap| float(KEY, cap)));
    Ok(())
}
