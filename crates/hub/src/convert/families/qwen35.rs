//! Qwen3.5, dense or with experts: most layers are a gated delta net, and the others have gated attention.

use crate::convert::architecture::Size::{Hidden, Queries};
use crate::convert::architecture::{
    ATTENTION_NORM, ATTENTION_OUTPUT, Architecture, FEED_FORWARD, HEAD_NORMS, KEY, POST_ATTENTION_NORM, Rotary, VALUE,
};
use crate::convert::config::{Config, MAX_HEAD_LEN, MAX_HEADS, MAX_LAYERS, MAX_WIDTH};
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, NAMED};
use crate::convert::json::Object;
use crate::convert::output::Edit;
use crate::convert::{Result, layers, views};

pub const QWEN35: Architecture = Architecture {
    name: "qwen35",
    classes: &["Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM", "Qwen3_5TextModel"],
    model_types: &["qwen3_5", "qwen3_5_text"],
    defaults: r#"{"vocab_size": 248320, "intermediate_size": 12288, "max_position_embeddings": 32768,
        "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25}"#,
    rotary: Rotary { may_be_partial: true, sections: Some([11, 11, 10]), ..Rotary::PLAIN },
    norms_lack_one: true,
    settings,
    layer: |layer| mixer(layer).and_then(|()| layer.modules(FEED_FORWARD)),
    ..Architecture::PLAIN
};

pub const QWEN35_MOE: Architecture = Architecture {
    name: "qwen35moe",
    classes: &["Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM", "Qwen3_5MoeTextModel"],
    model_types: &["qwen3_5_moe", "qwen3_5_moe_text"],
    defaults: r#"{"vocab_size": 248320, "intermediate_size": 512, "max_position_embeddings": 32768,
        "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16, "num_key_value_heads": 2,
        "head_dim": 256, "partial_rotary_factor": 0.25, "num_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512}"#,
    settings: settings_with_experts,
    layer: layer_with_experts,
    ..QWEN35
};

const SHARED_WIDTH: &str = "shared_expert_intermediate_size";

#[derive(Clone, Copy)]
struct DeltaNet {
    kernel: usize,
    key_heads: usize,
    key_len: usize,
    value_heads: usize,
    value_len: usize,
}

impl DeltaNet {
    fn read(fields: &Object) -> Result<Self> {
        let size = |key, limit, usual| Ok(fields.count(key, limit)?.unwrap_or(usual) as usize);
        let (key_heads, value_heads) =
            (size("linear_num_key_heads", MAX_HEADS, 16)?, size("linear_num_value_heads", MAX_HEADS, 32)?);
        if !value_heads.is_multiple_of(key_heads) {
            return Err(fields.damaged(format!("{value_heads} value heads cannot share {key_heads} key heads")));
        }
        Ok(Self {
            kernel: size("linear_conv_kernel_dim", MAX_HEAD_LEN, 4)?,
            key_heads,
            key_len: size("linear_key_head_dim", MAX_HEAD_LEN, 128)?,
            value_heads,
            value_len: size("linear_value_head_dim", MAX_HEAD_LEN, 128)?,
        })
    }

    /// Where transformers has each place of some value heads of `len`, which follow `start` other places. There the
    /// heads that share a key lie together, and in GGUF the keys take turns.
    fn order(self, start: usize, len: usize) -> impl Fn(usize) -> usize + Copy + Send + Sync {
        move |place| {
            let Some(place) = place.checked_sub(start) else { return place };
            let (turn, key) = (place / len / self.key_heads, place / len % self.key_heads);
            start + (key * (self.value_heads / self.key_heads) + turn) * len + place % len
        }
    }

    fn plan(self, layer: &mut Decoder) -> Result<()> {
        let (hidden, heads) = (layer.config.size(Hidden), self.value_heads);
        let (keys, values) = (2 * self.key_heads * self.key_len, heads * self.value_len);
        let (by_channel, by_value, by_head) =
            (self.order(keys, self.value_len), self.order(0, self.value_len), self.order(0, 1));
        for (from, to, outputs, order) in [
            ("qkv", "attn_qkv", keys + values, by_channel),
            ("z", "attn_gate", values, by_value),
            ("a", "ssm_alpha", heads, by_head),
            ("b", "ssm_beta", heads, by_head),
        ] {
            let matrix = layer.get(&format!("linear_attn.in_proj_{from}.weight"), &[hidden, outputs])?;
            layer.add(&format!("{to}.weight"), views::rows(matrix, &[outputs], order));
        }
        let kernels = layer.convolution("linear_attn.conv1d", self.kernel, keys + values)?;
        layer.add("ssm_conv1d.weight", views::rows(kernels, &[keys + values], by_channel));
        let logarithms = layer.get("linear_attn.A_log", &[heads])?;
        layer.add_edited("ssm_a", views::columns(logarithms, heads, by_head), Edit::NegatedExp);
        let biases = layer.get("linear_attn.dt_bias", &[heads])?;
        layer.add("ssm_dt.bias", views::columns(biases, heads, by_head));
        // This norm alone is stored as it is used.
        let norm = layer.get("linear_attn.norm.weight", &[self.value_len])?;
        layer.add_edited("ssm_norm.weight", norm, Edit::None);
        let output = layer.get("linear_attn.out_proj.weight", &[values, hidden])?;
        layer.add("ssm_out.weight", views::columns(output, values, by_value));
        Ok(())
    }
}

fn settings(config: &mut Config) -> Result<()> {
    let net = DeltaNet::read(&config.fields)?;
    config.count("ssm.conv_kernel", net.kernel);
    config.count("ssm.state_size", net.key_len);
    config.count("ssm.group_count", net.key_heads);
    config.count("ssm.time_step_rank", net.value_heads);
    config.count("ssm.inner_size", net.value_heads * net.value_len);
    let interval = config.fields.count("full_attention_interval", MAX_LAYERS)?.unwrap_or(4);
    let listed = layers::listed(&config.fields, config.layers, "linear_attention")?;
    config.is_local = listed.unwrap_or_else(|| layers::periodic(config.layers, interval));
    config.keys.push(("full_attention_interval", interval.into()));
    config.keys.push(("attention.recurrent_layers", config.is_local.clone().into()));
    Ok(())
}

fn settings_with_experts(config: &mut Config) -> Result<()> {
    settings(config)?;
    config.count("expert_shared_feed_forward_length", config.fields.size(SHARED_WIDTH, MAX_WIDTH)?);
    Experts::record(config)
}

/// All of a layer but its feed-forward network.
fn mixer(layer: &mut Decoder) -> Result<()> {
    let config = layer.config;
    layer.modules(&[ATTENTION_NORM, POST_ATTENTION_NORM])?;
    if layer.is_local() {
        return DeltaNet::read(&config.fields)?.plan(layer);
    }
    // Each head's query is followed by its gate.
    layer.module("self_attn.q_proj", "attn_q", &[config.size(Hidden), 2 * config.size(Queries)])?;
    layer.modules(&[&[KEY, VALUE, ATTENTION_OUTPUT], HEAD_NORMS].concat())
}

fn layer_with_experts(layer: &mut Decoder) -> Result<()> {
    let config = layer.config;
    mixer(layer)?;
    Experts::read(&config.fields)?.plan(layer, "mlp", NAMED)?;
    layer.feed_forward("mlp.shared_expert", NAMED, "_shexp", config.fields.size(SHARED_WIDTH, MAX_WIDTH)?)?;
    layer.module("mlp.shared_expert_gate", "ffn_gate_inp_shexp", &[config.size(Hidden), 1])
}
