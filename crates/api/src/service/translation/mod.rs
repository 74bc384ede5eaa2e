//! What the adapters for other APIs share. Each turns its body into a chat completion's, and keeps track of which of the
//! client's fields went where, so that a fault can name them.

mod api;
pub mod carried;
mod dialogue;
mod field;
mod wording;

use serde_json::{Map, Value, json};

pub use self::api::Api;
pub use self::dialogue::{Dialogue, Role, Turn};
pub use self::field::Field;
pub use self::wording::Wording;
use super::{Answer, Body, Result};

/// A chat completion's fields that would change the shape of the answer, or that the adapters write themselves.
#[rustfmt::skip]
const NOT_PASSED: &[&str] = &[
    "messages", "tools", "tool_choice", "n", "n_cmpl", "n_probs", "logprobs", "top_logprobs", "stream_options",
    "return_progress", "extra_params",
];

/// A function that the model may call.
pub struct Function {
    pub name: String,
    pub description: Option<String>,
    /// Null if it takes none.
    pub parameters: Value,
    pub strict: Option<bool>,
}

/// The body of a chat completion, in the making.
pub struct Translation {
    fields: Map<String, Value>,
    tools: Vec<Value>,
    pub wording: Wording,
}

impl Translation {
    /// Starts with all but the API's `own` fields, which is how sampling settings, `lora` and the like pass through.
    /// llama-server's clients put those in `extra_params`.
    pub fn new(body: &Body, own: &[&str]) -> Self {
        let given = [&body.json, &body.json["extra_params"]].into_iter().filter_map(Value::as_object).flatten();
        let passed = given.filter(|(name, _)| !own.contains(&name.as_str()) && !NOT_PASSED.contains(&name.as_str()));
        let fields = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { fields, tools: Vec::new(), wording: Wording::default() }
    }

    /// Sets a field for the one that the client calls `origin`.
    pub fn set(&mut self, name: &str, value: impl Into<Value>, origin: &str) {
        self.fields.insert(name.to_owned(), value.into());
        self.wording.note(name, origin);
    }

    /// Turns thinking on or off, unless the request's own template variables do.
    pub fn switch_thinking(&mut self, is_on: bool) {
        let variables = self.fields.entry("chat_template_kwargs").or_insert(Value::Null);
        if variables.is_null() || variables.is_object() && variables["enable_thinking"].is_null() {
            variables["enable_thinking"] = is_on.into();
        }
    }

    /// Offers a function, for the client's `tool`.
    pub fn offer(&mut self, function: Function, tool: &Field) {
        self.wording.note(&format!("tools[{}]", self.tools.len()), &tool.path);
        let Function { name, description, parameters, strict } = function;
        let parameters = if parameters.is_null() { json!({"type": "object", "properties": {}}) } else { parameters };
        let mut function =
            json!({"name": name, "description": description.unwrap_or_default(), "parameters": parameters});
        if let Some(strict) = strict {
            function["strict"] = strict.into();
        }
        self.tools.push(json!({"type": "function", "function": function}));
    }

    /// Makes the model call this function.
    pub fn force(&mut self, name: &str) {
        self.set("tool_choice", json!({"type": "function", "function": {"name": name}}), "tool_choice");
    }

    /// Sets the messages, which the client has in the field `origin`.
    pub fn set_dialogue(&mut self, dialogue: Dialogue, origin: &str) {
        let messages = dialogue.into_messages(&mut self.wording);
        self.set("messages", messages, origin);
    }

    /// Lets `answer` answer the finished body.
    pub fn answer(self, answer: impl FnOnce(&Body) -> Result<Answer>) -> Result<(Answer, Wording)> {
        let Self { mut fields, tools, wording } = self;
        if !tools.is_empty() {
            fields.insert("tools".to_owned(), tools.into());
        }
        let answer = answer(&Value::Object(fields).into()).map_err(|fault| wording.reword(fault))?;
        Ok((answer, wording))
    }
}
