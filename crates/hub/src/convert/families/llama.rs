//! Llama, Mistral and Mixtral, which are one architecture in GGUF.

use std::f64::consts::TAU;

use crate::convert::Result;
use crate::convert::architecture::{ATTENTION, Architecture, Bias, FFN_NORM, Rotary, Windows};
use crate::convert::config::Config;
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, NUMBERED};

pub const LLAMA: Architecture = Architecture {
    name: "llama",
    classes: &["LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"],
    model_types: &["llama"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 11008, "max_position_embeddings": 2048}"#,
    implied: "{}",
    rotary: Rotary { own_kinds: &["llama3"], interleaves_pairs: true, ..Rotary::PLAIN },
    attention_bias: Bias::If("attention_bias"),
    output_bias: Bias::If("attention_bias"),
    mlp_bias: Bias::If("mlp_bias"),
    settings: llama3_scaling,
    ..Architecture::PLAIN
};

pub const MISTRAL: Architecture = Architecture {
    classes: &["MistralForCausalLM", "MistralModel"],
    model_types: &["mistral"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 14336, "max_position_embeddings": 131072,
        "num_key_value_heads": 8}"#,
    windows: Windows::All,
    attention_bias: Bias::Never,
    output_bias: Bias::Never,
    mlp_bias: Bias::Never,
    ..LLAMA
};

pub const MIXTRAL: Architecture = Architecture {
    classes: &["MixtralForCausalLM", "MixtralModel"],
    model_types: &["mixtral"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 14336, "max_position_embeddings": 131072,
        "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null,
        "num_experts": 8, "num_experts_per_tok": 2}"#,
    settings: |config| llama3_scaling(config).and_then(|()| Experts::record(config)),
    layer: mixtral_layer,
    ..MISTRAL
};

fn mixtral_layer(layer: &mut Decoder) -> Result<()> {
    layer.modules(&[ATTENTION, &[FFN_NORM]].concat())?;
    // transformers 5 has renamed the module.
    let module = if layer.has("mlp.gate.weight") { "mlp" } else { "block_sparse_moe" };
    Experts::read(&layer.config.fields)?.plan(layer, module, NUMBERED)
}

/// Pairs that turn seldom within the original context are slowed by `factor`, those that turn often are left alone.
fn llama3_scaling(config: &mut Config) -> Result<()> {
    let rope = &config.rope;
    if rope.kind != "llama3" {
        return Ok(());
    }
    let factor = rope.fields.number("factor")?;
    let (seldom, often) = (rope.fields.number("low_freq_factor")?, rope.fields.number("high_freq_factor")?);
    let divisor = |pair| {
        let wavelength = TAU * rope.base.powf(f64::from(2 * pair) / f64::from(rope.rotated));
        let turns = f64::from(rope.original_context) / wavelength;
        let kept = if turns <= seldom { 0.0 } else { ((turns - seldom) / (often - seldom).max(0.0)).min(1.0) };
        (1.0 / (kept + (1.0 - kept) / factor)) as f32
    };
    config.vectors.push(("rope_freqs.weight", (0..rope.rotated / 2).map(divisor).collect()));
    Ok(())
}
