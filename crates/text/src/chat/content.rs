//! One form for a message's content, however the client wrote it.

use serde_json::{Value, json};

/// The form in which a template wants a content that is all text.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Parts,
}

impl Shape {
    /// Joins adjacent text parts and puts the content in this shape. A null or missing content is empty text.
    pub fn apply(self, mut message: Value) -> Value {
        let Some(fields) = message.as_object_mut() else { return message };
        let content = fields.entry("content").or_insert(Value::Null);
        let parts = match content.take() {
            Value::Null => vec![text_part("")],
            Value::String(text) => vec![text_part(&text)],
            Value::Array(parts) if parts.is_empty() => vec![text_part("")],
            Value::Array(parts) => join_text(parts),
            other => {
                *content = other;
                return message;
            }
        };
        *content = match (self, parts.as_slice()) {
            (Self::Text, [part]) if let Some(text) = text_of(part) => text.into(),
            _ => parts.into(),
        };
        message
    }
}

pub(super) fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn text_of(part: &Value) -> Option<&str> {
    part["text"].as_str().filter(|_| part["type"] == "text")
}

fn join_text(parts: Vec<Value>) -> Vec<Value> {
    let runs = parts.chunk_by(|first, second| text_of(first).is_some() && text_of(second).is_some());
    let join = |run: &[Value]| match run {
        [part] => part.clone(),
        _ => text_part(&String::from_iter(run.iter().filter_map(text_of))),
    };
    runs.map(join).collect()
}
