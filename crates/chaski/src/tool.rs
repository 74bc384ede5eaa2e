//! Tools, and the model's calls of them.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::{Error, ErrorKind, Result};

/// A function that the model may ask to have run.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool(pub(crate) Value);

impl Tool {
    /// `parameters` is a JSON schema of an object, as text or as a `serde_json::Value`. Calls are held to it.
    pub fn new(name: &str, description: &str, parameters: impl Display) -> Result<Self> {
        let parameters = parse_schema(parameters)?;
        let function = json!({"name": name, "description": description, "parameters": parameters});
        Ok(Self(json!({"type": "function", "function": function})))
    }
}

pub(crate) fn parse_schema(schema: impl Display) -> Result<Value> {
    serde_json::from_str(&schema.to_string())
        .map_err(|cause| Error::unnamed(ErrorKind::InvalidInput, format_args!("the schema is not valid JSON: {cause}")))
}

/// Whether a reply has calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It has none, and the model does not see the tools.
    None,
    /// It has one or more, and no text.
    Required,
    /// It has one call, of the tool of this name.
    Named(String),
}

impl ToolChoice {
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::None => "none".into(),
            Self::Required => "required".into(),
            Self::Named(name) => json!({"function": {"name": name}}),
        }
    }
}

/// A request of the model to run a tool. Answer it with [`Message::tool_result`](crate::Message::tool_result).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What tells it from other calls.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object that is valid under the tool's schema, unless the reply was cut short.
    pub arguments: String,
}

impl ToolCall {
    /// A call from a chat that was stored.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Display) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.to_string() }
    }

    pub(crate) fn to_json(&self) -> Value {
        let arguments = serde_json::from_str(&self.arguments).unwrap_or_else(|_| Value::from(&*self.arguments));
        json!({"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}})
    }
}

/// The next piece of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCallDelta {
    /// How many calls come before it in the reply.
    pub index: usize,
    /// Its id and name, and the next piece of its arguments.
    pub call: ToolCall,
}
