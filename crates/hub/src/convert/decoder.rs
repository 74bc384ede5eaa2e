//! The tensors of a decoder.

use super::Result;
use super::architecture::{SHARED_MODULES, Size};
use super::config::Config;
use super::head::Head;
use super::output::{Edit, Planned};
use super::weights::Weights;

const EMBEDDING: &str = "embed_tokens.weight";
const OUTPUT: &str = "lm_head.weight";

/// The embedding comes first.
pub fn plan(config: &Config, head: &Head, weights: &mut Weights) -> Result<Vec<Planned>> {
    let architecture = config.architecture;
    let hidden = config.size(Size::Hidden);
    let table = vec![hidden, config.vocabulary as usize];
    let mut tensors = Vec::new();

    // Tied weights may be stored under either name, or under both.
    let tied = config.fields.flag("tie_word_embeddings")?;
    let embedding = if tied && weights.contains(OUTPUT) && !weights.contains(EMBEDDING) { OUTPUT } else { EMBEDDING };
    let wants_output = match head {
        Head::Logits => !tied || weights.contains(OUTPUT),
        Head::Vectors(_) => weights.contains(OUTPUT),
        _ => false,
    };
    let verdict = match *head {
        // Beside a logit of zero, softmax gives a lone score's sigmoid.
        Head::Score { yes, no } => {
            Some(weights.rows("score.weight", vec![hidden, 1 + usize::from(no.is_some())], [Some(yes), no])?)
        }
        _ => None,
    };

    let mut plan = |from: &str, to: &str, shape: Vec<usize>| {
        let edit = if architecture.norms_lack_one && to.ends_with("norm.weight") {
            Edit::AddOne
        } else if architecture.interleaves_pairs && (to.contains(".attn_q.") || to.contains(".attn_k.")) {
            Edit::Interleave { head_len: config.size(Size::Head) }
        } else {
            Edit::None
        };
        weights.plan(from, to, shape, edit).map(|planned| tensors.push(planned))
    };
    plan(embedding, "token_embd.weight", table.clone())?;
    for layer in 0..config.layers {
        for &(from, to, sizes) in SHARED_MODULES.iter().chain(architecture.modules) {
            let has_bias = config.has_bias(to)?;
            let (from, to) = (format!("layers.{layer}.{from}"), format!("blk.{layer}.{to}"));
            let shape: Vec<_> = sizes.iter().map(|&size| config.size(size)).collect();
            plan(&format!("{from}.weight"), &format!("{to}.weight"), shape.clone())?;
            if has_bias {
                plan(&format!("{from}.bias"), &format!("{to}.bias"), shape[1..].to_vec())?;
            }
        }
    }
    plan("norm.weight", "output_norm.weight", vec![hidden])?;
    if wants_output && embedding != OUTPUT {
        plan(OUTPUT, "output.weight", table)?;
    }
    tensors.extend(verdict.map(|rows| Planned::computed("cls.output.weight", &[hidden, 2], &rows)));
    let divisors = config.rope_divisors.as_ref();
    tensors.extend(divisors.map(|all| Planned::computed("rope_freqs.weight", &[all.len()], all)));
    Ok(tensors)
}
