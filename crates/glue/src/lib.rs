//! GLUE, wllama's message format, and a session that answers it. It has no I/O, clock or threads of its own, so a
//! browser's worker and `chaski glue` share it.
//!
//! Internal to chaski: this API may change in any release.

mod codec;
mod messages;
#[cfg(test)]
mod tests;

pub use codec::{DecodeError, FieldError, Kind};
pub use messages::*;
