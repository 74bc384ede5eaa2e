//! gpt-oss, with its experts in MXFP4 as published, or in floats.

use chaski_gguf::Tensor;

use crate::convert::architecture::Size::Hidden;
use crate::convert::architecture::{ATTENTION, Architecture, Bias, POST_ATTENTION_NORM, Rotary, Windows};
use crate::convert::decoder::Decoder;
use crate::convert::experts::Experts;
use crate::convert::{Result, views};

pub const NAME: &str = "gpt-oss";

pub const GPT_OSS: Architecture = Architecture {
    name: NAME,
    classes: &["GptOssForCausalLM", "GptOssModel"],
    model_types: &["gpt_oss"],
    defaults: r#"{"vocab_size": 201088, "intermediate_size": 2880, "max_position_embeddings": 131072,
        "hidden_size": 2880, "num_hidden_layers": 36, "num_attention_heads": 64, "num_key_value_heads": 8,
        "head_dim": 64, "rms_norm_eps": 1e-5, "rope_theta": 150000, "sliding_window": 128,
        "sliding_window_pattern": 2, "num_experts": 128, "num_experts_per_tok": 4}"#,
    implied: r#"{"attention_bias": true, "swiglu_limit": 7}"#,
    windows: Windows::Periodic,
    rotary: Rotary {
        usual: r#"{"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}"#,
        ..Rotary::PLAIN
    },
    attention_bias: Bias::Always,
    output_bias: Bias::Always,
    settings: Experts::record,
    layer,
    ..Architecture::PLAIN
};

fn layer(layer: &mut Decoder) -> Result<()> {
    let (hidden, Experts { count, width, .. }) = (layer.config.size(Hidden), Experts::read(&layer.config.fields)?);
    layer.modules(&[ATTENTION, &[POST_ATTENTION_NORM]].concat())?;
    layer.copy("self_attn.sinks", "attn_sinks.weight", &[layer.config.heads()])?;
    layer.module("mlp.router", "ffn_gate_inp", &[hidden, count])?;
    layer.copy("mlp.router.bias", "ffn_gate_inp.bias", &[count])?;

    let both = matrices(layer, "mlp.experts.gate_up_proj", [hidden, 2 * width, count])?;
    let biases = layer.get("mlp.experts.gate_up_proj_bias", &[2 * width, count])?;
    for (first, name) in ["ffn_gate_exps", "ffn_up_exps"].into_iter().enumerate() {
        let every_other = move |output| 2 * output + first;
        layer.add(&format!("{name}.weight"), views::rows(both.clone(), &[width, count], every_other));
        layer.add(&format!("{name}.bias"), views::columns(biases.clone(), width, every_other));
    }
    let down = matrices(layer, "mlp.experts.down_proj", [width, hidden, count])?;
    layer.add("ffn_down_exps.weight", down);
    layer.copy("mlp.experts.down_proj_bias", "ffn_down_exps.bias", &[hidden, count])
}

fn matrices(layer: &mut Decoder, name: &str, shape: [usize; 3]) -> Result<Tensor> {
    let (is_float, name) = (layer.has(name), layer.stored_name(name));
    if is_float { layer.weights.transposed(&name, shape) } else { layer.weights.mxfp4(&name, shape) }
}
