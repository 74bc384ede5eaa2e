//! The sampling fields of llama-server and OpenAI, and the engine's settings that they stand for.

mod bias;
mod breakers;
mod integer;
mod order;
mod resolve;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::bias::LogitBias;
pub use self::integer::Integer;
pub use self::order::SamplerOrder;

/// A field whose value cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InvalidField {
    /// The field's name in JSON.
    pub name: &'static str,
    /// A whole line, which names the field too.
    pub message: String,
}

/// Refuses a list that has more than `limit` of `what`.
fn at_most(limit: usize, name: &'static str, count: usize, what: &str) -> Result<(), InvalidField> {
    if count > limit {
        return Err(InvalidField { name, message: format!("{name} has {count} {what}, but may have at most {limit}") });
    }
    Ok(())
}

macro_rules! optional_fields {
    ($($(#[$doc:meta])* $name:ident: $kind:ty,)*) => {
        /// How tokens are chosen. A field that is absent or null has the server's default.
        #[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
        pub struct SamplingFields {
            $($(#[$doc])* pub $name: Option<$kind>,)*
        }

        impl SamplingFields {
            #[cfg(test)]
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// These fields, with `defaults` for those that are absent.
            pub fn or(mut self, defaults: &Self) -> Self {
                self.dry_base = self.usable_dry_base();
                Self { $($name: self.$name.or_else(|| defaults.$name.to_owned()),)* }
            }
        }
    };
}

optional_fields! {
    /// Fixes the draws. -1 and 4294967295 ask for a random seed.
    seed: Integer,
    /// Divides the logits: higher is more varied, and 0 takes the likeliest token.
    temperature: f32,
    /// Lets the temperature move this far either way, upwards as the model is less sure. 0 is off.
    dynatemp_range: f32,
    /// Above 1 keeps a dynamic temperature nearer to its lowest.
    dynatemp_exponent: f32,
    /// Keeps this many likeliest tokens. 0 or less keeps all.
    top_k: Integer,
    /// Keeps the fewest likeliest tokens whose probabilities add up to this. 1 is off.
    top_p: f32,
    /// Keeps the tokens with at least this share of the likeliest one's probability. 0 is off.
    min_p: f32,
    /// Keeps the tokens whose surprise is nearest to the entropy, until their probabilities pass this. 1 is off.
    typical_p: f32,
    /// Keeps the logits within this many standard deviations of the highest. 0 or less is off.
    top_n_sigma: f32,
    /// The chance that XTC removes the likeliest tokens from a draw. 0 is off.
    xtc_probability: f32,
    /// Of the tokens that are at least this likely, XTC leaves only the least likely. Above 0.5 is off.
    xtc_threshold: f32,
    /// The fewest tokens that typical-p, top-p, min-p and XTC may leave.
    min_keep: Integer,
    /// How many tokens of prompt and reply are recent, for the three penalties. -1 is all.
    repeat_last_n: Integer,
    /// Divides the positive logit, or multiplies the negative one, of each recent token. 1 is off.
    repeat_penalty: f32,
    /// Subtracted from the logit of each recent token.
    presence_penalty: f32,
    /// Subtracted from the logit of each recent token, once for each time that it came.
    frequency_penalty: f32,
    /// DRY's penalty on a token that would continue a repeat of earlier text. 0 is off.
    dry_multiplier: f32,
    /// Multiplies DRY's penalty for each further token of the repeat. Below 1 means the default.
    dry_base: f32,
    /// How long a repeat may get before DRY acts.
    dry_allowed_length: Integer,
    /// How many tokens of prompt and reply DRY searches. -1 is all.
    dry_penalty_last_n: Integer,
    /// Texts that a repeat cannot reach back over: at most 64, of which the first 40 bytes count.
    dry_sequence_breakers: Vec<String>,
    /// The version of Mirostat, 1 or 2, which replaces every sampler but the temperature. 0 is off.
    mirostat: Integer,
    /// The surprise that Mirostat aims for, in bits.
    mirostat_tau: f32,
    /// Mirostat's learning rate.
    mirostat_eta: f32,
    /// The samplers to run, in order: at most 16 names, or a string of their letters. Unknown ones are skipped.
    samplers: SamplerOrder,
    /// Bans the tokens that end a reply.
    ignore_eos: bool,
    /// Added to logits: `[[token, bias], …]` or `{token: bias, …}`. A token is an id or a text, and `false` bans it.
    logit_bias: LogitBias,
}

impl SamplingFields {
    /// llama.cpp takes a base below 1 for an absent one.
    fn usable_dry_base(&self) -> Option<f32> {
        self.dry_base.filter(|&base| base >= 1.0 || base.is_nan())
    }
}
