//! Raw prompts and inputs, in the shapes that llama-server takes. They are the caller's own, so control tokens count.

use chaski_text::{EncodeOptions, Token, Tokenizer};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, MAX_TASKS, Result};

/// One prompt, or a list of them. A list of strings alone is a list of prompts.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a list of token ids and strings, or a list of such prompts")]
pub enum Prompts {
    One(Prompt),
    Many(Vec<Prompt>),
}

/// A text, or token ids with any texts between them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of token ids and strings")]
pub enum Prompt {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Part {
    Token(Token),
    Text(String),
}

impl Prompts {
    pub fn into_list(self, field: &str) -> Result<Vec<Prompt>> {
        let list = match self {
            Self::One(Prompt::Parts(parts)) if parts.iter().all(|part| matches!(part, Part::Text(_))) => {
                parts.into_iter().map(|text| Prompt::Parts(vec![text])).collect()
            }
            Self::One(prompt) => vec![prompt],
            Self::Many(prompts) => prompts,
        };
        match list.len() {
            1..=MAX_TASKS => Ok(list),
            count => Err(Fault::field(field, format_args!("the list has {count} items; give 1 to {MAX_TASKS}"))),
        }
    }
}

impl Prompt {
    /// A text at the start goes through `opening`, which adds what the model expects around it.
    pub fn tokens(
        &self,
        tokenizer: &Tokenizer,
        parse_special: bool,
        opening: impl Fn(&str) -> Vec<Token>,
    ) -> Vec<Token> {
        let parts = match self {
            Self::Text(text) => return opening(text),
            Self::Parts(parts) => parts.iter().enumerate(),
        };
        let tokens = parts.flat_map(|(index, part)| match part {
            Part::Token(token) => vec![*token],
            Part::Text(text) if index == 0 => opening(text),
            Part::Text(text) => tokenizer.encode(text, EncodeOptions { add_special: false, parse_special }),
        });
        tokens.collect()
    }
}
