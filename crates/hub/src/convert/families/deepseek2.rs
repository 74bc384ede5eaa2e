//! DeepSeek V2 and V3, and the models that are built like them: latent attention, and shared experts beside routed ones.

use crate::convert::architecture::Size::{Head, Hidden};
use crate::convert::architecture::{ATTENTION_NORM, Architecture, FEED_FORWARD, FFN_NORM};
use crate::convert::config::{Config, MAX_HEAD_LEN, MAX_LAYERS};
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, MAX_EXPERTS, NAMED, SIGMOID, SOFTMAX};
use crate::convert::rope::{self, float};
use crate::convert::{Result, views};

pub const DEEPSEEK_V2: Architecture = Architecture {
    name: "deepseek2",
    classes: &["DeepseekV2ForCausalLM", "DeepseekV2Model"],
    model_types: &["deepseek_v2"],
    defaults: r#"{"vocab_size": 102400, "intermediate_size": 11008, "max_position_embeddings": 2048,
        "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "num_experts": 64, "n_shared_experts": 2, "moe_intermediate_size": 1407,
        "scoring_func": "softmax", "topk_method": "greedy"}"#,
    // Only this part of a head turns.
    aliases: &[("qk_rope_head_dim", "head_dim")],
    implied: r#"{"attention_bias": false, "mlp_bias": false, "rope_interleave": true, "moe_layer_freq": 1}"#,
    settings,
    layer,
    ..Architecture::PLAIN
};

pub const DEEPSEEK_V3: Architecture = Architecture {
    classes: &["DeepseekV3ForCausalLM", "DeepseekV3Model"],
    model_types: &["deepseek_v3"],
    defaults: r#"{"vocab_size": 129280, "intermediate_size": 18432, "max_position_embeddings": 4096,
        "hidden_size": 7168, "num_hidden_layers": 61, "num_attention_heads": 128, "first_k_dense_replace": 3,
        "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "num_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1, "moe_intermediate_size": 2048,
        "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5,
        "scoring_func": "sigmoid", "topk_method": "noaux_tc"}"#,
    ..DEEPSEEK_V2
};

pub const GLM4_MOE_LITE: Architecture = Architecture {
    classes: &["Glm4MoeLiteForCausalLM", "Glm4MoeLiteModel"],
    model_types: &["glm4_moe_lite"],
    defaults: r#"{"vocab_size": 154880, "intermediate_size": 10240, "max_position_embeddings": 202752,
        "hidden_size": 2048, "num_hidden_layers": 47, "num_attention_heads": 20, "first_k_dense_replace": 1,
        "q_lora_rank": 768, "kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
        "num_experts": 64, "num_experts_per_tok": 4, "n_shared_experts": 1, "moe_intermediate_size": 1536,
        "rms_norm_eps": 1e-5, "norm_topk_prob": true, "routed_scaling_factor": 1.8,
        "scoring_func": "sigmoid", "topk_method": "noaux_tc"}"#,
    ..DEEPSEEK_V2
};

/// The way of choosing experts that adds a bias to their scores.
const BIASED: &str = "noaux_tc";

struct Sizes {
    /// V2-Lite projects its queries in one step.
    query_rank: Option<usize>,
    latent: usize,
    /// The parts of a head's key that do and do not turn.
    turning: usize,
    still: usize,
    value_len: usize,
    dense_layers: usize,
    shared_experts: usize,
}

impl Sizes {
    fn read(config: &Config) -> Result<Self> {
        let fields = &config.fields;
        Ok(Self {
            query_rank: fields.count("q_lora_rank", MAX_HEAD_LEN)?.map(|rank| rank as usize),
            latent: fields.size("kv_lora_rank", MAX_HEAD_LEN)?,
            turning: config.size(Head),
            still: fields.size("qk_nope_head_dim", MAX_HEAD_LEN)?,
            value_len: fields.size("v_head_dim", MAX_HEAD_LEN)?,
            dense_layers: fields.size_or_zero("first_k_dense_replace", MAX_LAYERS)?,
            shared_experts: fields.size_or_zero("n_shared_experts", MAX_EXPERTS)?,
        })
    }
}

fn settings(config: &mut Config) -> Result<()> {
    let Sizes { query_rank, latent, turning, still, value_len, dense_layers, shared_experts } = Sizes::read(config)?;
    // All heads attend to one latent key, whose start is also the value.
    config.count("attention.head_count_kv", 1);
    config.count("attention.key_length", latent + turning);
    config.count("attention.value_length", latent);
    config.count("attention.key_length_mla", still + turning);
    config.count("attention.value_length_mla", value_len);
    config.count("attention.kv_lora_rank", latent);
    config.count("attention.q_lora_rank", query_rank.unwrap_or(0));
    config.count("leading_dense_block_count", dense_layers);
    config.count("expert_shared_count", shared_experts);
    Experts::record(config)?;
    record_routing(config)?;
    record_yarn(config)
}

fn record_routing(config: &mut Config) -> Result<()> {
    let fields = &config.fields;
    let (scoring, method) = (fields.get::<String>("scoring_func")?, fields.get::<String>("topk_method")?);
    let gating = match (scoring.as_str(), method.as_str()) {
        ("softmax", "greedy" | "group_limited_greedy") => SOFTMAX,
        ("sigmoid", BIASED) => SIGMOID,
        _ => return Err(fields.unsupported(format!("a model that chooses experts by {scoring:?} and {method:?}"))),
    };
    if let Some(groups) = fields.count("n_group", MAX_EXPERTS)?.filter(|_| method != "greedy") {
        let used = fields.required("topk_group", fields.count("topk_group", groups)?)?;
        config.keys.extend([("expert_group_count", groups.into()), ("expert_group_used_count", used.into())]);
    }
    config.count("expert_gating_func", gating);
    Ok(())
}

/// Here YaRN scales whole scores by `mscale_all_dim`. GGUF has no way to scale only the part that turns.
fn record_yarn(config: &mut Config) -> Result<()> {
    let rope = &mut config.rope;
    if rope.kind != "yarn" {
        return Ok(());
    }
    let leaves_rope_alone = (rope.correction * rope::magnitude(rope.factor, 1.0) - 1.0).abs() < 1e-6;
    let Some(strength) = rope.given("mscale_all_dim")?.filter(|_| leaves_rope_alone) else {
        return Err(config.fields.unsupported("a deepseek2 model whose \"mscale\" is not its \"mscale_all_dim\""));
    };
    config.keys.push(float("rope.scaling.yarn_log_multiplier", 0.1 * strength));
    rope.correction = 1.0;
    Ok(())
}

fn layer(layer: &mut Decoder) -> Result<()> {
    let (fields, sizes) = (&layer.config.fields, Sizes::read(layer.config)?);
    layer.modules(&[ATTENTION_NORM, FFN_NORM])?;
    attention(layer, &sizes)?;
    if layer.index < sizes.dense_layers {
        return layer.modules(FEED_FORWARD);
    }
    let experts = Experts::read(fields)?;
    experts.plan(layer, "mlp", NAMED)?;
    if fields.get::<String>("topk_method")? == BIASED {
        layer.copy("mlp.gate.e_score_correction_bias", "exp_probs_b.bias", &[experts.count])?;
    }
    if sizes.shared_experts > 0 {
        layer.feed_forward("mlp.shared_experts", NAMED, "_shexp", sizes.shared_experts * experts.width)?;
    }
    Ok(())
}

fn attention(layer: &mut Decoder, sizes: &Sizes) -> Result<()> {
    let &Sizes { latent, turning, still, value_len, .. } = sizes;
    let (hidden, heads) = (layer.config.size(Hidden), layer.config.heads());
    if let Some(rank) = sizes.query_rank {
        layer.module("self_attn.q_a_proj", "attn_q_a", &[hidden, rank])?;
        layer.module("self_attn.q_a_layernorm", "attn_q_a_norm", &[rank])?;
        layer.module("self_attn.q_b_proj", "attn_q_b", &[rank, heads * (still + turning)])?;
    } else {
        layer.module("self_attn.q_proj", "attn_q", &[hidden, heads * (still + turning)])?;
    }
    layer.module("self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa", &[hidden, latent + turning])?;
    layer.module("self_attn.kv_a_layernorm", "attn_kv_a_norm", &[latent])?;
    // The keys' half is turned round, so that it takes a query into the latent space.
    let both = layer.get("self_attn.kv_b_proj.weight", &[latent, heads * (still + value_len)])?;
    let [keys, values] = views::halves(&both, [still, value_len]);
    layer.add("attn_k_b.weight", views::transposed(keys));
    layer.add("attn_v_b.weight", values);
    layer.module("self_attn.o_proj", "attn_output", &[heads * value_len, hidden])
}
