//! Qwen 3 and the text model of Qwen3-VL, dense or with experts.

use crate::convert::Result;
use crate::convert::architecture::{ATTENTION, Architecture, FEED_FORWARD, FFN_NORM, HEAD_NORMS, Rotary, Windows};
use crate::convert::config::Config;
use crate::convert::decoder::Decoder;
use crate::convert::experts::{Experts, NAMED};

pub const CLASSIFIER: &str = "Qwen3ForSequenceClassification";

pub const QWEN3: Architecture = Architecture {
    name: "qwen3",
    classes: &["Qwen3ForCausalLM", "Qwen3Model", CLASSIFIER],
    model_types: &["qwen3"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768,
        "num_key_value_heads": 32, "max_window_layers": 28, "head_dim": 128}"#,
    windows: Windows::Upper,
    layer: |layer| layer.modules(&[ATTENTION, FEED_FORWARD, HEAD_NORMS, &[FFN_NORM]].concat()),
    ..Architecture::PLAIN
};

pub const QWEN3_VL: Architecture = Architecture {
    name: "qwen3vl",
    classes: &["Qwen3VLForConditionalGeneration"],
    model_types: &["qwen3_vl"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 128000,
        "num_key_value_heads": 32, "head_dim": 128, "rope_theta": 5e5}"#,
    windows: Windows::None,
    rotary: Rotary { sections: Some([24, 20, 20]), ..Rotary::PLAIN },
    settings: count_deepstack_layers,
    ..QWEN3
};

pub const QWEN3_MOE: Architecture = Architecture {
    name: "qwen3moe",
    classes: &["Qwen3MoeForCausalLM", "Qwen3MoeModel"],
    model_types: &["qwen3_moe"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 6144, "max_position_embeddings": 32768,
        "hidden_size": 2048, "num_hidden_layers": 24, "num_key_value_heads": 4, "num_experts": 128,
        "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": false}"#,
    implied: r#"{"attention_bias": false, "use_sliding_window": false, "decoder_sparse_step": 1,
        "mlp_only_layers": []}"#,
    settings: Experts::record,
    layer: layer_with_experts,
    ..Architecture::PLAIN
};

pub const QWEN3_VL_MOE: Architecture = Architecture {
    name: "qwen3vlmoe",
    classes: &["Qwen3VLMoeForConditionalGeneration"],
    model_types: &["qwen3_vl_moe"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 5632, "max_position_embeddings": 128000,
        "hidden_size": 2048, "num_hidden_layers": 24, "num_attention_heads": 16, "num_key_value_heads": 16,
        "num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "rope_theta": 5e5}"#,
    rotary: QWEN3_VL.rotary,
    settings: |config| count_deepstack_layers(config).and_then(|()| Experts::record(config)),
    ..QWEN3_MOE
};

fn count_deepstack_layers(config: &mut Config) -> Result<()> {
    let listed = config.fields.section("vision_config", &[])?.optional::<Vec<u32>>("deepstack_visual_indexes")?;
    config.count("n_deepstack_layers", listed.map_or(3, |layers| layers.len()));
    Ok(())
}

fn layer_with_experts(layer: &mut Decoder) -> Result<()> {
    layer.modules(&[ATTENTION, HEAD_NORMS, &[FFN_NORM]].concat())?;
    Experts::read(&layer.config.fields)?.plan(layer, "mlp", NAMED)
}
