//! Image and audio files to what encoders take: upright RGB pixels, 16 kHz mono samples and log-mel frames.
//!
//! Internal to chaski: this API may change in any release.

mod audio;
mod decoders;
mod error;
mod format;
mod image;
mod remote;
mod riff;

pub use self::audio::{Audio, Mel, SAMPLE_RATE};
pub use self::decoders::{BuiltInDecoders, Decoders};
pub use self::error::{Error, Result};
pub use self::format::Modality;
pub use self::image::{Filter, Image, MAX_PIXELS, MAX_SIDE};
pub use self::remote::{RemoteDecoders, answer_request};
