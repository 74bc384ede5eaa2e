//! The RoPE settings of a configuration, in the spelling of transformers 4 or 5.

use chaski_gguf::Value;

use super::Result;
use super::architecture::Architecture;
use super::config::Keys;
use super::json::Object;

/// Where layers with a window have settings of their own, these are the others'.
pub struct Rope {
    /// The type of scaling.
    pub kind: String,
    pub fields: Object,
    pub base: f64,
    /// The share of a head that turns, and how many values that is.
    pub share: f64,
    pub rotated: u32,
    pub original_context: u32,
    /// How many times longer the context has become.
    pub factor: f64,
    /// The wanted magnitude of queries and keys, over the one that readers work out from the other keys.
    pub correction: f64,
    pub keys: Keys,
}

impl Rope {
    pub fn read(config: &Object, architecture: &Architecture, head_len: u32, context: u32) -> Result<Self> {
        let (rotary, mut keys) = (&architecture.rotary, Keys::new());
        let scaling = config.object("rope_scaling")?;
        let usual = || config.empty().over(&[if scaling.is_some() { "{}" } else { rotary.usual }]);
        let mut fields = config.object("rope_parameters")?.unwrap_or_else(usual);
        if rotary.has_window_base {
            let sliding = fields.section("sliding_attention", &[])?;
            match kind(&sliding)?.as_str() {
                "default" => keys.push(float("rope.freq_base_swa", base(&sliding, config, "rope_local_base_freq")?)),
                kind => return Err(config.unsupported(format!("RoPE of type {kind:?} on sliding-window layers"))),
            }
            fields = fields.section("full_attention", &[])?;
        }
        fields.fields.extend(scaling.into_iter().flat_map(|scaling| scaling.fields));

        let key = "partial_rotary_factor";
        let share = fields.positive(key)?.or(config.positive(key)?).unwrap_or(1.0);
        let rotated = (f64::from(head_len) * share) as u32;
        if share != 1.0 && (!rotary.may_be_partial || share > 1.0 || rotated == 0 || !rotated.is_multiple_of(2)) {
            return Err(config.unsupported(format!("a {} model with {key:?}: {share:?}", architecture.name)));
        }
        let base = base(&fields, config, "rope_theta")?;
        keys.extend([("rope.dimension_count", rotated.into()), float("rope.freq_base", base)]);
        if let Some(usual) = rotary.sections {
            let [time, row, column] = fields.optional("mrope_section")?.unwrap_or(usual).map(i32::from);
            keys.push(("rope.dimension_sections", vec![time, row, column, 0].into()));
        }

        let key = "original_max_position_embeddings";
        let original_context = config.count(key, u32::MAX)?.or(fields.count(key, u32::MAX)?).unwrap_or(context);
        let factor = fields.positive("factor")?.unwrap_or(f64::from(context) / f64::from(original_context));
        let kind = kind(&fields)?;
        let mut rope = Self { kind, fields, base, share, rotated, original_context, factor, correction: 1.0, keys };
        match rope.kind.as_str() {
            "default" => {}
            own if rotary.own_kinds.contains(&own) => {}
            "mrope" if rotary.sections.is_some() => {}
            "linear" => {
                let factor = rope.fields.number("factor")?;
                rope.keys.extend([("rope.scaling.type", "linear".into()), float("rope.scaling.factor", factor)]);
            }
            "yarn" => rope.read_yarn()?,
            kind => return Err(config.unsupported(format!("a {} model with RoPE of type {kind:?}", architecture.name))),
        }
        Ok(rope)
    }

    /// A field for which transformers takes zero as absent.
    pub fn given(&self, key: &str) -> Result<Option<f64>> {
        Ok(self.fields.optional::<f64>(key)?.filter(|&x| x != 0.0))
    }

    /// llama.cpp ignores `yarn_attn_factor`, which would give the magnitude outright.
    pub fn correction_key(&self) -> Option<(&'static str, Value)> {
        (self.correction as f32 != 1.0).then(|| float("rope.scaling.attn_factor", self.correction))
    }

    fn read_yarn(&mut self) -> Result<()> {
        self.keys.extend([
            ("rope.scaling.type", "yarn".into()),
            float("rope.scaling.factor", self.factor),
            ("rope.scaling.original_context_length", self.original_context.into()),
        ]);
        self.keys.extend(self.given("beta_fast")?.map(|beta| float("rope.scaling.yarn_beta_fast", beta)));
        self.keys.extend(self.given("beta_slow")?.map(|beta| float("rope.scaling.yarn_beta_slow", beta)));
        let truncates = self.fields.optional::<bool>("truncate")?;
        self.keys.extend(truncates.map(|truncates| ("rope.scaling.yarn_truncate", truncates.into())));

        let magnitude = |strength| magnitude(self.factor, strength);
        let strengths = self.given("mscale")?.zip(self.given("mscale_all_dim")?);
        let ratio = strengths.map(|(some, all)| magnitude(some) / magnitude(all));
        if let Some(wanted) = self.fields.positive("attention_factor")?.or(ratio) {
            self.correction = wanted / magnitude(1.0);
        }
        Ok(())
    }
}

/// What YaRN multiplies queries and keys by. The usual `strength` is 1.
pub fn magnitude(factor: f64, strength: f64) -> f64 {
    1.0 + 0.1 * strength * factor.ln().max(0.0)
}

pub fn float(key: &'static str, x: f64) -> (&'static str, Value) {
    (key, (x as f32).into())
}

fn kind(rope: &Object) -> Result<String> {
    Ok(rope.optional("rope_type")?.or(rope.optional("type")?).unwrap_or_else(|| "default".to_owned()))
}

fn base(rope: &Object, config: &Object, older_key: &str) -> Result<f64> {
    rope.positive("rope_theta")?.map_or_else(|| config.number(older_key), Ok)
}
