//! The settings of one reply.

use std::hash::{BuildHasher, RandomState};

use chaski_engine::{Request, Sampling};

/// How a reply is generated. The defaults are llama.cpp's, and so is the order of the stages: logit bias, penalties,
/// top-k, top-p, min-p, temperature.
#[derive(Clone, Debug, Default)]
pub struct ReplyOptions {
    max_tokens: Option<usize>,
    seed: Option<u64>,
    ignore_eos: bool,
    sampling: Sampling,
}

/// Declares a setter for each field of [`Sampling`].
macro_rules! sampling_setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.sampling.$name = $name;
            self
        }
    )*};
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

    /// Makes the reply repeatable. By default each reply gets a random seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Bans the tokens that end a reply, so that it runs to its limit.
    pub fn ignore_eos(self, ignore_eos: bool) -> Self {
        Self { ignore_eos, ..self }
    }

    sampling_setters! {
        /// Divides the logits; 0.8 by default. Zero always takes the likeliest token.
        temperature: f32,
        /// Keeps this many likeliest tokens; 40 by default. Zero keeps all.
        top_k: usize,
        /// Keeps the fewest likeliest tokens whose probabilities add up to this; 0.95 by default.
        top_p: f32,
        /// Keeps the tokens that have at least this share of the likeliest one's probability; 0.05 by default.
        min_p: f32,
        /// Divides the positive logit, or multiplies the negative one, of each recent token; 1 by default.
        repeat_penalty: f32,
        /// Subtracted from the logit of each recent token; 0 by default.
        presence_penalty: f32,
        /// Subtracted from the logit of each recent token, once for each time that it came; 0 by default.
        frequency_penalty: f32,
        /// How many tokens count as recent for the penalties; 64 by default.
        penalty_window: usize,
    }

    /// Adds `bias` to a token's logit. Minus infinity bans the token.
    pub fn logit_bias(mut self, token: u32, bias: f32) -> Self {
        self.sampling.logit_bias.push((token, bias));
        self
    }

    pub(crate) fn request(&self, prompt: Vec<u32>, end_tokens: &[u32]) -> Request {
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        tracing::info!(prompt_tokens = prompt.len(), seed, "starting a reply");
        let mut sampling = Sampling { seed, ..self.sampling.clone() };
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
