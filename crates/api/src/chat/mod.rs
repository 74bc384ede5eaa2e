//! Chats with tools and reasoning, alike for JSON and for the Rust API.

mod options;

pub use self::options::{ChatOptions, ReasoningFormat};
