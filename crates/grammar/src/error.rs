//! What can be wrong with a constraint, or go wrong in following it.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use chaski_text::Token;

/// The result of compiling or following a constraint.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault, worded for the person who has to mend it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("in the schema at {place}, {problem}")]
    Schema { place: String, problem: String },
    #[error("in the parameters of the tool {tool}: {cause}")]
    Tool { tool: String, cause: Box<Error> },
    #[error("in line {line} of the grammar, {problem}")]
    Grammar { line: usize, problem: String },
    #[error("the grammar has no rule named root; add a line that starts with root ::=")]
    MissingRoot,
    #[error("the Lark grammar is not usable ({0}); correct it")]
    Lark(String),
    #[error("the schema or grammar has more than {limit} {what}; simplify it")]
    OverLimit { what: &'static str, limit: usize },
    #[error("the schema or grammar takes too much work to follow ({0}); simplify it")]
    TooComplex(String),
    #[error("the schema or grammar does not allow token {0} here; choose among the tokens that the mask leaves")]
    Forbidden(Token),
    #[error("the model has no token that continues the schema or grammar; change it or use another model")]
    DeadEnd,
}

impl Error {
    pub(crate) fn in_tool(tool: &str, cause: Self) -> Self {
        Self::Tool { tool: tool.to_owned(), cause: cause.into() }
    }

    pub(crate) fn too_complex(cause: impl Display) -> Self {
        Self::TooComplex(first_line(cause))
    }
}

/// Turns a failed assertion of llguidance's into an error of one request.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| Ok(work()))).map_err(Error::too_complex)
}

/// llguidance follows its messages with excerpts and backtraces.
pub(crate) fn first_line(message: impl Display) -> String {
    excerpt(message.to_string().lines().next().unwrap_or_default())
}

/// As much of a client's text as belongs in a one-line message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut characters = text.chars().map(|character| if character.is_control() { ' ' } else { character });
    let start: String = characters.by_ref().take(200).collect();
    if characters.next().is_some() { start + "…" } else { start }
}
