//! `logit_bias`, in each form that llama-server takes.

use std::borrow::Cow;

use chaski_text::{EncodeOptions, Token, Tokenizer};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{InvalidField, at_most};

/// Enough to name every token of the largest vocabularies.
const MAX_ENTRIES: usize = 1 << 18;
const MAX_TEXT_BYTES: usize = 1 << 18;

/// Numbers to add to logits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Value", into = "Value")]
pub struct LogitBias(Vec<(Target, f32)>);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Target {
    Id(Token),
    /// Each token of the text.
    Text(String),
}

impl LogitBias {
    /// Adds `bias` to a token's logit. Minus infinity bans the token.
    pub fn push(&mut self, token: Token, bias: f32) {
        self.0.push((Target::Id(token), bias));
    }

    pub(super) fn check_size(&self) -> Result<(), InvalidField> {
        at_most(MAX_ENTRIES, "logit_bias", self.0.len(), "entries")?;
        let text_len = |(target, _): &(Target, f32)| if let Target::Text(text) = target { text.len() } else { 0 };
        at_most(MAX_TEXT_BYTES, "logit_bias", self.0.iter().map(text_len).sum(), "bytes of text")
    }

    pub(super) fn by_token(&self, tokenizer: &Tokenizer) -> Vec<(Token, f32)> {
        let mut biases = Vec::new();
        for &(ref target, bias) in &self.0 {
            match target {
                Target::Id(token) => biases.push((*token, bias)),
                Target::Text(text) => {
                    biases.extend(tokenizer.encode(text, EncodeOptions::default()).iter().map(|&token| (token, bias)));
                }
            }
        }
        biases
    }
}

impl FromIterator<(Token, f32)> for LogitBias {
    fn from_iter<I: IntoIterator<Item = (Token, f32)>>(biases: I) -> Self {
        Self(biases.into_iter().map(|(token, bias)| (Target::Id(token), bias)).collect())
    }
}

/// Like llama-server, this skips whatever it cannot read.
impl From<Value> for LogitBias {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::Array(pairs) => pairs.iter().filter_map(read_pair).collect(),
            Value::Object(map) => {
                map.into_iter().filter_map(|(key, bias)| read_key(key).zip(read_bias(&bias))).collect()
            }
            _ => Vec::new(),
        })
    }
}

fn read_pair(pair: &Value) -> Option<(Target, f32)> {
    let (target, bias) = match pair {
        Value::Array(pair) if pair.len() == 2 => (&pair[0], read_bias(&pair[1])?),
        // The form in which settings are shown, and wllama's. JSON has null for minus infinity.
        _ => match pair.get("bias")? {
            Value::Null => (&pair["token"], f32::NEG_INFINITY),
            bias => (&pair["token"], read_bias(bias)?),
        },
    };
    let target = match target {
        Value::String(text) => Target::Text(text.clone()),
        id => Target::Id(id.as_u64()?.try_into().ok()?),
    };
    Some((target, bias))
}

/// A key that is a number is an id.
fn read_key(key: String) -> Option<Target> {
    match key.trim_ascii_start().parse::<i128>() {
        Ok(id) => id.try_into().ok().map(Target::Id),
        Err(_) => Some(Target::Text(key)),
    }
}

fn read_bias(bias: &Value) -> Option<f32> {
    if bias == false { Some(f32::NEG_INFINITY) } else { Some((bias.as_f64()? as f32).min(f32::MAX)) }
}

impl From<LogitBias> for Value {
    fn from(biases: LogitBias) -> Self {
        biases.0.into_iter().map(|(token, bias)| json!({"token": token, "bias": bias})).collect()
    }
}

impl JsonSchema for LogitBias {
    fn schema_name() -> Cow<'static, str> {
        "LogitBias".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let bias = json!({"anyOf": [{"type": "number"}, {"const": false}]});
        let token = json!({"type": ["integer", "string"]});
        let pair = json!({"type": "array", "prefixItems": [token, bias], "minItems": 2, "maxItems": 2});
        let named = json!({"type": "object", "properties": {"token": token, "bias": {"type": ["number", "null"]}}});
        json_schema!({"anyOf": [
            {"type": "array", "items": {"anyOf": [pair, named]}, "maxItems": MAX_ENTRIES},
            {"type": "object", "additionalProperties": bias, "maxProperties": MAX_ENTRIES},
        ]})
    }
}
