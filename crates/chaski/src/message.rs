//! The turns of a chat.

use serde_json::{Value, json};

/// One turn of a chat. Its text is only ever text: a control token that it quotes has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    role: &'static str,
    text: String,
}

impl Message {
    /// Instructions for the model, usually first.
    pub fn system(text: impl Into<String>) -> Self {
        Self { role: "system", text: text.into() }
    }

    /// What the user says.
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: "user", text: text.into() }
    }

    /// An earlier reply of the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self { role: "assistant", text: text.into() }
    }

    /// Who speaks: `system`, `user` or `assistant`.
    pub fn role(&self) -> &str {
        self.role
    }

    /// What is said.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({"role": self.role, "content": self.text})
    }
}
