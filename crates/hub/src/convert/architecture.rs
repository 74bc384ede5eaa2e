//! The decoder families that can be imported, and how transformers names their tensors.

use Bias::*;
use Size::*;

/// A family of transformers classes that share a configuration.
pub struct Architecture {
    /// The name in GGUF.
    pub name: &'static str,
    /// Values of `architectures` in the configuration.
    pub classes: &'static [&'static str],
    /// Values of `model_type`, for a configuration that names no class.
    pub model_types: &'static [&'static str],
    /// What transformers assumes for absent fields, as JSON. These go over [`SHARED_DEFAULTS`].
    pub defaults: &'static str,
    /// The field that names the activation, and the names of the one that the GGUF architecture implies.
    pub activation: (&'static str, &'static [&'static str]),
    pub windows: Windows,
    /// The modules of a layer, beyond [`SHARED_MODULES`].
    pub modules: &'static [Module],
    pub attention_bias: Bias,
    pub output_bias: Bias,
    pub mlp_bias: Bias,
    /// Whether GGUF's RoPE turns neighbouring pairs, where transformers pairs the two halves of a head.
    pub interleaves_pairs: bool,
    /// Whether transformers stores the weights of norms less one.
    pub norms_lack_one: bool,
    /// For M-RoPE, how many pairs follow time, row and column unless the configuration says otherwise.
    pub rope_sections: Option<[u16; 3]>,
}

/// Which layers attend to a sliding window, unless `layer_types` lists them.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    None,
    All,
    /// Those from `max_window_layers` on, if `use_sliding_window` is set.
    Upper,
    /// All but the last of every `sliding_window_pattern`. They have a RoPE base of their own.
    Periodic,
}

/// When a projection has a bias.
#[derive(Clone, Copy)]
pub enum Bias {
    Never,
    Always,
    /// If this field is set.
    If(&'static str),
    /// If this field is set, which the GGUF architecture has no place for.
    Refused(&'static str),
}

/// A dimension of a tensor.
#[derive(Clone, Copy)]
pub enum Size {
    Hidden,
    FeedForward,
    Head,
    Queries,
    Keys,
}

/// The name in transformers, the name in GGUF, and the weight's shape with the length of a row first.
pub type Module = (&'static str, &'static str, &'static [Size]);

pub const SHARED_MODULES: &[Module] = &[
    ("input_layernorm", "attn_norm", &[Hidden]),
    ("self_attn.q_proj", "attn_q", &[Hidden, Queries]),
    ("self_attn.k_proj", "attn_k", &[Hidden, Keys]),
    ("self_attn.v_proj", "attn_v", &[Hidden, Keys]),
    ("self_attn.o_proj", "attn_output", &[Queries, Hidden]),
    ("mlp.gate_proj", "ffn_gate", &[Hidden, FeedForward]),
    ("mlp.up_proj", "ffn_up", &[Hidden, FeedForward]),
    ("mlp.down_proj", "ffn_down", &[FeedForward, Hidden]),
];
const FFN_NORM: Module = ("post_attention_layernorm", "ffn_norm", &[Hidden]);
const Q_NORM: Module = ("self_attn.q_norm", "attn_q_norm", &[Head]);
const K_NORM: Module = ("self_attn.k_norm", "attn_k_norm", &[Head]);

pub const SHARED_DEFAULTS: &str = r#"{"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
    "hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e4, "sliding_window": 4096}"#;

const LLAMA: Architecture = Architecture {
    name: "llama",
    classes: &["LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"],
    model_types: &["llama"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 11008, "max_position_embeddings": 2048}"#,
    activation: ("hidden_act", &["silu", "swish"]),
    windows: Windows::None,
    modules: &[FFN_NORM],
    attention_bias: If("attention_bias"),
    output_bias: If("attention_bias"),
    mlp_bias: If("mlp_bias"),
    interleaves_pairs: true,
    norms_lack_one: false,
    rope_sections: None,
};

const MISTRAL: Architecture = Architecture {
    classes: &["MistralForCausalLM", "MistralModel"],
    model_types: &["mistral"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 14336, "max_position_embeddings": 131072,
        "num_key_value_heads": 8}"#,
    windows: Windows::All,
    attention_bias: Never,
    output_bias: Never,
    mlp_bias: Never,
    ..LLAMA
};

const QWEN2: Architecture = Architecture {
    name: "qwen2",
    classes: &["Qwen2ForCausalLM", "Qwen2Model"],
    model_types: &["qwen2"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768,
        "num_key_value_heads": 32, "max_window_layers": 28}"#,
    windows: Windows::Upper,
    attention_bias: Always,
    interleaves_pairs: false,
    ..MISTRAL
};

pub const QWEN3_CLASSIFIER: &str = "Qwen3ForSequenceClassification";

const QWEN3: Architecture = Architecture {
    name: "qwen3",
    classes: &["Qwen3ForCausalLM", "Qwen3Model", QWEN3_CLASSIFIER],
    model_types: &["qwen3"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768,
        "num_key_value_heads": 32, "max_window_layers": 28, "head_dim": 128}"#,
    modules: &[Q_NORM, K_NORM, FFN_NORM],
    attention_bias: Refused("attention_bias"),
    ..QWEN2
};

const GEMMA3: Architecture = Architecture {
    name: "gemma3",
    classes: &["Gemma3ForCausalLM", "Gemma3ForConditionalGeneration", "Gemma3TextModel"],
    model_types: &["gemma3_text", "gemma3"],
    defaults: r#"{"vocab_size": 262208, "intermediate_size": 9216, "max_position_embeddings": 131072,
        "hidden_size": 2304, "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
        "head_dim": 256, "query_pre_attn_scalar": 256, "hidden_activation": "gelu_pytorch_tanh",
        "tie_word_embeddings": true, "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4}"#,
    activation: ("hidden_activation", &["gelu_pytorch_tanh", "gelu_new"]),
    windows: Windows::Periodic,
    modules: &[
        Q_NORM,
        K_NORM,
        ("post_attention_layernorm", "post_attention_norm", &[Hidden]),
        ("pre_feedforward_layernorm", "ffn_norm", &[Hidden]),
        ("post_feedforward_layernorm", "post_ffw_norm", &[Hidden]),
    ],
    norms_lack_one: true,
    ..QWEN3
};

const QWEN2_VL: Architecture = Architecture {
    name: "qwen2vl",
    classes: &["Qwen2VLForConditionalGeneration", "Qwen2_5_VLForConditionalGeneration"],
    model_types: &["qwen2_vl", "qwen2_5_vl"],
    defaults: r#"{"vocab_size": 152064, "intermediate_size": 29568, "max_position_embeddings": 32768,
        "hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
        "max_window_layers": 80, "rms_norm_eps": 1e-5, "rope_theta": 1e6}"#,
    rope_sections: Some([16, 24, 24]),
    ..QWEN2
};

const QWEN25_OMNI: Architecture = Architecture {
    classes: &["Qwen2_5OmniModel", "Qwen2_5OmniForConditionalGeneration", "Qwen2_5OmniThinkerForConditionalGeneration"],
    model_types: &["qwen2_5_omni", "qwen2_5_omni_thinker"],
    defaults: r#"{"vocab_size": 152064, "intermediate_size": 18944, "max_position_embeddings": 32768,
        "hidden_size": 3584, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4,
        "max_window_layers": 28, "sliding_window": 32768, "rope_theta": 1e6}"#,
    ..QWEN2_VL
};

const QWEN3_VL: Architecture = Architecture {
    name: "qwen3vl",
    classes: &["Qwen3VLForConditionalGeneration"],
    model_types: &["qwen3_vl"],
    defaults: r#"{"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 128000,
        "num_key_value_heads": 32, "head_dim": 128, "rope_theta": 5e5}"#,
    windows: Windows::None,
    rope_sections: Some([24, 20, 20]),
    ..QWEN3
};

pub static ARCHITECTURES: [Architecture; 8] = [LLAMA, MISTRAL, QWEN2, QWEN3, GEMMA3, QWEN2_VL, QWEN25_OMNI, QWEN3_VL];

impl Architecture {
    /// When the module of this GGUF name has a bias.
    pub fn bias(&self, module: &str) -> Bias {
        match module {
            "attn_q" | "attn_k" | "attn_v" => self.attention_bias,
            "attn_output" => self.output_bias,
            "ffn_gate" | "ffn_up" | "ffn_down" => self.mlp_bias,
            _ => Never,
        }
    }
}
