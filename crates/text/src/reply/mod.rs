//! What a reply means: its reasoning, its content and its tool calls.

mod part;

pub use self::part::Part;
