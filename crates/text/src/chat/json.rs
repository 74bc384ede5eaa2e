//! JSON into a template, and out of it as Python's `json.dumps` writes it.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, Value};

use super::objects::{Dict, Generator};
use super::python::{argument, float_repr, indentation, invalid};

/// Deeper than any JSON that `serde_json` parses. A namespace that holds itself is deeper still.
const MAX_DEPTH: usize = 200;

pub(super) fn import(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(import).collect(),
        Json::Object(fields) => {
            Value::from_object(Dict(Value::from_pairs(fields.iter().map(|(key, value)| (key, import(value))))))
        }
    }
}

/// A value as `tojson` writes it by default.
pub(super) fn dumps(json: &serde_json::Value) -> String {
    let (comma, colon) = (", ".into(), ": ".into());
    let mut writer = Writer { ensure_ascii: false, indent: None, comma, colon, sort_keys: false, out: String::new() };
    writer.value(&import(json), 0).map_or_else(|_| json.to_string(), |()| writer.out)
}

/// transformers' filter `tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False)`.
pub(super) fn tojson(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let arguments = arguments.into_values();
    let (positional, keywords): (&[Value], Kwargs) = from_args(&arguments)?;
    let argument = |at, name| argument(positional, &keywords, at, name);
    let ensure_ascii = argument(0, "ensure_ascii")?.is_some_and(|flag| flag.is_true());
    let indent = argument(1, "indent")?.map(indentation).transpose()?;
    let (comma, colon) = match argument(2, "separators")? {
        Some(pair) => (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()),
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let sort_keys = argument(3, "sort_keys")?.is_some_and(|flag| flag.is_true());
    keywords.assert_all_used()?;

    let mut writer = Writer { ensure_ascii, indent, comma, colon, sort_keys, out: String::new() };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer {
    ensure_ascii: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
    sort_keys: bool,
    out: String,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            _ if depth > MAX_DEPTH => return Err(invalid("a value is nested too deeply for tojson")),
            _ if value.downcast_object_ref::<Generator>().is_some() => {
                return Err(invalid("tojson cannot write a generator"));
            }
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                self.container(['[', ']'], value.try_iter()?.collect(), depth, |this, item| {
                    this.value(item, depth + 1)
                })?
            }
            ValueKind::Map => {
                let mut keys = Vec::from_iter(value.try_iter()?);
                if self.sort_keys {
                    keys.sort();
                }
                self.container(['{', '}'], keys, depth, |this, key| {
                    this.string(&scalar(key)?);
                    this.out.push_str(&this.colon);
                    this.value(&value.get_item(key)?, depth + 1)
                })?
            }
            _ => self.out.push_str(&scalar(value)?),
        }
        Ok(())
    }

    fn container(
        &mut self,
        [open, close]: [char; 2],
        items: Vec<Value>,
        depth: usize,
        write: impl Fn(&mut Self, &Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.out.push(open);
        for (at, item) in items.iter().enumerate() {
            if at > 0 {
                self.out.push_str(&self.comma);
            }
            self.new_line(depth + 1);
            write(self, item)?;
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = &self.indent {
            self.out.push('\n');
            self.out.push_str(&indent.repeat(depth));
        }
    }

    fn string(&mut self, text: &str) {
        for letter in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && letter > '~' {
                self.out.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.out.push(letter);
            }
        }
    }
}

/// The text of a value that may also be a key, without quotes.
fn scalar(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if !value.is_integer() => {
            Ok(float_repr(value.clone().try_into()?).replace("inf", "Infinity").replace("nan", "NaN"))
        }
        ValueKind::Number | ValueKind::String => Ok(value.to_string()),
        kind => Err(invalid(format!("tojson cannot write a value of type {kind}"))),
    }
}
