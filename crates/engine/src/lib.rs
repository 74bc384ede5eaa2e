//! Requests in, events out: the scheduler, the pages of the cache, and sampling.
//!
//! The [`Engine`] is a state machine with no I/O, threads or clock, so that a thread and a browser's worker can both
//! drive it.
//!
//! Internal to chaski: this API may change in any release.

mod engine;
mod error;
mod job;
mod logprobs;
mod pages;
mod request;
mod sampling;

pub use engine::{Engine, Limits};
pub use error::{Error, Result};
pub use logprobs::Logprobs;
pub use request::{Event, FinishReason, Request, RequestId};
pub use sampling::{Breakers, Dry, Mirostat, MirostatVersion, Probabilities, Sampler, Sampling, Stage};
