//! The API's one error type.

use std::fmt;
use std::path::Path;

use chaski_api::MediaError;
use chaski_media::Modality;

/// The result of loading or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It displays as one line that names the file, the cause and the way out.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    medium: Option<(usize, usize)>,
}

/// Where a failure lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model, its projector, an adapter or the draft model could not be found, downloaded or imported.
    Fetch,
    /// One of these is damaged or not supported, or does not fit the model.
    Model,
    /// The options or the messages cannot be used. The model is still good.
    InvalidInput,
    /// The prompt is longer than the context. The model is still good.
    PromptTooLong,
    /// The device failed, or ran out of memory.
    Device,
}

impl Error {
    /// Where the failure lies.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// If an image or a recording is at fault: the index of its message, and its own among that message's media.
    pub fn medium(&self) -> Option<(usize, usize)> {
        self.medium
    }

    pub(crate) fn new(kind: ErrorKind, path: &Path, cause: impl fmt::Display) -> Self {
        Self::unnamed(kind, format_args!("{}: {cause}", path.display()))
    }

    /// For a cause that names its own file, or has nothing to do with one.
    pub(crate) fn unnamed(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, message: cause.to_string(), medium: None }
    }

    pub(crate) fn loading(path: &Path, cause: chaski_api::Error) -> Self {
        let kind = match cause {
            chaski_api::Error::Named { name, cause } => return Self::loading(Path::new(&name), *cause),
            chaski_api::Error::Backend(_) => ErrorKind::Device,
            chaski_api::Error::Option { .. } | chaski_api::Error::Number { .. } => {
                return Self::unnamed(ErrorKind::InvalidInput, cause);
            }
            _ => ErrorKind::Model,
        };
        Self::new(kind, path, cause)
    }

    pub(crate) fn attaching(modality: Modality, (message, index): (usize, usize), cause: MediaError) -> Self {
        let kind = match cause {
            MediaError::TooMany { .. } | MediaError::Decoding(chaski_media::Error::TooLong { .. }) => {
                ErrorKind::PromptTooLong
            }
            _ => ErrorKind::InvalidInput,
        };
        let cause = match cause {
            MediaError::NoProjector(_) => "the model has no projector; give one with LoadOptions::projector".to_owned(),
            cause => cause.to_string(),
        };
        let text = format!("attachment {} ({modality}) of message {}: {cause}", index + 1, message + 1);
        Self { kind, message: text, medium: Some((message, index)) }
    }

    pub(crate) fn prompting(path: &Path, cause: chaski_text::Error) -> Self {
        Self::new(if cause.blames_messages() { ErrorKind::InvalidInput } else { ErrorKind::Model }, path, cause)
    }

    pub(crate) fn running(path: &Path, cause: chaski_engine::Error) -> Self {
        let kind = match cause {
            chaski_engine::Error::PromptTooLong { .. } => ErrorKind::PromptTooLong,
            chaski_engine::Error::Backend(_) => ErrorKind::Device,
            chaski_engine::Error::NoToken
            | chaski_engine::Error::NotFinite
            | chaski_engine::Error::CannotGenerate
            | chaski_engine::Error::CannotScore
            | chaski_engine::Error::OnlyTranscribes => ErrorKind::Model,
            chaski_engine::Error::UnknownToken { .. } => ErrorKind::InvalidInput,
            _ => return Self::unnamed(ErrorKind::InvalidInput, cause),
        };
        Self::new(kind, path, cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
