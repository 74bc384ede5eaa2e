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
    /// Refuses settings that mean nothing.
    pub fn check(&self) -> Result<()> {
        let check = |name, value: f32, holds: fn(&f32) -> bool, rule| {
            if holds(&value) { Ok(()) } else { Err(Error::Setting { name, value, rule }) }
        };
        let finite = |name, value| check(name, value, |x| x.is_finite(), "a finite number");
        let share = |name, value| check(name, value, |x| (0.0..=1.0).contains(x), "between 0 and 1");
        let number = |name, value| check(name, value, |x| !x.is_nan(), "a number");
        finite("the temperature", self.temperature)?;
        number("the dynatemp range", self.dynatemp_range)?;
        number("the dynatemp exponent", self.dynatemp_exponent)?;
        share("top-p", self.top_p)?;
        share("min-p", self.min_p)?;
        number("typical-p", self.typical_p)?;
        number("top-n-sigma", self.top_n_sigma)?;
        share("the XTC probability", self.xtc_probability)?;
        share("the XTC threshold", self.xtc_threshold)?;
        check("the repeat penalty", self.repeat_penalty, |x| x.is_normal() && *x > 0.0, "above 0")?;
        finite("the presence penalty", self.presence_penalty)?;
        finite("the frequency penalty", self.frequency_penalty)?;
        number("the DRY multiplier", self.dry.multiplier)?;
        check("the DRY base", self.dry.base, |x| *x >= 1.0, "at least 1")?;
        number("the Mirostat tau", self.mirostat.tau)?;
        number("the Mirostat eta", self.mirostat.eta)?;
        let bias = |&(_, bias): &(Token, f32)| check("a logit bias", bias, |x| *x < f32::INFINITY, "finite, or -inf");
        self.logit_bias.iter().try_for_each(bias)
    }
}
