//! The settings of one reply.

mod chat;
mod form;

use std::hash::{BuildHasher, RandomState};

use chaski_api::{ChatOptions, Integer, SamplerOrder, SamplingFields, TurnFields};
use chaski_engine::{Request, Stage};

use self::form::FormSource;
use crate::model::Parts;
use crate::{Error, ErrorKind, Result};

/// How a reply is generated.
///
/// By default each token is the likeliest one, so that a question always gets the same answer. A temperature or its
/// range, a filter (top-k, top-p, min-p, typical-p, top-n-sigma, XTC) or Mirostat turns sampling on, with llama.cpp's
/// defaults for the rest. After the logit bias, the stages run in llama.cpp's [order](Self::samplers) too.
#[derive(Clone, Debug, Default)]
pub struct ReplyOptions {
    max_tokens: Option<usize>,
    fields: SamplingFields,
    pub(crate) turn: TurnFields,
    pub(crate) chat_defaults: ChatOptions,
    form: Option<FormSource>,
    adapter_scales: Option<Vec<f32>>,
    max_draft: Option<usize>,
}

impl ReplyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// For the command's flags, and no part of the public API.
    #[doc(hidden)]
    pub fn from_fields(fields: SamplingFields, max_tokens: Option<usize>) -> Self {
        Self { max_tokens, fields, ..Self::default() }
    }

    /// The most tokens in the reply. By default only the context limits it.
    pub fn max_tokens(self, tokens: usize) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// The scale of each [adapter](crate::LoadOptions::adapter) in this reply, in place of those that they were loaded
    /// with. Any that are left over are off.
    pub fn adapter_scales(self, scales: impl IntoIterator<Item = f32>) -> Self {
        Self { adapter_scales: Some(scales.into_iter().collect()), ..self }
    }

    /// The most tokens in a draft, if the model was loaded with drafts; zero for none. The reply is the same.
    pub fn max_draft(self, tokens: usize) -> Self {
        Self { max_draft: Some(tokens), ..self }
    }

    /// Bans the tokens that end a reply, so that it runs to its limit.
    pub fn ignore_eos(mut self, ignore_eos: bool) -> Self {
        self.fields.ignore_eos = Some(ignore_eos);
        self
    }

    /// Divides the logits before a token is drawn. It is 0.8 once sampling is on; zero takes the likeliest token.
    pub fn temperature(mut self, temperature: f32) -> Self {
        self.fields.temperature = Some(temperature);
        self
    }

    /// Lets the temperature move this far either way, upwards as the model is less sure; 0 by default.
    pub fn dynatemp_range(mut self, range: f32) -> Self {
        self.fields.dynatemp_range = Some(range);
        self
    }

    /// Above 1 keeps a dynamic temperature nearer to its lowest; 1 by default.
    pub fn dynatemp_exponent(mut self, exponent: f32) -> Self {
        self.fields.dynatemp_exponent = Some(exponent);
        self
    }

    /// Makes a sampled reply repeatable. Without one, each reply gets a random seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.fields.seed = Some(Integer(seed.into()));
        self
    }

    /// Draws from this many likeliest tokens; 40 by default. Zero keeps all.
    pub fn top_k(mut self, top_k: usize) -> Self {
        self.fields.top_k = Some(top_k.into());
        self
    }

    /// Draws from the fewest likeliest tokens whose probabilities add up to this; 0.95 by default.
    pub fn top_p(mut self, top_p: f32) -> Self {
        self.fields.top_p = Some(top_p);
        self
    }

    /// Draws from the tokens that have at least this share of the likeliest one's probability; 0.05 by default.
    pub fn min_p(mut self, min_p: f32) -> Self {
        self.fields.min_p = Some(min_p);
        self
    }

    /// Draws from the tokens whose surprise is nearest to the entropy, until their probabilities pass this;
    /// 1 by default, which keeps all.
    pub fn typical_p(mut self, typical_p: f32) -> Self {
        self.fields.typical_p = Some(typical_p);
        self
    }

    /// Draws from the logits within this many standard deviations of the highest. By default it keeps all.
    pub fn top_n_sigma(mut self, deviations: f32) -> Self {
        self.fields.top_n_sigma = Some(deviations);
        self
    }

    /// The chance that XTC removes the likeliest tokens from a draw; 0 by default.
    pub fn xtc_probability(mut self, probability: f32) -> Self {
        self.fields.xtc_probability = Some(probability);
        self
    }

    /// Of the tokens that are at least this likely, XTC leaves only the least likely; 0.1 by default.
    pub fn xtc_threshold(mut self, threshold: f32) -> Self {
        self.fields.xtc_threshold = Some(threshold);
        self
    }

    /// The fewest tokens that typical-p, top-p, min-p and XTC may leave.
    pub fn min_keep(mut self, tokens: usize) -> Self {
        self.fields.min_keep = Some(tokens.into());
        self
    }

    /// Divides the positive logit, or multiplies the negative one, of each recent token; 1 by default.
    pub fn repeat_penalty(mut self, penalty: f32) -> Self {
        self.fields.repeat_penalty = Some(penalty);
        self
    }

    /// Subtracted from the logit of each recent token; 0 by default.
    pub fn presence_penalty(mut self, penalty: f32) -> Self {
        self.fields.presence_penalty = Some(penalty);
        self
    }

    /// Subtracted from the logit of each recent token, once for each time that it came; 0 by default.
    pub fn frequency_penalty(mut self, penalty: f32) -> Self {
        self.fields.frequency_penalty = Some(penalty);
        self
    }

    /// How many tokens count as recent for the penalties; 64 by default.
    pub fn penalty_window(mut self, tokens: usize) -> Self {
        self.fields.repeat_last_n = Some(tokens.into());
        self
    }

    /// DRY's penalty on a token that would continue a repeat of earlier text; 0 by default.
    pub fn dry_multiplier(mut self, multiplier: f32) -> Self {
        self.fields.dry_multiplier = Some(multiplier);
        self
    }

    /// Multiplies DRY's penalty for each further token of the repeat; 1.75 by default, and in place of one below 1.
    pub fn dry_base(mut self, base: f32) -> Self {
        self.fields.dry_base = Some(base);
        self
    }

    /// How long a repeat may get before DRY acts; 2 by default.
    pub fn dry_allowed_length(mut self, tokens: usize) -> Self {
        self.fields.dry_allowed_length = Some(tokens.into());
        self
    }

    /// How many tokens of prompt and reply DRY searches; 64 by default.
    pub fn dry_window(mut self, tokens: usize) -> Self {
        self.fields.dry_penalty_last_n = Some(tokens.into());
        self
    }

    /// Up to 64 texts that a repeat cannot reach back over; by default a newline, `:`, `"` and `*`.
    pub fn dry_sequence_breakers(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.dry_sequence_breakers = Some(texts.into_iter().map(Into::into).collect());
        self
    }

    /// Uses Mirostat 1 or 2 in place of the penalties and filters; 0 by default, which is off.
    pub fn mirostat(mut self, version: u8) -> Self {
        self.fields.mirostat = Some(Integer(version.into()));
        self
    }

    /// The surprise that Mirostat aims for, in bits; 5 by default.
    pub fn mirostat_tau(mut self, tau: f32) -> Self {
        self.fields.mirostat_tau = Some(tau);
        self
    }

    /// Mirostat's learning rate; 0.1 by default.
    pub fn mirostat_eta(mut self, eta: f32) -> Self {
        self.fields.mirostat_eta = Some(eta);
        self
    }

    /// Runs only these stages, up to 16, in this order. An unknown name is skipped with a warning. The default is
    /// `penalties`, `dry`, `top_n_sigma`, `top_k`, `typ_p`, `top_p`, `min_p`, `xtc`, `temperature`.
    pub fn samplers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.samplers = Some(SamplerOrder::Names(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Adds `bias` to a token's logit. Minus infinity bans the token.
    pub fn logit_bias(mut self, token: u32, bias: f32) -> Self {
        self.fields.logit_bias.get_or_insert_default().push(token, bias);
        self
    }

    fn asks_for_sampling(&self) -> bool {
        let SamplingFields { top_k, top_p, min_p, typical_p, top_n_sigma, xtc_probability, .. } = self.fields;
        let SamplingFields { temperature, dynatemp_range, mirostat, .. } = self.fields;
        [temperature, dynatemp_range, top_p, min_p, typical_p, top_n_sigma, xtc_probability].iter().any(Option::is_some)
            || top_k.is_some()
            || mirostat.is_some_and(|version| version.0 > 0)
    }

    fn adapters(&self, loaded: &[f32]) -> Result<Vec<f32>> {
        let scales = self.adapter_scales.as_deref().unwrap_or(loaded);
        if scales.len() > loaded.len() || !scales.iter().all(|scale| scale.is_finite()) {
            let cause = format!("the model has {} adapters; give at most one finite scale for each", loaded.len());
            return Err(Error::unnamed(ErrorKind::InvalidInput, cause));
        }
        Ok(scales.to_vec())
    }

    pub(crate) fn request(&self, prompt: Vec<u32>, model: &Parts) -> Result<Request> {
        let (tokenizer, adapters) = (model.language.tokenizer(), self.adapters(&model.adapter_scales)?);
        let resolved = self.fields.resolve_as_given(tokenizer, RandomState::new().hash_one(()));
        let mut sampling = resolved.map_err(|cause| Error::unnamed(ErrorKind::InvalidInput, cause))?;
        if !self.asks_for_sampling() {
            sampling.temperature = 0.0;
            // An order that leaves the temperature out would still draw at random.
            if !sampling.stages.contains(&Stage::Temperature) {
                sampling.stages.push(Stage::Temperature);
            }
        }
        let (temperature, seed) = (sampling.temperature, sampling.seed);
        tracing::info!(prompt_tokens = prompt.len(), %temperature, seed, "starting a reply");
        let stop_tokens = tokenizer.end_of_generation().to_vec();
        let Self { max_tokens, max_draft, .. } = *self;
        let boundaries = model.language.boundaries(&prompt);
        Ok(Request { prompt, boundaries, max_tokens, sampling, stop_tokens, adapters, max_draft, ..Request::default() })
    }
}

#[test]
fn filters_ask_for_sampling_and_penalties_do_not() {
    let new = ReplyOptions::new;
    let filters = [new().typical_p(0.5), new().top_n_sigma(1.0), new().xtc_probability(0.5)];
    assert!(filters.iter().chain(&[new().dynatemp_range(0.5), new().mirostat(2)]).all(ReplyOptions::asks_for_sampling));
    assert!(!new().dry_multiplier(0.8).repeat_penalty(1.1).mirostat(0).min_keep(2).seed(1).asks_for_sampling());
}
