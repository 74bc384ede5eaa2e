//! What sets a family of decoders apart, for an import. The families themselves are in [`super::families`].

use Size::*;

use super::Result;
use super::config::Config;
use super::decoder::Decoder;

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
    /// The family's own names of fields, each with the usual name.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Fields that the GGUF architecture has no place for, with the values that it implies, as JSON.
    pub implied: &'static str,
    /// The field that names the activation, and the names of the one that the GGUF architecture implies.
    pub activation: (&'static str, &'static [&'static str]),
    pub windows: Windows,
    pub rotary: Rotary,
    pub attention_bias: Bias,
    pub output_bias: Bias,
    pub mlp_bias: Bias,
    /// Whether transformers stores the weights of norms less one.
    pub norms_lack_one: bool,
    /// Checks the family's own fields, and adds their keys.
    pub settings: fn(&mut Config) -> Result<()>,
    /// Plans the tensors of a layer.
    pub layer: fn(&mut Decoder) -> Result<()>,
    /// Plans those outside the layers, but for the embedding and the head.
    pub rest: fn(&mut Decoder) -> Result<()>,
}

/// Which layers attend to a sliding window, unless `layer_types` lists them.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    None,
    All,
    /// Those from `max_window_layers` on, if `use_sliding_window` is set.
    Upper,
    /// All but the last of every `sliding_window_pattern`.
    Periodic,
}

/// What a family's RoPE may be.
pub struct Rotary {
    /// What transformers assumes for a configuration with neither `rope_parameters` nor `rope_scaling`, as JSON.
    pub usual: &'static str,
    /// The types of scaling that are left to [`Architecture::settings`].
    pub own_kinds: &'static [&'static str],
    /// Whether GGUF's turns neighbouring pairs, where transformers pairs the two halves of a head.
    pub interleaves_pairs: bool,
    /// Whether `partial_rotary_factor` is heeded.
    pub may_be_partial: bool,
    /// Whether layers with a window have a base of their own.
    pub has_window_base: bool,
    /// For M-RoPE, how many pairs follow time, row and column unless the configuration says otherwise.
    pub sections: Option<[u16; 3]>,
}

impl Rotary {
    pub const PLAIN: Self = Self {
        usual: "{}",
        own_kinds: &[],
        interleaves_pairs: false,
        may_be_partial: false,
        has_window_base: false,
        sections: None,
    };
}

/// When a projection has a bias.
#[derive(Clone, Copy)]
pub enum Bias {
    Never,
    Always,
    /// If this field is set.
    If(&'static str),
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

pub const ATTENTION_NORM: Module = ("input_layernorm", "attn_norm", &[Hidden]);
pub const QUERY: Module = ("self_attn.q_proj", "attn_q", &[Hidden, Queries]);
pub const KEY: Module = ("self_attn.k_proj", "attn_k", &[Hidden, Keys]);
pub const VALUE: Module = ("self_attn.v_proj", "attn_v", &[Hidden, Keys]);
pub const ATTENTION_OUTPUT: Module = ("self_attn.o_proj", "attn_output", &[Queries, Hidden]);
pub const ATTENTION: &[Module] = &[ATTENTION_NORM, QUERY, KEY, VALUE, ATTENTION_OUTPUT];
pub const HEAD_NORMS: &[Module] =
    &[("self_attn.q_norm", "attn_q_norm", &[Head]), ("self_attn.k_norm", "attn_k_norm", &[Head])];
pub const FFN_NORM: Module = ("post_attention_layernorm", "ffn_norm", &[Hidden]);
pub const POST_ATTENTION_NORM: Module = ("post_attention_layernorm", "post_attention_norm", &[Hidden]);
pub const FEED_FORWARD: &[Module] = &[
    ("mlp.gate_proj", "ffn_gate", &[Hidden, FeedForward]),
    ("mlp.up_proj", "ffn_up", &[Hidden, FeedForward]),
    ("mlp.down_proj", "ffn_down", &[FeedForward, Hidden]),
];
pub const OUTPUT_NORM: Module = ("norm", "output_norm", &[Hidden]);

pub const SHARED_DEFAULTS: &str = r#"{"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
    "hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e4, "sliding_window": 4096}"#;

impl Architecture {
    /// What most families have in common.
    pub const PLAIN: Self = Self {
        name: "",
        classes: &[],
        model_types: &[],
        defaults: "{}",
        aliases: &[],
        implied: r#"{"attention_bias": false}"#,
        activation: ("hidden_act", &["silu", "swish"]),
        windows: Windows::None,
        rotary: Rotary::PLAIN,
        attention_bias: Bias::Never,
        output_bias: Bias::Never,
        mlp_bias: Bias::Never,
        norms_lack_one: false,
        settings: |_| Ok(()),
        layer: |layer| layer.modules(&[ATTENTION, FEED_FORWARD, &[FFN_NORM]].concat()),
        rest: |model| model.modules(&[OUTPUT_NORM]),
    };

    /// When the module of this GGUF name has a bias.
    pub fn bias(&self, module: &str) -> Bias {
        match module {
            "attn_q" | "attn_k" | "attn_v" => self.attention_bias,
            "attn_output" => self.output_bias,
            "ffn_gate" | "ffn_up" | "ffn_down" => self.mlp_bias,
            _ => Bias::Never,
        }
    }
}
