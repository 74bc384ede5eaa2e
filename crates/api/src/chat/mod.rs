//! Chats with tools and reasoning, alike for JSON and for the Rust API.

mod constraint;
mod options;
mod prepare;
mod tools;
mod turn;

pub use self::constraint::Form;
pub use self::options::{ChatOptions, ReasoningFormat};
pub use self::prepare::{Prepared, TurnError};
pub use self::turn::{Turn, TurnFields};
