//! The RoPE settings of a configuration, in the spelling of transformers 4 or 5.

use std::f64::consts::TAU;

use super::Result;
use super::architecture::{Architecture, Windows};
use super::config::Keys;
use super::json::Object;

pub struct Rope {
    pub keys: Keys,
    /// What each frequency is divided by, for Llama 3's scaling.
    pub divisors: Option<Vec<f32>>,
}

pub fn read(config: &Object, architecture: &Architecture, head_len: u32, context: u32) -> Result<Rope> {
    let mut keys = Keys::new();
    let (scaling, mut parameters) = (config.object("rope_scaling")?, config.object("rope_parameters")?);
    if architecture.windows == Windows::Periodic {
        let by_layer_type = parameters.unwrap_or_else(|| config.empty());
        let sliding = by_layer_type.object("sliding_attention")?.unwrap_or_else(|| config.empty());
        match kind(&sliding)?.as_str() {
            "default" => keys.push(float("rope.freq_base_swa", base(&sliding, config, "rope_local_base_freq")?)),
            kind => return Err(config.unsupported(format!("RoPE of type {kind:?} on sliding-window layers"))),
        }
        parameters = by_layer_type.object("full_attention")?;
    }
    let mut rope = parameters.unwrap_or_else(|| config.empty());
    rope.fields.extend(scaling.into_iter().flat_map(|scaling| scaling.fields));

    let key = "partial_rotary_factor";
    if rope.positive(key)?.or(config.positive(key)?).is_some_and(|part| part != 1.0) {
        return Err(config.unsupported(format!("a model with {key:?}")));
    }
    let base = base(&rope, config, "rope_theta")?;
    keys.push(float("rope.freq_base", base));

    if let Some(usual) = architecture.rope_sections {
        let [time, row, column] = rope.optional("mrope_section")?.unwrap_or(usual).map(i32::from);
        keys.push(("rope.dimension_sections", vec![time, row, column, 0].into()));
    }

    let key = "original_max_position_embeddings";
    let original_context = config.count(key, u32::MAX)?.or(rope.count(key, u32::MAX)?).unwrap_or(context);
    let mut divisors = None;
    match kind(&rope)?.as_str() {
        "default" => {}
        "mrope" if architecture.rope_sections.is_some() => {}
        "linear" => {
            let factor = rope.number("factor")?;
            keys.extend([("rope.scaling.type", "linear".into()), float("rope.scaling.factor", factor)]);
        }
        "yarn" => keys.extend(yarn_keys(&rope, original_context, context)?),
        // Only this GGUF architecture has a tensor for the divisors.
        "llama3" if architecture.name == "llama" => {
            divisors = Some(llama3_divisors(&rope, base, head_len, original_context)?);
        }
        kind => return Err(config.unsupported(format!("a {} model with RoPE of type {kind:?}", architecture.name))),
    }
    Ok(Rope { keys, divisors })
}

fn kind(rope: &Object) -> Result<String> {
    Ok(rope.optional("rope_type")?.or(rope.optional("type")?).unwrap_or_else(|| "default".to_owned()))
}

fn base(rope: &Object, config: &Object, older_key: &str) -> Result<f64> {
    rope.positive("rope_theta")?.map_or_else(|| config.number(older_key), Ok)
}

fn float(key: &'static str, x: f64) -> (&'static str, chaski_gguf::Value) {
    (key, (x as f32).into())
}

fn yarn_keys(rope: &Object, original_context: u32, context: u32) -> Result<Keys> {
    if rope.optional("truncate")? == Some(false) {
        return Err(rope.unsupported("YaRN with \"truncate\" off"));
    }
    let factor = rope.positive("factor")?.unwrap_or(f64::from(context) / f64::from(original_context));
    let mut keys = vec![
        ("rope.scaling.type", "yarn".into()),
        float("rope.scaling.factor", factor),
        ("rope.scaling.original_context_length", original_context.into()),
    ];
    // For these fields transformers takes zero as absent.
    let given = |key| Ok(rope.optional::<f64>(key)?.filter(|&x| x != 0.0));
    keys.extend(given("beta_fast")?.map(|beta| float("rope.scaling.yarn_beta_fast", beta)));
    keys.extend(given("beta_slow")?.map(|beta| float("rope.scaling.yarn_beta_slow", beta)));

    let magnitude = |strength: f64| 1.0 + 0.1 * strength * factor.ln().max(0.0);
    let ratio = given("mscale")?.zip(given("mscale_all_dim")?).map(|(some, all)| magnitude(some) / magnitude(all));
    if let Some(wanted) = rope.positive("attention_factor")?.or(ratio) {
        // A correction to the usual magnitude. llama.cpp ignores `yarn_attn_factor`, which would give it outright.
        keys.push(float("rope.scaling.attn_factor", wanted / magnitude(1.0)));
    }
    Ok(keys)
}

/// Pairs that turn seldom within the original context are slowed by `factor`, those that turn often are left alone.
fn llama3_divisors(rope: &Object, base: f64, head_len: u32, original_context: u32) -> Result<Vec<f32>> {
    let factor = rope.number("factor")?;
    let (seldom, often) = (rope.number("low_freq_factor")?, rope.number("high_freq_factor")?);
    let divisor = |pair| {
        let turns = f64::from(original_context) / (TAU * base.powf(f64::from(2 * pair) / f64::from(head_len)));
        let kept = if turns <= seldom { 0.0 } else { ((turns - seldom) / (often - seldom).max(0.0)).min(1.0) };
        (1.0 / (kept + (1.0 - kept) / factor)) as f32
    };
    Ok((0..head_len / 2).map(divisor).collect())
}
