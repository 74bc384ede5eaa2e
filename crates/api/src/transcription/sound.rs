//! A recording's mel frames, and where in them there is something to hear.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use chaski_graph::Media;
use chaski_media::{Audio, Mel, SAMPLE_RATE};
use chaski_models::Listener;

/// Frames in a second.
pub const SECOND: usize = 100;
/// What a decibel adds to a mel value.
const DECIBEL: f32 = 1.0 / 40.0;
/// The level of a tone 84 dB below full scale. The rounding noise of 16-bit samples is well below it.
const INAUDIBLE: f32 = -0.5;
/// Less than this is no word.
const SHORTEST_SOUND: usize = SECOND / 10;

pub struct Sound {
    pub duration: Duration,
    listener: Listener,
    mel: Mel,
    /// Each frame's highest value.
    levels: Vec<f32>,
    /// No frame up to this level can be heard.
    silence: f32,
}

pub fn time(frame: usize) -> Duration {
    Duration::from_secs(frame as u64) / SECOND as u32
}

impl Sound {
    /// A recording shorter than a window is filled up with silence.
    pub fn new(audio: &Audio, listener: Listener) -> Self {
        let mel = Mel::new(&audio.samples, listener.bins, listener.frames * SAMPLE_RATE / SECOND);
        let levels = Vec::from_iter(mel.values.chunks(mel.bins).map(highest));
        // Mel values are raised to 80 dB below the highest.
        let silence = (highest(&levels) - 75.0 * DECIBEL).max(INAUDIBLE);
        let duration = Duration::from_secs(audio.samples.len() as u64) / SAMPLE_RATE as u32;
        Self { duration, listener, mel, levels, silence }
    }

    pub fn len(&self) -> usize {
        self.levels.len()
    }

    /// The frames that the model takes in at once from `start` on.
    pub fn window(&self, start: usize) -> Range<usize> {
        start..self.len().min(start + self.listener.frames)
    }

    pub fn memory(&self, window: Range<usize>) -> Arc<Media> {
        self.listener.memory(&self.mel.values[window.start * self.mel.bins..window.end * self.mel.bins])
    }

    /// Where the first sound from `start` on begins, clicks aside.
    pub fn next_sound(&self, start: usize) -> Option<usize> {
        let is_sound = |frame: &usize| self.levels[*frame] > self.silence;
        let lasts = |&frame: &usize| (frame..self.len()).take(SECOND).filter(is_sound).count() >= SHORTEST_SOUND;
        (start..self.len()).filter(is_sound).find(lasts)
    }

    /// How many frames of `part` are about as loud as the speech in `spoken`.
    pub fn loud_frames(&self, part: Range<usize>, spoken: Range<usize>) -> usize {
        let bar = (highest(&self.levels[spoken]) - 25.0 * DECIBEL).max(self.silence);
        self.levels.get(part).unwrap_or_default().iter().filter(|&&level| level > bar).count()
    }
}

fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::MIN, f32::max)
}
