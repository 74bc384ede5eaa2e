//! Phi-3 and Phi-4, which store queries, keys and values as one matrix, and the gate with the up projection.

use crate::convert::Result;
use crate::convert::architecture::Size::{FeedForward, Hidden, Keys, Queries};
use crate::convert::architecture::{ATTENTION_NORM, Architecture, FFN_NORM, Rotary, Windows};
use crate::convert::config::Config;
use crate::convert::decoder::Decoder;
use crate::convert::layers::WINDOW;

/// The first checkpoints had other names for long RoPE.
const LONG_ROPE: &[&str] = &["longrope", "su", "yarn"];

pub const PHI3: Architecture = Architecture {
    name: "phi3",
    classes: &["Phi3ForCausalLM", "Phi3Model"],
    model_types: &["phi3"],
    defaults: r#"{"vocab_size": 32064, "intermediate_size": 8192, "max_position_embeddings": 4096,
        "hidden_size": 3072, "rms_norm_eps": 1e-5, "sliding_window": null, "original_max_position_embeddings": 4096}"#,
    windows: Windows::All,
    rotary: Rotary { own_kinds: LONG_ROPE, may_be_partial: true, ..Rotary::PLAIN },
    settings,
    layer,
    ..Architecture::PLAIN
};

/// The names of the joined matrices, in transformers and in GGUF.
pub const JOINED: [(&str, &str); 2] = [("self_attn.qkv_proj", "attn_qkv"), ("mlp.gate_up_proj", "ffn_up")];

fn settings(config: &mut Config) -> Result<()> {
    if !config.is_local.contains(&true) {
        // llama.cpp tells Phi-4 by this.
        config.count(WINDOW, 0);
    }
    let rope = &mut config.rope;
    config.keys.push(("rope.scaling.original_context_length", rope.original_context.into()));
    if !LONG_ROPE.contains(&rope.kind.as_str()) {
        return Ok(());
    }
    for (field, name) in [("long_factor", "rope_factors_long.weight"), ("short_factor", "rope_factors_short.weight")] {
        let (divisors, pairs) = (rope.fields.get::<Vec<f32>>(field)?, rope.rotated as usize / 2);
        if divisors.len() != pairs || !divisors.iter().all(|divisor| divisor.is_normal() && *divisor > 0.0) {
            return Err(rope.fields.damaged(format!("{field:?} is not a list of {pairs} positive numbers")));
        }
        config.vectors.push((name, divisors));
    }
    let growth = rope.factor.ln().max(0.0) / f64::from(rope.original_context.max(2)).ln();
    rope.correction = rope.fields.positive("attention_factor")?.unwrap_or((1.0 + growth).sqrt());
    Ok(())
}

fn layer(layer: &mut Decoder) -> Result<()> {
    let size = |size| layer.config.size(size);
    let (hidden, outputs) = (size(Hidden), [size(Queries) + 2 * size(Keys), 2 * size(FeedForward)]);
    for ((from, to), outputs) in JOINED.into_iter().zip(outputs) {
        layer.module(from, to, &[hidden, outputs])?;
    }
    layer.modules(&[
        ATTENTION_NORM,
        ("self_attn.o_proj", "attn_output", &[Queries, Hidden]),
        FFN_NORM,
        ("mlp.down_proj", "ffn_down", &[FeedForward, Hidden]),
    ])
}
