//! Speech to text with Whisper, window after window: a request goes out, and its events come in.

mod format;
mod languages;
mod reading;
mod rules;
mod sound;
#[cfg(test)]
mod tests;
mod transcriber;

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use chaski_engine::{Event, Placed, Request, Sampling, Stage};
use chaski_media::{Audio, Decoders};
use chaski_text::Token;

pub(crate) use self::format::Verbose;
pub use self::format::{Segment, Subtitles};
use self::reading::{Outcome, Reading};
use self::rules::{OneOf, Rules};
use self::sound::{LEAD_IN, SECOND, Sound};
pub(crate) use self::transcriber::Transcriber;
use crate::Language;

/// What a window is read at again, in turn, while the model repeats itself to the end of its context.
const RETRY_TEMPERATURES: [f32; 5] = [0.2, 0.4, 0.6, 0.8, 1.0];
/// How many of the likeliest tokens are searched for the one that means no speech.
const GUESSES: usize = 8;
/// A window starts after so much silence, since the model must date its first segment to the first second.
const LONG_PAUSE: usize = 5 * SECOND;

/// How to transcribe.
#[derive(Clone, Debug, Default)]
pub struct TranscriptionOptions {
    /// The spoken language, by its code or name. Without it, the language is detected.
    pub language: Option<String>,
    /// Writes English, whatever is spoken.
    pub translates: bool,
    /// Text that every window is taken to follow, which sets spellings and style.
    pub prompt: String,
    /// Marks segments even in a recording that fits one window.
    pub has_timestamps: bool,
    /// From 0, which takes the likeliest tokens, to 1.
    pub temperature: f32,
    /// Keeps to transformers' procedure, even where that invents text, repeats itself or passes over speech.
    pub has_no_fallback: bool,
}

/// Why a transcription cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum TranscriptionError {
    #[error("this model does not transcribe speech; use a Whisper model, such as openai/whisper-small")]
    Model,
    #[error("this model does not know the language {0:?}; give a code or an English name, such as de or German")]
    Language(String),
    #[error("this model knows only English; to choose a language or to translate, use one without .en in its name")]
    OnlyEnglish,
    #[error("the temperature is {0}, but must be from 0 to 1")]
    Temperature(f32),
    #[error(transparent)]
    Audio(#[from] chaski_media::Error),
}

/// A recording on its way to a transcript.
pub struct Transcription {
    model: Arc<Transcriber>,
    options: TranscriptionOptions,
    preamble: Vec<Token>,
    language: Option<Token>,
    sound: Sound,
    /// The frame at which the current window starts.
    seek: usize,
    reading: Reading,
    /// Whether the window is being read again.
    is_retry: bool,
    segments: Vec<Segment>,
}

impl Transcription {
    /// Decodes an audio file of at most the `longest` duration, which for a long one takes a while.
    pub fn new(
        language: &Language,
        decoders: &dyn Decoders,
        file: &[u8],
        longest: Duration,
        mut options: TranscriptionOptions,
    ) -> Result<Self, TranscriptionError> {
        let model = language.transcriber.clone().ok_or(TranscriptionError::Model)?;
        let language = options.language.as_deref().map(|given| model.language(given)).transpose()?.flatten();
        if options.translates && model.languages.is_empty() {
            return Err(TranscriptionError::OnlyEnglish);
        }
        if !(0.0..=1.0).contains(&options.temperature) {
            return Err(TranscriptionError::Temperature(options.temperature));
        }
        let audio = match decoders.audio(file, longest) {
            Err(cause @ chaski_media::Error::NoAudio(_)) => {
                tracing::warn!("{cause}");
                Audio { samples: Vec::new() }
            }
            audio => audio?,
        };
        let sound = Sound::new(&audio, model.listener);
        options.has_timestamps |= sound.len() > model.listener.frames;
        let (preamble, reading, segments) = (model.preamble(&options.prompt), Reading::default(), Vec::new());
        let mut this = Self { model, options, preamble, language, sound, seek: 0, reading, is_retry: false, segments };
        this.move_to(0);
        Ok(this)
    }

    /// The recording's length.
    pub fn duration(&self) -> Duration {
        self.sound.duration
    }

    /// The code of the spoken language, once it is known.
    pub fn language(&self) -> Option<String> {
        if self.model.languages.is_empty() { Some("en".into()) } else { Some(self.model.code(self.language?)) }
    }

    /// The segments so far. None is blank, and none changes later.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// What the engine is to do next, unless the transcript is complete. Ask again after that request's last event.
    pub fn next_request(&self) -> Option<Request> {
        let (model, options) = (&self.model, &self.options);
        let window = Some(self.window()).filter(|window| !window.is_empty())?;
        let prompt = |tokens: &[Token]| [&vec![model.end; model.listener.memory_len()], tokens].concat();
        let request = Request {
            media: vec![Placed { start: 0, media: self.sound.memory(window, !options.has_no_fallback) }],
            sampling: Sampling {
                temperature: if self.is_detecting() { 0.0 } else { self.reading.temperature },
                stages: vec![Stage::Temperature],
                ..Sampling::default()
            },
            ..Request::default()
        };
        if self.is_detecting() {
            let constraint = Box::new(OneOf(model.languages.clone()));
            let prompt = prompt(&[model.start]);
            return Some(Request { prompt, max_tokens: Some(1), constraint: Some(constraint), ..request });
        }
        let task = if options.translates { model.translate } else { model.transcribe };
        let mut wishes = self.language.map_or(Vec::new(), |language| vec![language, task]);
        wishes.extend((!self.has_timestamps()).then_some(model.no_timestamps));
        let tokens = [&self.preamble[..], &[model.start], &wishes].concat();
        Some(Request {
            prompt: prompt(&tokens),
            max_tokens: Some(model.context_len.saturating_sub(tokens.len())),
            constraint: Some(Box::new(Rules::new(model.clone(), self.has_timestamps()))),
            stop_tokens: vec![model.end],
            logprobs: Some(GUESSES),
            scored_tokens: wishes.len(),
            ..request
        })
    }

    /// Takes the request's next event. After an error the transcription is of no more use.
    pub fn take(&mut self, event: Event) -> chaski_engine::Result<()> {
        match event {
            Event::Failed(error) => return Err(error),
            Event::Scored(logprobs) => self.reading.weigh(&logprobs, &self.model),
            Event::Token(token, Some(logprobs)) => self.reading.push(token, &logprobs, &self.model),
            Event::Token(language, None) => self.reading.tokens.push(language),
            Event::Finished(_) if self.is_detecting() => self.language = self.reading.tokens.pop(),
            Event::Finished(_) => self.conclude(),
            Event::Started { .. } | Event::Progress { .. } | Event::Drafted { .. } | Event::Vector(_) => {}
        }
        Ok(())
    }

    fn window(&self) -> Range<usize> {
        if self.options.has_no_fallback { self.sound.window(self.seek) } else { self.sound.window_to_pause(self.seek) }
    }

    fn is_detecting(&self) -> bool {
        self.language.is_none() && !self.model.languages.is_empty()
    }

    /// Timestamps also help the model out of a repetition.
    fn has_timestamps(&self) -> bool {
        self.options.has_timestamps || self.is_retry || self.seek > 0 && !self.options.has_no_fallback
    }

    /// Makes segments of the finished reading and moves on, or has the window read again.
    fn conclude(&mut self) {
        let (reading, window) = (take(&mut self.reading), self.window());
        let mut outcome = reading.split(window.clone(), self.model.first_timestamp);
        tracing::debug!(
            self.seek,
            reading.temperature,
            logprob = reading.mean_logprob(),
            reading.no_speech,
            text = self.model.tokenizer.decode(&reading.tokens),
            "read a window"
        );
        if !self.options.has_no_fallback {
            if reading.is_invented() && !self.sound.is_sparse(window.clone()) {
                return self.move_to(window.end);
            }
            // A repetition makes the model sure of itself. One after whole segments is left to the next window anyway.
            let repeats = !reading.has_ended && outcome.next == window.end && (reading.is_sure() || self.is_retry);
            let warmer = RETRY_TEMPERATURES.into_iter().find(|&warmer| warmer > reading.temperature);
            let retry = if self.has_timestamps() { warmer } else { Some(reading.temperature) };
            if let Some(temperature) = retry.filter(|_| repeats) {
                (self.reading, self.is_retry) = (Reading::at(temperature), true);
                return;
            }
            // transformers ends it where it opens, and its speech would be taken for lost and written down again.
            if reading.is_one_open_segment(self.model.first_timestamp) {
                outcome.spans[0].frames.end = window.end;
            }
            outcome.stop_before_losses(&self.sound, window.clone());
        }
        self.keep(&reading, &outcome);
        // However the model marks time, a recording takes a bounded number of windows.
        self.move_to(outcome.next.max(self.seek + if self.options.has_no_fallback { 1 } else { SECOND }));
    }

    fn keep(&mut self, reading: &Reading, outcome: &Outcome) {
        let text = self.model.text(&reading.tokens);
        let compressed = miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 6);
        for span in &outcome.spans {
            let [start, end] =
                [span.frames.start, span.frames.end].map(|frame| sound::time(frame).min(self.duration()));
            let tokens = reading.tokens[span.tokens.clone()].to_vec();
            let segment = Segment {
                id: self.segments.len(),
                seek: self.seek,
                start,
                end: end.max(start),
                text: self.model.text(&tokens),
                tokens,
                temperature: reading.temperature,
                avg_logprob: reading.mean_logprob(),
                compression_ratio: text.len() as f32 / compressed.len() as f32,
                no_speech_prob: reading.no_speech.unwrap_or(0.0),
            };
            self.segments.extend(Some(segment).filter(|segment| !segment.text.trim().is_empty()));
        }
    }

    /// Starts a window at `frame`, or after the silence or noise there, in which the model would only invent words.
    fn move_to(&mut self, frame: usize) {
        (self.reading, self.is_retry, self.seek) = (Reading::at(self.options.temperature), false, frame);
        while !self.options.has_no_fallback && self.seek < self.sound.len() {
            match self.sound.next_sound(self.seek) {
                None => self.seek = self.sound.len(),
                Some(sound) if self.options.has_timestamps && sound > self.seek + LONG_PAUSE => {
                    self.seek = sound - LEAD_IN
                }
                Some(_) if self.sound.is_steady(self.sound.window(self.seek)) => {
                    self.seek = self.sound.window(self.seek).end
                }
                Some(_) => break,
            }
        }
    }
}
