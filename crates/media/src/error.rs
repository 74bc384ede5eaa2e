//! What can be wrong with a media file. The caller adds which file it is.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::audio::RATES;
use crate::{MAX_PIXELS, MAX_SIDE, Modality};

/// The result of decoding media.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in an image or audio file, worded for the person who sent it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("cannot read {found} as {}; give {}", .wanted.noun(), .wanted.accepted())]
    Unsupported { found: String, wanted: Modality },
    #[error("the {format} file is truncated or damaged ({cause}); save or send it again")]
    Damaged { format: &'static str, cause: String },
    #[error(
        "the image has {width}x{height} pixels; scale it down to at most {} megapixels and {MAX_SIDE} pixels a side",
        MAX_PIXELS / 1_000_000
    )]
    TooLarge { width: usize, height: usize },
    #[error("the audio is longer than the limit of {} seconds; cut it into shorter parts", .longest.as_secs_f64())]
    TooLong { longest: Duration },
    #[error("the audio has a sample rate of {0} Hz; convert it to one from {low} to {high} Hz", low = RATES.start(), high = RATES.end())]
    SampleRate(u32),
    #[error("the {0} file holds no audio; give a recording")]
    NoAudio(&'static str),
    #[error("the audio's sample rate changes midway; convert it to one rate")]
    RateChange,
    /// One of the above, from another module.
    #[error("{0}")]
    Relayed(String),
    #[error("the file could not be decoded ({0}); if it is damaged or huge, save it again or smaller")]
    Remote(String),
}

impl Error {
    pub(crate) fn damaged(format: &'static str, cause: impl Display) -> Self {
        let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        Self::Damaged { format, cause }
    }
}

/// Turns a decoder's failed assertion into an error about the file that caused it.
pub(crate) fn catch_panic<T>(format: &'static str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Error::damaged(format, "its decoder failed")))
}
