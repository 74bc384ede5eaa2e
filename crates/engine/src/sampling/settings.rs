//! The settings of sampling, and which of them mean nothing.

use chaski_graph::Token;

use super::{Dry, Mirostat, Stage};
use crate::{Error, Result};

/// How tokens are chosen. The defaults are llama.cpp's.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// Divides the logits. Zero or less always takes the best token.
    pub temperature: f32,
    /// Lets the temperature move this far either way, upwards as the model is less sure. Zero or less is off.
    pub dynatemp_range: f32,
    /// The power to which the entropy, as a share of the highest possible, is raised for that.
    pub dynatemp_exponent: f32,
    /// Keeps this many best tokens. Zero keeps all.
    pub top_k: usize,
    /// Keeps the fewest best tokens whose probabilities add up to this.
    pub top_p: f32,
    /// Keeps the tokens that have at least this share of the best one's probability.
    pub min_p: f32,
    /// Keeps the tokens whose surprise is nearest to the entropy, until their probabilities pass this. 1 is off.
    pub typical_p: f32,
    /// Keeps the logits within this many standard deviations of the best. Zero or less is off.
    pub top_n_sigma: f32,
    /// The chance that XTC acts on a draw.
    pub xtc_probability: f32,
    /// Of the tokens that are at least this likely, XTC leaves only the least likely. Above 0.5 is off.
    pub xtc_threshold: f32,
    /// The fewest tokens that typical-p, top-p, min-p and XTC may leave.
    pub min_keep: usize,
    /// Divides the positive logit, or multiplies the negative one, of each recent token.
    pub repeat_penalty: f32,
    /// Subtracted from the logit of each recent token.
    pub presence_penalty: f32,
    /// Subtracted from the logit of each recent token, once for each time that it came.
    pub frequency_penalty: f32,
    /// How many tokens, of prompt and reply, count as recent.
    pub penalty_window: usize,
    /// The penalty on repeating a sequence.
    pub dry: Dry,
    /// When it is on, it takes the place of `stages`.
    pub mirostat: Mirostat,
    /// What runs between the bias and the draw, in order. Settings of other stages have no effect.
    pub stages: Vec<Stage>,
    /// Added to these tokens' logits. Minus infinity bans a token.
    pub logit_bias: Vec<(Token, f32)>,
    /// Starts the request's own random stream.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            temperature: 0.8,
            dynatemp_range: 0.0,
            dynatemp_exponent: 1.0,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.05,
            typical_p: 1.0,
            top_n_sigma: -1.0,
            xtc_probability: 0.0,
            xtc_threshold: 0.1,
            min_keep: 0,
            repeat_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            penalty_window: 64,
            dry: Dry::default(),
            mirostat: Mirostat::default(),
            stages: Stage::ALL.to_vec(),
            logit_bias: Vec::new(),
            seed: 0,
        }
    }
}

impl Sampling {
    pub(super) fn is_greedy(&self) -> bool {
        self.temperature <= 0.0 && self.dynatemp_range <= 0.0
    }

    /// Refuses settings that mean nothing.
    pub fn check(&self) -> Result<()> {
        type Rule = (fn(f32) -> bool, &'static str);
        const NUMBER: Rule = (|x| !x.is_nan(), "a number");
        const FINITE: Rule = (f32::is_finite, "a finite number");
        const SHARE: Rule = (|x| (0.0..=1.0).contains(&x), "between 0 and 1");
        const POSITIVE: Rule = (|x| x.is_normal() && x > 0.0, "above 0");
        const GROWING: Rule = (|x| x >= 1.0, "at least 1");
        const BIAS: Rule = (|x| x < f32::INFINITY, "finite, or -inf");
        let settings = [
            ("temperature", "the temperature", self.temperature, FINITE),
            ("dynatemp_range", "the dynatemp range", self.dynatemp_range, NUMBER),
            ("dynatemp_exponent", "the dynatemp exponent", self.dynatemp_exponent, NUMBER),
            ("top_p", "top-p", self.top_p, SHARE),
            ("min_p", "min-p", self.min_p, SHARE),
            ("typical_p", "typical-p", self.typical_p, NUMBER),
            ("top_n_sigma", "top-n-sigma", self.top_n_sigma, NUMBER),
            ("xtc_probability", "the XTC probability", self.xtc_probability, SHARE),
            ("xtc_threshold", "the XTC threshold", self.xtc_threshold, SHARE),
            ("repeat_penalty", "the repeat penalty", self.repeat_penalty, POSITIVE),
            ("presence_penalty", "the presence penalty", self.presence_penalty, FINITE),
            ("frequency_penalty", "the frequency penalty", self.frequency_penalty, FINITE),
            ("dry_multiplier", "the DRY multiplier", self.dry.multiplier, NUMBER),
            ("dry_base", "the DRY base", self.dry.base, GROWING),
            ("mirostat_tau", "the Mirostat tau", self.mirostat.tau, NUMBER),
            ("mirostat_eta", "the Mirostat eta", self.mirostat.eta, NUMBER),
        ];
        let biases = self.logit_bias.iter().map(|&(_, bias)| ("logit_bias", "a logit bias", bias, BIAS));
        let broken = settings.into_iter().chain(biases).find(|&(.., value, (holds, _))| !holds(value));
        broken.map_or(Ok(()), |(field, name, value, (_, rule))| Err(Error::Setting { field, name, value, rule }))
    }
}
