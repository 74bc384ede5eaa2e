//! Decoded blocks to the finished samples: trimmed, resampled as they come, and kept within the limit.

use std::time::Duration;

use super::codec::Block;
use super::resample::Resampler;
use super::{RATES, SAMPLE_RATE};
use crate::{Error, Result};

/// Seconds by which a codec's priming and padding may take a track past its length.
const SLACK: f64 = 0.5;
/// Seconds by which a whole track may be shorter than its header says.
const SHORTFALL: f64 = 0.1;

/// The part of a track that is meant to be heard, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Audible {
    /// What comes before it.
    pub delay: f64,
    /// What comes after it.
    pub padding: f64,
    /// Its length, if that is given instead.
    pub len: Option<f64>,
}

pub struct Recording {
    audible: Audible,
    longest: Duration,
    /// Made for the first block, since containers misstate the rate.
    resampler: Option<Resampler>,
    /// Input samples so far, the delay included.
    received: u64,
    samples: Vec<f32>,
}

impl Recording {
    pub fn new(audible: Audible, longest: Duration) -> Self {
        Self { audible, longest, resampler: None, received: 0, samples: Vec::new() }
    }

    /// Refuses a track that has, or says that it has, this many seconds.
    pub fn check_length(&self, seconds: f64) -> Result<()> {
        if seconds > self.longest.as_secs_f64() + SLACK {
            Err(Error::TooLong { longest: self.longest })
        } else {
            Ok(())
        }
    }

    /// Whether this is clearly less than a track of this many seconds.
    pub fn falls_short_of(&self, seconds: f64) -> bool {
        self.seconds() + SHORTFALL < seconds
    }

    pub fn push(&mut self, Block { rate, samples }: Block) -> Result<()> {
        if !RATES.contains(&rate) {
            return Err(Error::SampleRate(rate));
        }
        let resampler = self.resampler.get_or_insert_with(|| Resampler::new(rate));
        if resampler.rate() != rate {
            return Err(Error::RateChange);
        }
        let delay = (self.audible.delay * f64::from(rate)).round() as u64;
        let skipped = delay.saturating_sub(self.received).min(samples.len() as u64);
        resampler.push(&samples[skipped as usize..], &mut self.samples);
        self.received += samples.len() as u64;
        self.check_length(self.seconds())
    }

    pub fn finish(mut self) -> Result<Vec<f32>> {
        let Audible { delay, padding, len } = self.audible;
        let seconds = (self.seconds() - delay - padding).min(len.unwrap_or(f64::INFINITY));
        if let Some(resampler) = self.resampler {
            resampler.finish(&mut self.samples);
        }
        self.samples.truncate((seconds * SAMPLE_RATE as f64).round() as usize);
        if self.samples.len() as f64 > (self.longest.as_secs_f64() * SAMPLE_RATE as f64).round() {
            return Err(Error::TooLong { longest: self.longest });
        }
        Ok(self.samples)
    }

    fn seconds(&self) -> f64 {
        self.resampler.as_ref().map_or(0.0, |resampler| self.received as f64 / f64::from(resampler.rate()))
    }
}
