//! Chats with tools and reasoning, alike for JSON and for the Rust API.

mod constraint;
mod options;
mod places;
mod prepare;
mod tools;
mod turn;

pub use self::constraint::Form;
pub use self::options::{ChatOptions, ReasoningFormat};
pub(crate) use self::places::Places;
pub use self::prepare::{Prepared, TurnError};
pub use self::turn::{Turn, TurnFields};
