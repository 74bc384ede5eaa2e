//! Options that stand in for a file's metadata.

use std::borrow::Cow;

use chaski_gguf::{Gguf, Value};

use crate::LoadOptions;

/// llama.cpp's RoPE and YaRN settings. Each that is given replaces the file's.
#[derive(Clone, Debug, Default)]
pub struct RopeOptions {
    /// `none`, `linear` or `yarn`.
    pub scaling: Option<String>,
    /// The factor by which the context is stretched.
    pub factor: Option<f32>,
    /// The base of the frequencies.
    pub base: Option<f32>,
    /// The context that the model was first trained with.
    pub original_context_len: Option<u32>,
    /// How much of YaRN's extrapolation is mixed in.
    pub extrapolation_mix: Option<f32>,
    /// The magnitude of rotated values.
    pub attention_factor: Option<f32>,
    /// Pairs that turn less often than this in the original context are slowed down in full.
    pub beta_slow: Option<f32>,
    /// Pairs that turn more often than this are left alone.
    pub beta_fast: Option<f32>,
}

impl RopeOptions {
    /// What [`scaling`](Self::scaling) may be.
    pub const SCALINGS: [&str; 3] = ["none", "linear", "yarn"];

    /// Without the numbers, such as 0 and -1, that llama.cpp takes for "the model's own".
    pub fn without_blanks(self) -> Self {
        let given = |number: Option<f32>| number.filter(|&number| number > 0.0 || number.is_nan());
        Self {
            scaling: self.scaling,
            factor: given(self.factor),
            base: given(self.base),
            original_context_len: self.original_context_len.filter(|&tokens| tokens > 0),
            extrapolation_mix: self.extrapolation_mix.filter(|mix| !mix.is_sign_negative()),
            // 1 was long llama.cpp's default, and there leaves YaRN's own magnitude in place.
            attention_factor: given(self.attention_factor).filter(|&factor| factor != 1.0),
            beta_slow: given(self.beta_slow),
            beta_fast: given(self.beta_fast),
        }
    }

    /// The factor for llama.cpp's frequency scale, unless that is blank.
    pub fn factor_of(frequency_scale: f32) -> Option<f32> {
        (frequency_scale > 0.0 || frequency_scale.is_nan()).then(|| frequency_scale.recip())
    }
}

/// Reads a metadata value as llama.cpp's users write it: `int:1`, `float:0.5`, `bool:true` or `str:text`.
pub fn typed_value(text: &str) -> Option<Value> {
    match text.split_once(':')? {
        ("int", number) => number.parse::<i64>().ok().map(Value::from),
        ("float", number) => number.parse::<f32>().ok().map(Value::from),
        ("bool", "true" | "1") => Some(true.into()),
        ("bool", "false" | "0") => Some(false.into()),
        ("str", text) => Some(text.to_owned().into()),
        _ => None,
    }
}

impl LoadOptions {
    /// The file as these options would have it.
    pub fn overridden<'a>(&self, gguf: &'a Gguf) -> Cow<'a, Gguf> {
        let mut gguf = Cow::Borrowed(gguf);
        self.overrides.iter().for_each(|(key, value)| gguf.to_mut().metadata.set(key, value.clone()));
        let architecture: String = gguf.metadata.get::<&str>("general.architecture").unwrap_or_default().into();
        let rope = self.rope.clone();
        let settings = [
            ("scaling.type", rope.scaling.map(Value::from)),
            ("scaling.factor", rope.factor.map(Value::from)),
            ("freq_base", rope.base.map(Value::from)),
            ("scaling.original_context_length", rope.original_context_len.map(Value::from)),
            ("scaling.yarn_ext_factor", rope.extrapolation_mix.map(Value::from)),
            ("scaling.yarn_attn_factor", rope.attention_factor.map(Value::from)),
            ("scaling.yarn_beta_slow", rope.beta_slow.map(Value::from)),
            ("scaling.yarn_beta_fast", rope.beta_fast.map(Value::from)),
        ];
        for (key, value) in settings.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            gguf.to_mut().metadata.set(format!("{architecture}.rope.{key}"), value);
        }
        gguf
    }
}
