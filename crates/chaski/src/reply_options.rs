//! The settings of one reply.

use std::hash::{BuildHasher, RandomState};

use chaski_engine::{Request, Sampling};

/// How a reply is generated.
///
/// By default each token is the likeliest one, so that a question always gets the same answer. A temperature,
/// top-k, top-p or min-p turns sampling on, with llama.cpp's defaults for the rest. The stages run in llama.cpp's
/// order too: logit bias, penalties, top-k, top-p, min-p, temperature.
#[derive(Clone, Debug, Default)]
pub struct ReplyOptions {
    max_tokens: Option<usize>,
    seed: Option<u64>,
    temperature: Option<f32>,
    ignore_eos: bool,
    /// Its own seed is unused, and its temperature is only the default for a sampled reply.
    sampling: Sampling,
}

impl ReplyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most tokens in the reply. By default only the context limits it.
    pub fn max_tokens(self, tokens: usize) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Bans the tokens that end a reply, so that it runs to its limit.
    pub fn ignore_eos(self, ignore_eos: bool) -> Self {
        Self { ignore_eos, ..self }
    }

    /// Divides the logits before a token is drawn. It is 0.8 once sampling is on; zero turns sampling off.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Makes a sampled reply repeatable. Without one, each reply gets a random seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Draws from this many likeliest tokens; 40 by default. Zero keeps all.
    pub fn top_k(mut self, top_k: usize) -> Self {
        self.sampling.top_k = top_k;
        self.sampled()
    }

    /// Draws from the fewest likeliest tokens whose probabilities add up to this; 0.95 by default.
    pub fn top_p(mut self, top_p: f32) -> Self {
        self.sampling.top_p = top_p;
        self.sampled()
    }

    /// Draws from the tokens that have at least this share of the likeliest one's probability; 0.05 by default.
    pub fn min_p(mut self, min_p: f32) -> Self {
        self.sampling.min_p = min_p;
        self.sampled()
    }

    /// Divides the positive logit, or multiplies the negative one, of each recent token; 1 by default.
    pub fn repeat_penalty(mut self, penalty: f32) -> Self {
        self.sampling.repeat_penalty = penalty;
        self
    }

    /// Subtracted from the logit of each recent token; 0 by default.
    pub fn presence_penalty(mut self, penalty: f32) -> Self {
        self.sampling.presence_penalty = penalty;
        self
    }

    /// Subtracted from the logit of each recent token, once for each time that it came; 0 by default.
    pub fn frequency_penalty(mut self, penalty: f32) -> Self {
        self.sampling.frequency_penalty = penalty;
        self
    }

    /// How many tokens count as recent for the penalties; 64 by default.
    pub fn penalty_window(mut self, tokens: usize) -> Self {
        self.sampling.penalty_window = tokens;
        self
    }

    /// Adds `bias` to a token's logit. Minus infinity bans the token.
    pub fn logit_bias(mut self, token: u32, bias: f32) -> Self {
        self.sampling.logit_bias.push((token, bias));
        self
    }

    fn sampled(self) -> Self {
        Self { temperature: self.temperature.or(Some(self.sampling.temperature)), ..self }
    }

    pub(crate) fn request(&self, prompt: Vec<u32>, end_tokens: &[u32]) -> Request {
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        let temperature = self.temperature.unwrap_or(0.0);
        tracing::info!(prompt_tokens = prompt.len(), %temperature, seed, "starting a reply");
        let mut sampling = Sampling { seed, temperature, ..self.sampling.clone() };
        if self.ignore_eos {
            sampling.logit_bias.extend(end_tokens.iter().map(|&token| (token, f32::NEG_INFINITY)));
        }
        Request {
            prompt,
            max_tokens: self.max_tokens,
            sampling,
            stop_tokens: end_tokens.to_vec(),
            ..Request::default()
        }
    }
}
