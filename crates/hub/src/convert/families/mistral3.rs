//! Mistral Small 3 and Ministral 3. Their checkpoints also hold a Pixtral tower.

use super::llama::MISTRAL;
use crate::convert::Result;
use crate::convert::architecture::{Architecture, Rotary};
use crate::convert::config::Config;
use crate::convert::rope::{self, float};

/// The wrapper, around a Mistral.
pub const MISTRAL3: Architecture = Architecture {
    name: "mistral3",
    classes: &["Mistral3ForConditionalGeneration"],
    model_types: &["mistral3"],
    defaults: r#"{"vocab_size": 32000, "intermediate_size": 14336, "max_position_embeddings": 131072,
        "num_key_value_heads": 8, "tie_word_embeddings": true}"#,
    rotary: Rotary { interleaves_pairs: true, ..Rotary::PLAIN },
    settings: Architecture::PLAIN.settings,
    ..MISTRAL
};

pub const MINISTRAL3: Architecture = Architecture {
    classes: &["Ministral3ForCausalLM", "Ministral3Model"],
    model_types: &["ministral3"],
    // As in the wrapper, where these usually are, the head is tied unless the checkpoint has one.
    defaults: r#"{"vocab_size": 131072, "intermediate_size": 14336, "max_position_embeddings": 262144,
        "num_hidden_layers": 34, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
        "sliding_window": null, "tie_word_embeddings": true}"#,
    rotary: Rotary {
        usual: r#"{"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
            "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}"#,
        ..MISTRAL3.rotary
    },
    settings,
    ..MISTRAL3
};

fn settings(config: &mut Config) -> Result<()> {
    if let Some(strength) = config.rope.given("mscale_all_dim")?.filter(|_| config.rope.kind == "yarn") {
        config.keys.push(float("rope.scaling.yarn_log_multiplier", strength));
        // With that key, readers divide the usual magnitude by this much.
        config.rope.correction *= rope::magnitude(config.rope.factor, strength);
    }
    if let Some(beta) = config.rope.given("llama_4_scaling_beta")? {
        config.keys.push(float("attention.temperature_scale", beta));
        config.keys.push(("rope.scaling.original_context_length", config.rope.original_context.into()));
    }
    Ok(())
}
