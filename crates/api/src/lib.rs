//! Puts a model together from a GGUF file, and stands between text and the engine's tokens. It does no I/O of its own,
//! so that the command line, the Rust API and a browser can all share it.
//!
//! Internal to chaski: this API may change in any release.

mod error;
mod language;
mod load;
mod options;
mod sampling;

pub use error::{Error, Result};
pub use language::Language;
pub use load::{Loaded, load};
pub use options::LoadOptions;
pub use sampling::{Integer, InvalidField, LogitBias, SamplerOrder, SamplingFields};
