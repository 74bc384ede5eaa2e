//! How each API names its events and shapes its faults.

use schemars::{Schema, SchemaGenerator};

use crate::service::fault::ErrorBody;
use crate::service::generation::anthropic;
use crate::service::{Fault, to_json};

/// The conventions that a route follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Api {
    /// Those of OpenAI's completions and of llama-server.
    #[default]
    Completions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
}

impl Api {
    /// The body of an answer that is not a success.
    pub fn error_body(self, fault: &Fault) -> String {
        match self {
            Self::Completions => fault.to_json(),
            Self::Responses => to_json(&fault.body(fault.kind.openai_code())),
            Self::Anthropic => to_json(&anthropic::ErrorBody::of(fault)),
        }
    }

    /// Its schema.
    pub fn error_schema(self, generator: &mut SchemaGenerator) -> Schema {
        match self {
            Self::Completions => generator.subschema_for::<ErrorBody<u16>>(),
            Self::Responses => generator.subschema_for::<ErrorBody<Option<&str>>>(),
            Self::Anthropic => generator.subschema_for::<anthropic::ErrorBody>(),
        }
    }

    /// The name of a chunk's event, in the APIs that name them. It is the `type`, which their chunks start with.
    pub fn event_name(self, chunk: &str) -> Option<&str> {
        chunk.strip_prefix(r#"{"type":""#)?.split('"').next().filter(|_| self != Self::Completions)
    }
}
