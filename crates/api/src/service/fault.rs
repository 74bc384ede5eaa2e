//! Why a request gets no answer, in the shape that OpenAI and llama-server share.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::InvalidField;

/// A refusal or a failure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// Whose fault it is, and what may help.
    pub kind: FaultKind,
    message: String,
    field: Option<String>,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its status")]
pub enum FaultKind {
    BadRequest,
    ContextExceeded { prompt_len: usize, context_len: usize },
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    TooLarge,
    TooManyRequests,
    Internal,
    NotImplemented,
    Unavailable,
}

/// The body of every answer that is not a success, and the last chunk of a stream that failed.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody<'a, Code> {
    error: ErrorDetails<'a, Code>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct ErrorDetails<'a, Code> {
    /// The HTTP status, as in llama-server. For Responses it is OpenAI's word for the cause, if that has one.
    code: Code,
    message: Cow<'a, str>,
    r#type: &'a str,
    /// The field that is at fault.
    param: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n_prompt_tokens: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n_ctx: Option<usize>,
}

impl FaultKind {
    /// The fault of this kind with a message, which stays one line whatever it quotes.
    pub fn because(self, message: impl fmt::Display) -> Fault {
        Fault { kind: self, message: message.to_string().replace(char::is_control, " "), field: None }
    }

    /// The HTTP status, and the error's `type`.
    pub fn status(self) -> (u16, &'static str) {
        match self {
            Self::BadRequest => (400, "invalid_request_error"),
            Self::ContextExceeded { .. } => (400, "exceed_context_size_error"),
            Self::Unauthorized => (401, "authentication_error"),
            Self::Forbidden => (403, "permission_error"),
            Self::NotFound => (404, "not_found_error"),
            Self::MethodNotAllowed => (405, "invalid_request_error"),
            Self::RequestTimeout => (408, "invalid_request_error"),
            Self::TooLarge => (413, "invalid_request_error"),
            Self::TooManyRequests => (429, "rate_limit_error"),
            Self::Internal => (500, "server_error"),
            Self::NotImplemented => (501, "not_supported_error"),
            Self::Unavailable => (503, "unavailable_error"),
        }
    }

    /// What OpenAI has in an error's `code`.
    pub(super) fn openai_code(self) -> Option<&'static str> {
        match self {
            Self::ContextExceeded { .. } => Some("context_length_exceeded"),
            Self::Unauthorized => Some("invalid_api_key"),
            Self::TooManyRequests => Some("rate_limit_exceeded"),
            Self::Internal => Some("server_error"),
            _ => None,
        }
    }
}

impl Fault {
    /// The body of an answer, as llama-server writes it.
    pub fn to_json(&self) -> String {
        super::to_json(&self.body(self.kind.status().0))
    }

    pub(super) fn body<Code>(&self, code: Code) -> ErrorBody<'_, Code> {
        let (n_prompt_tokens, n_ctx) = match self.kind {
            FaultKind::ContextExceeded { prompt_len, context_len } => (Some(prompt_len), Some(context_len)),
            _ => (None, None),
        };
        let (r#type, param) = (self.kind.status().1, self.field.as_deref());
        let message = match (n_prompt_tokens, n_ctx, param) {
            // Agents know by llama-server's words that they must shorten the chat, and read the counts from them.
            (Some(prompt_len), Some(context_len), None) => Cow::Owned(format!(
                "request ({prompt_len} tokens) exceeds the available context size ({context_len} tokens); shorten it or \
                 raise the context size"
            )),
            _ => Cow::Borrowed(&*self.message),
        };
        ErrorBody { error: ErrorDetails { code, message, r#type, param, n_prompt_tokens, n_ctx } }
    }

    /// A bad request that blames one field.
    pub(super) fn field(name: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { field: Some(name.to_string()), ..FaultKind::BadRequest.because(format_args!("{name}: {cause}")) }
    }

    /// The field that is at fault.
    pub(super) fn blamed(&self) -> Option<&str> {
        self.field.as_deref()
    }

    /// The place that the message starts with, which is the field or a part of it, and the rest of the message.
    pub(super) fn place_and_cause(&self) -> Option<(&str, &str)> {
        let field = self.blamed()?;
        Some(
            self.message
                .split_once(": ")
                .filter(|(place, _)| place.starts_with(field))
                .unwrap_or((field, &self.message)),
        )
    }

    /// Blames one of many inputs. A longer context is seldom to be had for them.
    pub(super) fn of_input(name: impl fmt::Display, error: chaski_engine::Error) -> Self {
        let fault = Self::from(error);
        let cause = match fault.kind {
            FaultKind::ContextExceeded { prompt_len, context_len } => {
                format!("it makes {prompt_len} tokens, but the context holds {context_len}; split or shorten it")
            }
            _ => fault.message,
        };
        Self { kind: fault.kind, ..Self::field(name, cause) }
    }

    /// Refuses a request that has more `things` than the limit.
    pub(super) fn at_most(count: usize, limit: usize, things: &str) -> Result<(), Self> {
        if count <= limit {
            return Ok(());
        }
        Err(FaultKind::BadRequest.because(format_args!("the request has more than {limit} {things}; ask for less")))
    }
}

impl From<InvalidField> for Fault {
    fn from(InvalidField { name, message }: InvalidField) -> Self {
        Self { kind: FaultKind::BadRequest, message, field: Some(name.to_owned()) }
    }
}

impl From<chaski_engine::Error> for Fault {
    fn from(error: chaski_engine::Error) -> Self {
        use chaski_engine::Error;
        let kind = match error {
            Error::PromptTooLong { prompt_len, context_len } => FaultKind::ContextExceeded { prompt_len, context_len },
            Error::Backend(chaski_graph::Error::DeviceLost { .. }) => FaultKind::Unavailable,
            Error::Backend(_) | Error::NotFinite => FaultKind::Internal,
            _ => FaultKind::BadRequest,
        };
        kind.because(error)
    }
}

impl From<chaski_text::Error> for Fault {
    fn from(error: chaski_text::Error) -> Self {
        if error.blames_messages() { FaultKind::BadRequest } else { FaultKind::Internal }.because(error)
    }
}
