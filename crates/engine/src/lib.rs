//! Tasks in, events out: the scheduler, the pages of the cache, the encoding of media, drafts, and sampling.
//!
//! The [`Engine`] is a state machine with no I/O, threads or clock of its own, so that a thread and a browser's worker
//! can both drive it.
//!
//! Internal to chaski: this API may change in any release.

mod archive;
mod content;
mod drafts;
mod encoders;
mod engine;
mod error;
mod event;
mod job;
mod key;
mod limits;
mod logprobs;
mod memory;
mod pages;
mod reply;
mod sampling;
mod scales;
mod sequences;
mod states;
mod store;
mod task;

pub use archive::Archive;
pub use content::Placed;
pub use drafts::{DraftModel, Drafting};
pub use encoders::Encoder;
pub use engine::{Engine, Occupancy, Work};
pub use error::{Error, Result};
pub use event::{Event, FinishReason};
pub use key::PageKey;
pub use limits::Limits;
pub use logprobs::Logprobs;
pub use sampling::{Breakers, Dry, Mirostat, MirostatVersion, Probabilities, Sampler, Sampling, Stage};
pub use states::StateLimits;
pub use task::{Constraint, Reading, Readout, Request, Shift, Task, TaskId};
