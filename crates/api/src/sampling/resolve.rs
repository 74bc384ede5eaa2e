//! From fields to the engine's settings, and back.

use chaski_engine::{Breakers, Dry, Error, Mirostat, MirostatVersion, Sampling};
use chaski_text::{Token, Tokenizer};

use super::breakers::{self, DEFAULT_BREAKERS};
use super::{Integer, InvalidField, LogitBias, SamplerOrder, SamplingFields};

const RANDOM_SEED: Integer = Integer(-1);
/// llama.cpp keeps a seed in 32 bits, and clients send back what it shows them.
const RANDOM_SEED_UNSIGNED: Integer = Integer(u32::MAX as i128);

impl SamplingFields {
    /// The settings as llama-server would take them: absent fields have its defaults, numbers are clamped to their
    /// ranges, and a bias on an unknown token is dropped. With DRY on, this reads the whole vocabulary.
    pub fn resolve(&self, tokenizer: &Tokenizer, random_seed: u64) -> Result<Sampling, InvalidField> {
        self.logit_bias.iter().try_for_each(LogitBias::check_size)?;
        let mut sampling = self.resolve_as_given(tokenizer, random_seed)?;
        if self.seed == Some(RANDOM_SEED_UNSIGNED) {
            sampling.seed = random_seed;
        }
        let Sampling { temperature, top_p, min_p, xtc_probability, xtc_threshold, logit_bias, .. } = &mut sampling;
        *temperature = temperature.clamp(0.0, f32::MAX);
        for share in [top_p, min_p, xtc_probability, xtc_threshold] {
            *share = share.clamp(0.0, 1.0);
        }
        logit_bias.retain(|&(token, _)| (token as usize) < tokenizer.vocab_size());
        sampling.check().map_err(Self::blame)?;
        Ok(sampling)
    }

    /// Like [`resolve`](Self::resolve), but a value out of range is left for the engine to refuse, and only -1 asks
    /// for a random seed.
    pub fn resolve_as_given(&self, tokenizer: &Tokenizer, random_seed: u64) -> Result<Sampling, InvalidField> {
        let default = Sampling::default();
        Ok(Sampling {
            seed: self.seed.filter(|&seed| seed != RANDOM_SEED).map_or(random_seed, |seed| seed.0 as u64),
            temperature: self.temperature.unwrap_or(default.temperature),
            dynatemp_range: self.dynatemp_range.unwrap_or(default.dynatemp_range),
            dynatemp_exponent: self.dynatemp_exponent.unwrap_or(default.dynatemp_exponent),
            top_k: self.top_k.map_or(default.top_k, |k| k.count().unwrap_or(0)),
            top_p: self.top_p.unwrap_or(default.top_p),
            min_p: self.min_p.unwrap_or(default.min_p),
            typical_p: self.typical_p.unwrap_or(default.typical_p),
            top_n_sigma: self.top_n_sigma.unwrap_or(default.top_n_sigma),
            xtc_probability: self.xtc_probability.unwrap_or(default.xtc_probability),
            xtc_threshold: self.xtc_threshold.unwrap_or(default.xtc_threshold),
            min_keep: count("min_keep", self.min_keep, default.min_keep)?,
            penalty_window: self.repeat_last_n.map_or(default.penalty_window, window),
            repeat_penalty: self.repeat_penalty.unwrap_or(default.repeat_penalty),
            presence_penalty: self.presence_penalty.unwrap_or(default.presence_penalty),
            frequency_penalty: self.frequency_penalty.unwrap_or(default.frequency_penalty),
            dry: self.dry(tokenizer)?,
            mirostat: self.mirostat(),
            stages: self.samplers.as_ref().map_or(Ok(default.stages), SamplerOrder::stages)?,
            logit_bias: self.biases(tokenizer),
        })
    }

    /// Every field, with the value that it has in `resolved`, which these fields gave.
    pub fn shown(&self, resolved: &Sampling) -> Self {
        let Sampling { dry, mirostat, .. } = resolved;
        let window = |tokens: usize| if tokens == usize::MAX { Integer(-1) } else { tokens.into() };
        Self {
            seed: Some(Integer(resolved.seed.into())),
            temperature: Some(resolved.temperature),
            dynatemp_range: Some(resolved.dynatemp_range),
            dynatemp_exponent: Some(resolved.dynatemp_exponent),
            top_k: Some(resolved.top_k.into()),
            top_p: Some(resolved.top_p),
            min_p: Some(resolved.min_p),
            typical_p: Some(resolved.typical_p),
            top_n_sigma: Some(resolved.top_n_sigma),
            xtc_probability: Some(resolved.xtc_probability),
            xtc_threshold: Some(resolved.xtc_threshold),
            min_keep: Some(resolved.min_keep.into()),
            repeat_last_n: Some(window(resolved.penalty_window)),
            repeat_penalty: Some(resolved.repeat_penalty),
            presence_penalty: Some(resolved.presence_penalty),
            frequency_penalty: Some(resolved.frequency_penalty),
            dry_multiplier: Some(dry.multiplier),
            dry_base: Some(dry.base),
            dry_allowed_length: Some(dry.allowed_length.into()),
            dry_penalty_last_n: Some(window(dry.window)),
            dry_sequence_breakers: self.dry_sequence_breakers.clone().or(Some(DEFAULT_BREAKERS.map(Into::into).into())),
            mirostat: Some(Integer(mirostat.version as i128)),
            mirostat_tau: Some(mirostat.tau),
            mirostat_eta: Some(mirostat.eta),
            samplers: Some(SamplerOrder::of(&resolved.stages)),
            ignore_eos: Some(self.ignore_eos == Some(true)),
            logit_bias: Some(resolved.logit_bias.iter().copied().collect()),
        }
    }

    fn dry(&self, tokenizer: &Tokenizer) -> Result<Dry, InvalidField> {
        let default = Dry::default();
        let multiplier = self.dry_multiplier.unwrap_or(default.multiplier);
        let texts = self.dry_sequence_breakers.as_deref().map_or(Ok(DEFAULT_BREAKERS.into()), breakers::distinct)?;
        Ok(Dry {
            multiplier,
            base: self.usable_dry_base().unwrap_or(default.base),
            allowed_length: count("dry_allowed_length", self.dry_allowed_length, default.allowed_length)?,
            window: self.dry_penalty_last_n.map_or(default.window, window),
            breakers: if multiplier == 0.0 { Breakers::default() } else { breakers::find(&texts, tokenizer) }.into(),
        })
    }

    fn mirostat(&self) -> Mirostat {
        let default = Mirostat::default();
        Mirostat {
            version: match self.mirostat {
                None | Some(Integer(..=0)) => MirostatVersion::Off,
                Some(Integer(1)) => MirostatVersion::One,
                Some(Integer(2..)) => MirostatVersion::Two,
            },
            tau: self.mirostat_tau.unwrap_or(default.tau),
            eta: self.mirostat_eta.unwrap_or(default.eta),
        }
    }

    fn biases(&self, tokenizer: &Tokenizer) -> Vec<(Token, f32)> {
        let mut biases = self.logit_bias.as_ref().map(|biases| biases.by_token(tokenizer)).unwrap_or_default();
        let ends = if self.ignore_eos == Some(true) { tokenizer.end_of_generation() } else { &[] };
        biases.extend(ends.iter().chain(tokenizer.suppressed()).map(|&token| (token, f32::NEG_INFINITY)));
        biases
    }

    fn blame(error: Error) -> InvalidField {
        let name = if let Error::Setting { field, .. } = error { field } else { "samplers" };
        InvalidField { name, message: error.to_string() }
    }
}

/// A negative window is the whole history.
fn window(tokens: Integer) -> usize {
    tokens.count().unwrap_or(usize::MAX)
}

fn count(name: &'static str, value: Option<Integer>, default: usize) -> Result<usize, InvalidField> {
    let Some(value) = value else { return Ok(default) };
    value.count().ok_or_else(|| InvalidField { name, message: format!("{name} is {}, but must be 0 or more", value.0) })
}
