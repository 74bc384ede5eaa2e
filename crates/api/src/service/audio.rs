//! The routes that make text of speech.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::body::Body;
use super::route::{Handler, schema};
use super::{Fault, FaultKind, Result, Route, Service, to_json};
use crate::transcription::Verbose;
use crate::{Decoders, Subtitles, Transcription, TranscriptionError, TranscriptionOptions};

/// The longest recording in a request.
pub const LONGEST_UPLOAD: Duration = Duration::from_secs(2 * 3600);

pub const TRANSCRIPTIONS: Route = Route {
    paths: &["/v1/audio/transcriptions", "/audio/transcriptions"],
    summary: "Write down what is said in a recording",
    request: Some(&[schema::<AudioFile>, schema::<AudioFields>]),
    response: schema::<Transcript>,
    chunk: None,
    handler: Handler::Upload(|service, decoders, fields, file| start(service, decoders, fields, file, false)),
};

pub const TRANSLATIONS: Route = Route {
    paths: &["/v1/audio/translations", "/audio/translations"],
    summary: "Write down in English what is said in a recording",
    handler: Handler::Upload(|service, decoders, fields, file| start(service, decoders, fields, file, true)),
    ..TRANSCRIPTIONS
};

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes the one field that is not text")]
struct AudioFile {
    /// The recording.
    #[schemars(extend("format" = "binary"))]
    file: String,
}

#[derive(Deserialize, JsonSchema)]
struct AudioFields {
    /// The spoken language, by its code or English name. Without it, or with `auto`, the language is detected.
    language: Option<String>,
    /// Text that the speech is taken to follow, which sets spellings and style.
    prompt: Option<String>,
    /// From 0, the default, to 1.
    #[schemars(with = "Option<f32>")]
    temperature: Option<String>,
    response_format: Option<ResponseFormat>,
    /// Only `segment`.
    #[serde(rename = "timestamp_granularities[]", alias = "timestamp_granularities")]
    granularity: Option<String>,
    /// Only `false`.
    stream: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ResponseFormat {
    #[default]
    Json,
    Text,
    Srt,
    Vtt,
    VerboseJson,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Transcript<'a> {
    Verbose(Verbose<'a>),
    Plain { text: String },
}

/// A request with a recording. Its tasks come one after the other.
pub struct Dictation {
    /// Gives the tasks, and takes their events.
    pub transcription: Transcription,
    format: ResponseFormat,
}

impl Service {
    /// Checks the text fields of a route that [takes an upload](Route::is_upload) and decodes its file, which for a long
    /// one takes a while.
    pub fn dictate(&self, route: &Route, decoders: &dyn Decoders, fields: Value, file: &[u8]) -> Result<Dictation> {
        let Handler::Upload(handler) = route.handler else { panic!("{} takes JSON", route.paths[0]) };
        handler(self, decoders, fields, file)
    }

    /// Refuses all recordings if the model cannot transcribe.
    pub fn check_transcribes(&self) -> Result<()> {
        self.language.transcriber.as_ref().map(drop).ok_or_else(|| TranscriptionError::Model.into())
    }
}

fn start(
    service: &Service,
    decoders: &dyn Decoders,
    fields: Value,
    file: &[u8],
    translates: bool,
) -> Result<Dictation> {
    let fields: AudioFields = Body::from(fields).fields()?;
    if fields.granularity.is_some_and(|granularity| granularity != "segment") {
        return Err(Fault::field("timestamp_granularities", "only segments have times; ask for `segment` alone"));
    }
    if fields.stream.is_some_and(|stream| !stream.eq_ignore_ascii_case("false")) {
        return Err(Fault::field("stream", "a transcript comes whole; leave this field out"));
    }
    let temperature = fields.temperature.map(|number| number.trim().parse()).transpose();
    let format = fields.response_format.unwrap_or_default();
    let options = TranscriptionOptions {
        language: fields.language.filter(|language| language != "auto"),
        translates,
        prompt: fields.prompt.unwrap_or_default(),
        has_timestamps: !matches!(format, ResponseFormat::Json | ResponseFormat::Text),
        temperature: temperature.map_err(|_| Fault::field("temperature", "give a number from 0 to 1"))?.unwrap_or(0.0),
        has_no_fallback: false,
    };
    let transcription = Transcription::new(&service.language, decoders, file, LONGEST_UPLOAD, options)?;
    Ok(Dictation { transcription, format })
}

impl Dictation {
    /// The content type and the body of the answer.
    pub fn finish(self) -> (&'static str, String) {
        const JSON: &str = "application/json; charset=utf-8";
        const TEXT: &str = "text/plain; charset=utf-8";
        let done = &self.transcription;
        let subtitles = |format: Subtitles| {
            let cues =
                done.segments().iter().map(|segment| format.cue(segment.id, segment.start, segment.end, &segment.text));
            format.header().to_owned() + &String::from_iter(cues)
        };
        match self.format {
            ResponseFormat::Json => (JSON, to_json(&Transcript::Plain { text: done.text() })),
            ResponseFormat::VerboseJson => (JSON, to_json(&Transcript::Verbose(done.verbose()))),
            ResponseFormat::Text => (TEXT, done.text() + "\n"),
            ResponseFormat::Srt => (TEXT, subtitles(Subtitles::Srt)),
            ResponseFormat::Vtt => ("text/vtt; charset=utf-8", subtitles(Subtitles::Vtt)),
        }
    }
}

impl From<TranscriptionError> for Fault {
    fn from(error: TranscriptionError) -> Self {
        match error {
            TranscriptionError::Model => FaultKind::NotImplemented.because(error),
            TranscriptionError::Language(_) | TranscriptionError::OnlyEnglish => Self::field("language", error),
            TranscriptionError::Temperature(_) => Self::field("temperature", error),
            TranscriptionError::Audio(_) => Self::field("file", error),
        }
    }
}
