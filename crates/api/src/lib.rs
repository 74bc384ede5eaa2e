//! Puts a model together from a GGUF file, and stands between JSON or text and the engine's tokens. Only a prompt cache on
//! disk does I/O here, so the command line, the Rust API, the server and a browser can all share it.
//!
//! Internal to chaski: this API may change in any release.

mod attachment;
mod boundaries;
mod chat;
mod cores;
mod disk_cache;
mod drafts;
mod error;
mod language;
mod load;
mod memory;
mod op_tests;
mod options;
mod overrides;
mod placement;
mod sampling;
mod service;
mod states;
mod transcription;

pub use attachment::{Attachment, MediaError, Prompt};
pub use chaski_media::{BuiltInDecoders, Decoders, RemoteDecoders};
pub use chat::{ChatOptions, Form, Prepared, ReasoningFormat, Turn, TurnError, TurnFields};
pub use disk_cache::DiskCache;
pub use drafts::DraftOptions;
pub use error::{Error, Result};
pub use language::{Language, given_template};
pub use load::{About, AdapterCard, Loaded, ProjectorFile, load, load_async, load_with};
pub use memory::{CacheMemory, PageBytes};
pub use op_tests::{OpTestError, OpTests, op_tests};
pub use options::{Adapter, LoadOptions, NamedFile, StateOptions};
pub use overrides::{RopeOptions, typed_value};
pub use sampling::{Integer, InvalidField, LogitBias, SamplerOrder, SamplingFields};
pub use service::{
    Answer, Api, Arrival, Body, Call, Decoding, Dictation, Fault, FaultKind, LONGEST_UPLOAD, ModelCard, Operation,
    ROUTES, Report, Route, Service, ServiceOptions, SlotState, Update, Wording,
};
pub use transcription::{Segment, Subtitles, Transcription, TranscriptionError, TranscriptionOptions};
