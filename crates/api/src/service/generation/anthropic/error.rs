//! A fault in Anthropic's shape.

use schemars::JsonSchema;
use serde::Serialize;

use crate::service::{Fault, FaultKind};

/// The body of every answer that is not a success, and the last event of a stream that failed.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MessageError")]
pub struct ErrorBody {
    r#type: &'static str,
    error: Details,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Details {
    r#type: &'static str,
    message: String,
}

impl ErrorBody {
    pub fn of(fault: &Fault) -> Self {
        let r#type = match fault.kind {
            FaultKind::BadRequest | FaultKind::ContextExceeded { .. } | FaultKind::MethodNotAllowed => {
                "invalid_request_error"
            }
            FaultKind::Unauthorized => "authentication_error",
            FaultKind::Forbidden => "permission_error",
            FaultKind::NotFound => "not_found_error",
            FaultKind::RequestTimeout => "timeout_error",
            FaultKind::TooLarge => "request_too_large",
            FaultKind::TooManyRequests => "rate_limit_error",
            FaultKind::Internal | FaultKind::NotImplemented => "api_error",
            FaultKind::Unavailable => "overloaded_error",
        };
        let message = match fault.kind {
            // Agents know by these words that they must shorten the chat.
            FaultKind::ContextExceeded { prompt_len, context_len } => {
                format!("prompt is too long: {prompt_len} tokens > {context_len} maximum; {fault}")
            }
            _ => fault.to_string(),
        };
        Self { r#type: "error", error: Details { r#type, message } }
    }
}
