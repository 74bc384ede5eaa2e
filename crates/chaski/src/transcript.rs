//! Speech as text, in segments or whole.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chaski_api::{BuiltInDecoders, Transcription, TranscriptionError, TranscriptionOptions};

use crate::model::Parts;
use crate::{Error, ErrorKind, Model, Result};

const LONGEST: Duration = Duration::from_secs(12 * 3600);

/// How to transcribe.
#[derive(Clone, Debug, Default)]
pub struct TranscribeOptions(TranscriptionOptions);

impl TranscribeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The spoken language, by its code or English name. By default it is detected in the first 30 seconds of sound.
    pub fn language(mut self, language: impl Into<String>) -> Self {
        self.0.language = Some(language.into());
        self
    }

    /// Writes English, whatever is spoken.
    pub fn translate(mut self, translate: bool) -> Self {
        self.0.translates = translate;
        self
    }

    /// Text that the speech is taken to follow, which sets spellings and style.
    pub fn prompt(mut self, text: impl Into<String>) -> Self {
        self.0.prompt = text.into();
        self
    }

    /// Cuts even a recording of up to 30 seconds into timed segments, which can change its text a little.
    pub fn timestamps(mut self, timestamps: bool) -> Self {
        self.0.has_timestamps = timestamps;
        self
    }

    /// Whether to skip silence, and to read again where the model repeats itself or passes over speech; on by default.
    /// Without that, the procedure is exactly transformers'.
    pub fn fallback(mut self, fallback: bool) -> Self {
        self.0.has_no_fallback = !fallback;
        self
    }
}

/// What is said in a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// All of it.
    pub text: String,
    /// The code of the spoken language, unless none was given and nothing was heard.
    pub language: Option<String>,
    /// The recording's length.
    pub duration: Duration,
    /// Its parts, in order.
    pub segments: Vec<Segment>,
}

/// A stretch of speech.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// When it starts.
    pub start: Duration,
    /// When it ends.
    pub end: Duration,
    /// Its text, with the space that joins it to the one before.
    pub text: String,
}

/// A transcript as it is made. A call of `next` computes only as far as the next segment.
pub struct Segments {
    model: Arc<Parts>,
    transcription: Transcription,
    given: usize,
    failure: Option<Error>,
}

impl Model {
    /// What a Whisper model hears in the bytes of an audio file of up to 12 hours.
    pub fn transcribe(&self, file: &[u8], options: &TranscribeOptions) -> Result<Transcript> {
        self.stream_transcript(file, options)?.into_transcript()
    }

    /// The same, segment by segment.
    pub fn stream_transcript(&self, file: &[u8], options: &TranscribeOptions) -> Result<Segments> {
        let transcription = Transcription::new(&self.0.language, &BuiltInDecoders, file, LONGEST, options.0.clone());
        let transcription = transcription.map_err(|cause| match cause {
            TranscriptionError::Model => Error::new(ErrorKind::Model, &self.0.path, cause),
            _ => Error::unnamed(ErrorKind::InvalidInput, cause),
        })?;
        Ok(Segments { model: self.0.clone(), transcription, given: 0, failure: None })
    }
}

impl Segments {
    /// Runs to the end. The transcript is whole, with the segments that were already given.
    pub fn into_transcript(mut self) -> Result<Transcript> {
        self.given = 0;
        let segments = self.by_ref().collect::<Result<_>>()?;
        let done = &self.transcription;
        let transcript =
            Transcript { text: done.text(), language: done.language(), duration: done.duration(), segments };
        self.failure.map_or(Ok(transcript), Err)
    }

    fn run(&mut self, request: chaski_engine::Request) -> chaski_engine::Result<()> {
        let engine = &self.model.engine;
        let id = engine.add(request)?;
        let mut follow = || loop {
            if let Some(event) = engine.next_event(id)? {
                let is_last = event.is_last();
                self.transcription.take(event)?;
                if is_last {
                    return Ok(());
                }
            }
        };
        let result = follow();
        engine.remove(id);
        result
    }
}

impl Iterator for Segments {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Result<Segment>> {
        while self.given == self.transcription.segments().len() {
            let request = self.transcription.next_request().filter(|_| self.failure.is_none())?;
            if let Err(cause) = self.run(request) {
                return Some(Err(self.failure.insert(Error::running(&self.model.path, cause)).clone()));
            }
        }
        let chaski_api::Segment { start, end, ref text, .. } = self.transcription.segments()[self.given];
        self.given += 1;
        Some(Ok(Segment { start, end, text: text.clone() }))
    }
}

impl fmt::Debug for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segments").field("given", &self.given).field("failure", &self.failure).finish_non_exhaustive()
    }
}
