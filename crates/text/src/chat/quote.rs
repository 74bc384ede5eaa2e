//! Keeping the control tokens that a request quotes apart from those that the template writes.
//!
//! A template yields one flat string. So a sentinel goes into the request's data, after the first character of
//! each control token there. Where it comes out in the rendered text, no control token may start.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{Error, Tokenizer};

/// A run of digits, since no trimming, escaping or change of case alters those.
pub(super) struct Sentinel(String);

impl Sentinel {
    /// The digits come from a hash of the data, so no request can be written to contain them.
    pub fn absent_from(data: &Value) -> Self {
        let data = data.to_string();
        let mut hasher = DefaultHasher::new();
        loop {
            data.hash(&mut hasher);
            let digits = format!("{:020}", hasher.finish());
            if !data.contains(&digits) {
                return Self(digits);
            }
        }
    }

    /// Marks the control tokens in every string and key.
    pub fn mark(&self, data: Value, tokenizer: &Tokenizer) -> Value {
        match data {
            Value::String(text) => self.mark_text(&text, tokenizer).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mark(item, tokenizer)).collect(),
            Value::Object(fields) => {
                let mark = |(key, value): (String, _)| (self.mark_text(&key, tokenizer), self.mark(value, tokenizer));
                fields.into_iter().map(mark).collect()
            }
            scalar => scalar,
        }
    }

    /// The text without sentinels, and the offsets in it of the marked characters, in ascending order.
    pub fn remove(&self, rendered: &str) -> (String, Vec<usize>) {
        let mut parts = rendered.split(&self.0);
        let mut text = String::from_iter(parts.next());
        let mut marked = Vec::new();
        for part in parts {
            marked.extend(text.char_indices().next_back().map(|(at, _)| at));
            text.push_str(part);
        }
        (text, marked)
    }

    /// A template's complaint may quote the data.
    pub fn remove_from_error(&self, mut error: Error) -> Error {
        if let Error::Refused(message) | Error::Render(message) = &mut error {
            *message = self.remove(message).0;
        }
        error
    }

    fn mark_text(&self, text: &str, tokenizer: &Tokenizer) -> String {
        // Half a token at the end is marked too: the template may trim the text and put the other half after it.
        let trimmed = text.trim_end_matches(super::python::is_space);
        let mut marked = String::with_capacity(text.len());
        for (at, letter) in text.char_indices() {
            marked.push(letter);
            let may_start = |text: &str| text.get(at..).is_some_and(|rest| tokenizer.may_start_control(rest));
            if may_start(text) || may_start(trimmed) {
                marked.push_str(&self.0);
            }
        }
        marked
    }
}
