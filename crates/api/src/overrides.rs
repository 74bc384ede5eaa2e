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

impl LoadOptions {
    /// The file as these options would have it.
    pub(crate) fn overridden<'a>(&self, gguf: &'a Gguf) -> Cow<'a, Gguf> {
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
