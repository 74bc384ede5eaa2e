//! From a file's RoPE settings to a frequency for each pair.

use std::f64::consts::TAU;

use chaski_graph::{Pairing, Rope, Rotation};

use crate::transformer::Transformer;
use crate::{Error, Result};

const DEFAULT_BASE: f32 = 10_000.0;
const MIX: &str = "rope.scaling.yarn_ext_factor";

/// RoPE with the base under `base_key`, and no scaling.
pub fn unscaled(model: &Transformer, base_key: &str, pairing: Pairing) -> Result<Rope> {
    const KEY: &str = "rope.dimension_count";
    let head_len = model.attention.key_len;
    let rotated = model.settings.size(KEY, Some(head_len))?;
    model.settings.require(KEY, rotated % 2 == 0 && rotated <= head_len, "even, and at most the head length")?;
    let base = f64::from(model.settings.positive(base_key, Some(DEFAULT_BASE))?);
    let rotation = |pair| Rotation { frequency: base.powf(-2.0 * pair as f64 / rotated as f64) as f32, axis: 0 };
    Ok(Rope { head_len, pairing, rotations: (0..rotated / 2).map(rotation).collect(), magnitude: 1.0, growth: None })
}

/// RoPE with the model's own base and scaling.
pub fn scaled(model: &Transformer, pairing: Pairing) -> Result<Rope> {
    let settings = &model.settings;
    let mut rope = unscaled(model, "rope.freq_base", pairing)?;
    let factor = settings.enabled("rope.scaling.factor")?.or(settings.enabled("rope.scale_linear")?).unwrap_or(1.0);
    let (factor, usual_mix) = match settings.optional("rope.scaling.type")?.unwrap_or("linear") {
        "none" => (1.0, 0.0),
        "linear" => (factor, 0.0),
        "yarn" => (factor, 1.0),
        other => return Err(Error::Unsupported(format!("RoPE scaling of the type {other:?}"))),
    };
    // A negative mix stands for the type's own.
    let mix = settings.optional(MIX)?.filter(|mix: &f32| !mix.is_sign_negative()).unwrap_or(usual_mix);
    settings.require(MIX, mix.is_finite(), "a finite number")?;
    if mix == 0.0 {
        rope.rotations.iter_mut().for_each(|rotation| rotation.frequency /= factor);
    } else {
        yarn(model, factor, mix, &mut rope)?;
    }
    rope.magnitude = settings.enabled("rope.scaling.yarn_attn_factor")?.unwrap_or(rope.magnitude);
    // Llama 3's scaling arrives as one divisor for each pair.
    if let Some(divisors) = model.weights.optional_vector("rope_freqs.weight", rope.rotations.len())? {
        rope.rotations.iter_mut().zip(divisors).for_each(|(rotation, divisor)| rotation.frequency /= divisor);
    }
    rope.magnitude *= settings.enabled("rope.scaling.attn_factor")?.unwrap_or(1.0);
    Ok(rope)
}

/// YaRN keeps the pairs that turn often in the original context, slows down those that hardly turn, and blends between.
/// `mix` is how much of that it does: at zero, all pairs are slowed down.
fn yarn(model: &Transformer, factor: f32, mix: f32, rope: &mut Rope) -> Result<()> {
    let settings = &model.settings;
    let original = settings.size("rope.scaling.original_context_length", Some(model.context_len))? as f64;
    let base = f64::from(settings.positive("rope.freq_base", Some(DEFAULT_BASE))?);
    let pairs = rope.rotations.len() as f64;
    let pair_that_turns = |times: f32| pairs * (original / (f64::from(times) * TAU)).ln() / base.ln();
    let first = pair_that_turns(settings.positive("rope.scaling.yarn_beta_fast", Some(32.0))?).floor().max(0.0);
    let last =
        pair_that_turns(settings.positive("rope.scaling.yarn_beta_slow", Some(1.0))?).ceil().min(2.0 * pairs - 1.0);
    for (pair, rotation) in rope.rotations.iter_mut().enumerate() {
        let kept = mix * (1.0 - ((pair as f64 - first) / (last - first).max(1e-3)).clamp(0.0, 1.0) as f32);
        rotation.frequency *= kept + (1.0 - kept) / factor;
    }
    rope.magnitude = 1.0 + 0.1 * factor.max(1.0).ln();
    Ok(())
}
