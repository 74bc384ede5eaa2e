//! Qwen 2 and 2.5, and the text models of their VL and Omni kin.

use crate::convert::architecture::{Architecture, Bias, Rotary, Windows};

pub const QWEN2: Architecture = Architecture {
    name: "qwen2",
    classes: &["Qwen2ForCausalLM", "Qwen2Model"],
    model_types: &["qwen2"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768,
        "num_key_value_heads": 32, "max_window_layers": 28}"#,
    implied: "{}",
    windows: Windows::Upper,
    attention_bias: Bias::Always,
    ..Architecture::PLAIN
};

pub const QWEN2_VL: Architecture = Architecture {
    name: "qwen2vl",
    classes: &["Qwen2VLForConditionalGeneration", "Qwen2_5_VLForConditionalGeneration"],
    model_types: &["qwen2_vl", "qwen2_5_vl"],
    defaults: r#"{"vocab_size": 152064, "intermediate_size": 29568, "max_position_embeddings": 32768,
        "hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
        "max_window_layers": 80, "rms_norm_eps": 1e-5, "rope_theta": 1e6}"#,
    rotary: Rotary { sections: Some([16, 24, 24]), ..Rotary::PLAIN },
    ..QWEN2
};

pub const QWEN25_OMNI: Architecture = Architecture {
    classes: &["Qwen2_5OmniModel", "Qwen2_5OmniForConditionalGeneration", "Qwen2_5OmniThinkerForConditionalGeneration"],
    model_types: &["qwen2_5_omni", "qwen2_5_omni_thinker"],
    defaults: r#"{"vocab_size": 152064, "intermediate_size": 18944, "max_position_embeddings": 32768,
        "hidden_size": 3584, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4,
        "max_window_layers": 28, "sliding_window": 32768, "rope_theta": 1e6}"#,
    ..QWEN2_VL
};
