//! llama.cpp's names and letters for the stages.

use chaski_engine::Stage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvalidField, at_most};

/// Each may be a pass over the vocabulary, for every token.
const MAX_SAMPLERS: usize = 16;

/// The samplers to run, in order.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "samplers must be an array of names or a string of letters")]
pub enum SamplerOrder {
    /// Any of penalties, dry, top_n_sigma, top_k, typ_p, top_p, min_p, xtc and temperature.
    Names(Vec<String>),
    /// The same, as any of "edskypmxt".
    Letters(String),
}

impl SamplerOrder {
    pub(super) fn of(stages: &[Stage]) -> Self {
        Self::Names(stages.iter().map(|&stage| spellings(stage).1[0].to_owned()).collect())
    }

    pub(super) fn stages(&self) -> Result<Vec<Stage>, InvalidField> {
        let check = |count| at_most(MAX_SAMPLERS, "samplers", count, "entries");
        Ok(match self {
            Self::Names(names) => {
                check(names.len())?;
                let is_name = |name: &str, stage| spellings(stage).1.iter().any(|known| is_spelling(name, known));
                names.iter().filter_map(|name| find(name, |stage| is_name(name, stage))).collect()
            }
            Self::Letters(letters) => {
                check(letters.chars().count())?;
                letters
                    .matches(|_| true)
                    .filter_map(|letter| find(letter, |stage| spellings(stage).0 == letter))
                    .collect()
            }
        })
    }
}

/// A stage's letter, and its names with the usual one first.
fn spellings(stage: Stage) -> (&'static str, &'static [&'static str]) {
    match stage {
        Stage::Penalties => ("e", &["penalties"]),
        Stage::Dry => ("d", &["dry"]),
        Stage::TopNSigma => ("s", &["top_n_sigma"]),
        Stage::TopK => ("k", &["top_k"]),
        Stage::TypicalP => ("y", &["typ_p", "typ", "typical_p", "typical"]),
        Stage::TopP => ("p", &["top_p", "nucleus"]),
        Stage::MinP => ("m", &["min_p"]),
        Stage::Xtc => ("x", &["xtc"]),
        Stage::Temperature => ("t", &["temperature", "temp"]),
    }
}

fn is_spelling(name: &str, known: &str) -> bool {
    ["_", "-", ""].iter().any(|joint| name.eq_ignore_ascii_case(&known.replace('_', joint)))
}

/// Clients still list samplers that llama.cpp has dropped, so an unknown one is no error.
fn find(spelling: &str, is_meant: impl Fn(Stage) -> bool) -> Option<Stage> {
    let stage = Stage::ALL.into_iter().find(|&stage| is_meant(stage));
    if stage.is_none() {
        let spelling = &spelling[..spelling.floor_char_boundary(40)];
        tracing::warn!("there is no sampler {spelling:?}, so it is skipped");
    }
    stage
}
