//! GLUE, wllama's message format, and a session that answers it. It has no I/O, clock or threads of its own, so a
//! browser's worker and `chaski glue` share it.
//!
//! Internal to chaski: this API may change in any release.

mod codec;
mod host;
mod job;
mod load;
mod messages;
mod request;
mod session;
#[cfg(test)]
mod tests;
mod wording;

pub use codec::{DecodeError, FieldError, Kind};
pub use host::Host;
pub use messages::*;
pub use session::Session;
