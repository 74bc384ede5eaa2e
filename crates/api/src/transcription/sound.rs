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
/// Longer than the gaps within a phrase.
const SHORTEST_PAUSE: usize = SECOND / 4;
/// How much of a pause a window starts with.
pub const LEAD_IN: usize = SECOND / 5;
/// So many neighbouring bins are averaged over a shortest sound, which evens noise out to within about 3 dB.
const BAND: usize = 8;

pub struct Sound {
    pub duration: Duration,
    listener: Listener,
    mel: Mel,
    /// Each frame's highest value.
    levels: Vec<f32>,
    /// No frame up to this level can be heard.
    silence: f32,
    /// The lowest mel value that there can be.
    floor: f32,
}

pub fn time(frame: usize) -> Duration {
    Duration::from_secs(frame as u64) / SECOND as u32
}

impl Sound {
    /// A recording shorter than a window is filled up with silence.
    pub fn new(audio: &Audio, listener: Listener) -> Self {
        let mel = Mel::new(&audio.samples, listener.bins, listener.frames * SAMPLE_RATE / SECOND);
        let levels = Vec::from_iter(mel.values.chunks(mel.bins).map(highest));
        let floor = highest(&levels) - 80.0 * DECIBEL;
        let silence = (floor + 5.0 * DECIBEL).max(INAUDIBLE);
        let duration = Duration::from_secs(audio.samples.len() as u64) / SAMPLE_RATE as u32;
        Self { duration, listener, mel, levels, silence, floor }
    }

    pub fn len(&self) -> usize {
        self.levels.len()
    }

    /// The frames that the model takes in at once from `start` on.
    pub fn window(&self, start: usize) -> Range<usize> {
        start..self.len().min(start + self.listener.frames)
    }

    /// The same, but in a long recording it ends in a pause if it can, some seconds early. The model then writes all
    /// of it down, and the next window's start does not depend on its sense of time, which can be seconds off.
    pub fn window_to_pause(&self, start: usize) -> Range<usize> {
        let (frames, window) = (self.listener.frames, self.window(start));
        let [earliest, latest] = [frames * 2 / 5, frames * 5 / 6].map(|len| start + len);
        if self.len() <= frames.max(latest) {
            return window;
        }
        let pause = self.pauses(window.clone()).filter(|pause| pause.end > earliest && pause.start < latest).last();
        pause.map_or(window, |pause| start..pause.end - LEAD_IN)
    }

    /// Where the speech that goes on at `frame` began, if that is nearer than its end; or else `frame`.
    pub fn start_of_speech(&self, frame: usize, window: Range<usize>) -> usize {
        let pauses = Vec::from_iter(self.pauses(window.start..self.len().min(window.end + 2 * SECOND)));
        let (earlier, later) = pauses.split_at(pauses.partition_point(|pause| pause.end < frame));
        let left = later.first().map_or(usize::MAX, |pause| pause.start.saturating_sub(frame));
        let began = earlier.last().filter(|pause| frame - pause.end < left.min(2 * SECOND));
        began.map_or(frame, |pause| pause.end - LEAD_IN)
    }

    /// A window that is short is filled up with silence, or else with zeros as in transformers.
    pub fn memory(&self, window: Range<usize>, with_silence: bool) -> Arc<Media> {
        let mut frames = self.mel.values[window.start * self.mel.bins..window.end * self.mel.bins].to_vec();
        frames.resize(self.listener.frames * self.mel.bins, if with_silence { self.floor } else { 0.0 });
        self.listener.memory(frames)
    }

    /// Where the first sound from `start` on begins, clicks aside.
    pub fn next_sound(&self, start: usize) -> Option<usize> {
        let is_sound = |frame: &usize| self.levels[*frame] > self.silence;
        let lasts = |&frame: &usize| (frame..self.len()).take(SECOND).filter(is_sound).count() >= SHORTEST_SOUND;
        (start..self.len()).filter(is_sound).find(lasts)
    }

    /// Whether the recording only hisses or hums in `part`: no band rises 5 dB above its median, as syllables would.
    pub fn is_steady(&self, part: Range<usize>) -> bool {
        let (bins, recorded) = (self.mel.bins, (self.duration.as_secs_f64() * SECOND as f64) as usize);
        // The outermost frames hear where the recording begins and ends.
        let part = part.start + 2..part.end.min(recorded).saturating_sub(2);
        let is_steady = |band: usize| {
            let level =
                |moment: &[f32]| moment.chunks(bins).flat_map(|frame| &frame[band * BAND..][..BAND]).sum::<f32>();
            let moments = self.mel.values[part.start * bins..part.end * bins].chunks_exact(SHORTEST_SOUND * bins);
            let mut levels = Vec::from_iter(moments.map(|moment| level(moment) / (SHORTEST_SOUND * BAND) as f32));
            levels.sort_by(f32::total_cmp);
            highest(&levels) - levels[levels.len() / 2] < 5.0 * DECIBEL
        };
        part.len() >= SECOND && (0..bins / BAND).all(is_steady)
    }

    /// Whether `part` of a window has a syllable's worth of sound that is about as loud as the window's speech.
    pub fn may_have_speech(&self, part: Range<usize>, window: Range<usize>) -> bool {
        let bar = self.speech_bar(window);
        let loud = self.levels.get(part.clone()).unwrap_or_default().iter().filter(|&&level| level > bar);
        loud.count() >= 2 * SHORTEST_SOUND && !self.is_steady(part)
    }

    /// Whether most of a window is pause, so that its sounds stand out as single words do.
    pub fn is_sparse(&self, window: Range<usize>) -> bool {
        2 * self.pauses(window.clone()).map(|pause| pause.len()).sum::<usize>() > window.len()
    }

    fn pauses(&self, window: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (bar, mut end) = (self.speech_bar(window.clone()), window.start);
        self.levels[window].chunk_by(move |a, b| (*a > bar) == (*b > bar)).filter_map(move |run| {
            end += run.len();
            (run[0] <= bar && run.len() >= SHORTEST_PAUSE).then(|| end - run.len()..end)
        })
    }

    /// The level above which a frame is about as loud as the window's speech.
    fn speech_bar(&self, window: Range<usize>) -> f32 {
        (highest(&self.levels[window]) - 25.0 * DECIBEL).max(self.silence)
    }
}

fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::MIN, f32::max)
}
