//! From a file's RoPE settings to a frequency for each pair.

use std::f64::consts::TAU;

use chaski_graph::{Growth, Pairing, Rope, Rotation};

use crate::transformer::Transformer;
use crate::{Error, Result};

pub const ROTATED: &str = "rope.dimension_count";
pub const LOG_MULTIPLIER: &str = "rope.scaling.yarn_log_multiplier";
const BASE: &str = "rope.freq_base";
const KIND: &str = "rope.scaling.type";
const MIX: &str = "rope.scaling.yarn_ext_factor";
const LONG_FACTORS: &str = "rope_factors_long.weight";
const SHORT_FACTORS: &str = "rope_factors_short.weight";
const DEFAULT_BASE: f32 = 10_000.0;
/// The table is made before any tensor has vouched for its size.
const MAX_ROTATED: usize = 1 << 14;

/// How a family does YaRN where its file does not say.
#[derive(Clone, Copy)]
pub struct Yarn {
    /// Whether the blend starts and ends at whole pairs.
    pub truncates: bool,
    /// In place of the paper's.
    pub magnitude: Option<f32>,
}

impl Yarn {
    pub const USUAL: Self = Self { truncates: true, magnitude: None };
}

/// The RoPE of Gemma's layers with a window, which has a base of its own and no scaling.
pub fn local(model: &Transformer, head_len: usize) -> Result<Rope> {
    const OWN: &str = "rope.dimension_count_swa";
    let has_own = head_len != model.attention.key_len || model.settings.optional_size(OWN)?.is_some();
    unscaled(model, head_len, if has_own { OWN } else { ROTATED }, "rope.freq_base_swa", Pairing::Halves)
}

/// RoPE with the model's own base and scaling.
pub fn scaled(model: &Transformer, pairing: Pairing) -> Result<Rope> {
    scaled_with(model, pairing, Yarn::USUAL)
}

pub fn scaled_with(model: &Transformer, pairing: Pairing, family: Yarn) -> Result<Rope> {
    let settings = &model.settings;
    let mut rope = unscaled(model, model.attention.key_len, ROTATED, BASE, pairing)?;
    let (factor, mix) = factor_and_mix(model)?;
    if mix == 0.0 {
        rope.rotations.iter_mut().for_each(|rotation| rotation.frequency /= factor);
    } else {
        let truncates = settings.optional("rope.scaling.yarn_truncate")?.unwrap_or(family.truncates);
        yarn(model, factor, mix, truncates, &mut rope.rotations)?;
        rope.magnitude = family.magnitude.unwrap_or(magnitude(model, 1.0)?);
    }
    rope.magnitude = settings.enabled("rope.scaling.yarn_attn_factor")?.unwrap_or(rope.magnitude);
    if let Some(divisors) = divisors(model, rope.rotations.len())? {
        rope.rotations.iter_mut().zip(divisors).for_each(|(rotation, divisor)| rotation.frequency /= divisor);
    }
    rope.magnitude *= settings.enabled("rope.scaling.attn_factor")?.unwrap_or(1.0);
    Ok(rope)
}

/// YaRN's `1 + 0.1 × weight × ln(factor)`, or one without YaRN.
pub fn magnitude(model: &Transformer, weight: f32) -> Result<f32> {
    let (factor, mix) = factor_and_mix(model)?;
    Ok(if mix == 0.0 { 1.0 } else { 1.0 + 0.1 * weight * factor.max(1.0).ln() })
}

/// How queries grow with their position.
pub fn growth(model: &Transformer) -> Result<Option<Growth>> {
    let Some(rate) = model.settings.enabled("attention.temperature_scale")? else { return Ok(None) };
    let period = model.settings.size("attention.temperature_length", Some(original_context_len(model)?))?;
    Ok(Some(Growth { rate, period: period as u32 }))
}

/// Whether the model has LongRoPE's two sets of factors, and is loaded for a context that takes the long one.
pub fn is_long(model: &Transformer) -> Result<bool> {
    Ok(model.weights.has(LONG_FACTORS) && model.loaded_context_len > original_context_len(model)?)
}

fn unscaled(model: &Transformer, head_len: usize, rotated_key: &str, base_key: &str, pairing: Pairing) -> Result<Rope> {
    let rotated = model.settings.size(rotated_key, Some(head_len))?;
    let rule = format!("even, and at most the head length and {MAX_ROTATED}");
    model.settings.require(rotated_key, rotated % 2 == 0 && rotated <= head_len.min(MAX_ROTATED), &rule)?;
    let base = f64::from(model.settings.positive(base_key, Some(DEFAULT_BASE))?);
    let rotation = |pair| Rotation { frequency: base.powf(-2.0 * pair as f64 / rotated as f64) as f32, axis: 0 };
    Ok(Rope { head_len, pairing, rotations: (0..rotated / 2).map(rotation).collect(), magnitude: 1.0, growth: None })
}

fn original_context_len(model: &Transformer) -> Result<usize> {
    model.settings.size("rope.scaling.original_context_length", Some(model.context_len))
}

fn factor_and_mix(model: &Transformer) -> Result<(f32, f32)> {
    let settings = &model.settings;
    let factor = settings.enabled("rope.scaling.factor")?.or(settings.enabled("rope.scale_linear")?).unwrap_or(1.0);
    let (factor, usual_mix) = match settings.optional(KIND)?.unwrap_or("linear") {
        "longrope" if !model.weights.has(LONG_FACTORS) => {
            return Err(settings.fault(KIND, "another in a file without LongRoPE's factors"));
        }
        "none" | "longrope" => (1.0, 0.0),
        "linear" => (factor, 0.0),
        "yarn" => (factor, 1.0),
        other => return Err(Error::Unsupported(format!("RoPE scaling of the type {other:?}"))),
    };
    // A negative mix stands for the type's own.
    let mix = settings.optional(MIX)?.filter(|mix: &f32| !mix.is_sign_negative()).unwrap_or(usual_mix);
    settings.require(MIX, mix.is_finite(), "a finite number")?;
    Ok((factor, mix))
}

/// LongRoPE, Llama 3's scaling and Gemma 4's pairs that stand still all arrive as one divisor for each pair.
fn divisors(model: &Transformer, pairs: usize) -> Result<Option<Vec<f32>>> {
    let weights = &model.weights;
    if !weights.has(LONG_FACTORS) {
        return weights.optional_vector("rope_freqs.weight", pairs);
    }
    let (long, short) = (weights.vector(LONG_FACTORS, pairs)?, weights.vector(SHORT_FACTORS, pairs)?);
    Ok(Some(if is_long(model)? { long } else { short }))
}

/// YaRN keeps the pairs that turn often in the original context, slows down those that hardly turn, and blends between.
/// `mix` is how much of that it does: at zero, all pairs are slowed down.
fn yarn(model: &Transformer, factor: f32, mix: f32, truncates: bool, rotations: &mut [Rotation]) -> Result<()> {
    let settings = &model.settings;
    let (original, pairs) = (original_context_len(model)? as f64, rotations.len() as f64);
    let base = f64::from(settings.positive(BASE, Some(DEFAULT_BASE))?);
    let pair_that_turns = |times: f32| pairs * (original / (f64::from(times) * TAU)).ln() / base.ln();
    let first = pair_that_turns(settings.positive("rope.scaling.yarn_beta_fast", Some(32.0))?).max(0.0);
    let last = pair_that_turns(settings.positive("rope.scaling.yarn_beta_slow", Some(1.0))?).min(2.0 * pairs - 1.0);
    let (first, last) = if truncates { (first.floor(), last.ceil()) } else { (first, last) };
    for (pair, rotation) in rotations.iter_mut().enumerate() {
        let kept = mix * (1.0 - ((pair as f64 - first) / (last - first).max(1e-3)).clamp(0.0, 1.0) as f32);
        rotation.frequency *= kept + (1.0 - kept) / factor;
    }
    Ok(())
}
