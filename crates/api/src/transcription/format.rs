//! A transcript as text, subtitles or JSON.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{Transcription, languages};

/// A stretch of speech.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Segment {
    /// Its place in the transcript.
    pub id: usize,
    /// Where the window that it was read in starts, in hundredths of a second.
    pub seek: usize,
    /// When it starts, in seconds.
    #[serde(serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub start: Duration,
    /// When it ends.
    #[serde(serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub end: Duration,
    /// Its text, with the space that joins it to the one before.
    pub text: String,
    /// Its tokens, timestamps included.
    pub tokens: Vec<u32>,
    /// The temperature that its window was read at.
    pub temperature: f32,
    /// The mean log-probability of the window's tokens.
    pub avg_logprob: f32,
    /// By how much zlib shrinks the window's text.
    pub compression_ratio: f32,
    /// The probability that the window has no speech, or 0 if that is not among the model's likeliest guesses.
    pub no_speech_prob: f32,
}

/// OpenAI's `verbose_json`.
#[derive(Serialize, JsonSchema)]
pub struct Verbose<'a> {
    task: &'static str,
    /// Its English name in lower case, or empty if none was given and nothing was heard.
    language: String,
    /// The recording's length in seconds.
    duration: f64,
    text: String,
    segments: &'a [Segment],
}

impl Transcription {
    /// All that has been said so far.
    pub fn text(&self) -> String {
        String::from_iter(self.segments().iter().map(|segment| &*segment.text)).trim().to_owned()
    }

    pub(crate) fn verbose(&self) -> Verbose<'_> {
        Verbose {
            task: if self.options.translates { "translate" } else { "transcribe" },
            language: languages::name(&self.language().unwrap_or_default()).to_owned(),
            duration: self.duration().as_secs_f64(),
            text: self.text(),
            segments: self.segments(),
        }
    }
}

/// A format of subtitles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subtitles {
    /// SubRip.
    Srt,
    /// WebVTT.
    Vtt,
}

impl Subtitles {
    /// What comes before the cues.
    pub fn header(self) -> &'static str {
        if self == Self::Vtt { "WEBVTT\n\n" } else { "" }
    }

    /// The cue at `index`. Its text becomes one line that cannot pass for a time. Only WebVTT can escape tags.
    pub fn cue(self, index: usize, start: Duration, end: Duration, text: &str) -> String {
        let [start, end] = [start, end].map(|time| {
            let (seconds, point) = (time.as_secs(), if self == Self::Srt { ',' } else { '.' });
            format!(
                "{:02}:{:02}:{:02}{point}{:03}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60,
                time.subsec_millis()
            )
        });
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        match self {
            Self::Srt => format!("{}\n{start} --> {end}\n{}\n\n", index + 1, text.replace("-->", "\u{2192}")),
            Self::Vtt => {
                format!(
                    "{start} --> {end}\n{}\n\n",
                    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
                )
            }
        }
    }
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_millis() as f64 / 1000.0)
}

#[test]
fn cues_have_hours_and_one_line_of_text() {
    let (start, end, text) = (Duration::from_millis(59_980), Duration::from_millis(36_061_020), " a<b\n\n&c --> d");
    assert_eq!(Subtitles::Srt.cue(6, start, end, text), "7\n00:00:59,980 --> 10:01:01,020\na<b &c \u{2192} d\n\n");
    assert_eq!(Subtitles::Vtt.cue(6, start, end, text), "00:00:59.980 --> 10:01:01.020\na&lt;b &amp;c --&gt; d\n\n");
}
