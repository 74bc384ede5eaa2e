//! Recordings as samples and as log-mel frames.

mod codec;
mod decode;
mod mel;
mod mp4;
mod opus;
mod recording;
mod resample;
mod wav;

use std::ops::RangeInclusive;

pub use self::mel::Mel;

/// Samples a second in decoded audio.
pub const SAMPLE_RATE: usize = 16_000;

/// The sample rates that a file may have.
pub(crate) const RATES: RangeInclusive<u32> = 1_000..=384_000;

/// A mono recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    /// Finite samples at [`SAMPLE_RATE`], with full scale at 1.
    pub samples: Vec<f32>,
}
