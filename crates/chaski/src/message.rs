//! The turns of a chat.

use std::fmt;
use std::sync::Arc;

use chaski_media::Modality;
use serde_json::{Value, json};

/// One turn of a chat. Its text is only ever text: a control token that it quotes has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    role: &'static str,
    text: String,
    pub(crate) media: Vec<Medium>,
}

/// An image or audio file, not yet decoded.
#[derive(Clone, PartialEq)]
pub(crate) struct Medium {
    pub modality: Modality,
    pub bytes: Arc<[u8]>,
}

impl Message {
    /// Instructions for the model, usually first.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new("system", text.into())
    }

    /// What the user says.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new("user", text.into())
    }

    /// An earlier reply of the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new("assistant", text.into())
    }

    /// Adds a picture: the bytes of a JPEG, PNG, WebP, GIF or BMP file.
    ///
    /// Media go before the text, in the order in which they were added. Clones of the message share them.
    pub fn image(self, file: impl AsRef<[u8]>) -> Self {
        self.with(Modality::Image, file.as_ref())
    }

    /// Adds a recording, likewise: the bytes of a WAV, MP3, FLAC, Ogg Vorbis or M4A file.
    pub fn audio(self, file: impl AsRef<[u8]>) -> Self {
        self.with(Modality::Audio, file.as_ref())
    }

    /// Who speaks: `system`, `user` or `assistant`.
    pub fn role(&self) -> &str {
        self.role
    }

    /// What is said.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn new(role: &'static str, text: String) -> Self {
        Self { role, text, media: Vec::new() }
    }

    fn with(mut self, modality: Modality, bytes: &[u8]) -> Self {
        self.media.push(Medium { modality, bytes: bytes.into() });
        self
    }

    pub(crate) fn to_json(&self) -> Value {
        if self.media.is_empty() {
            return json!({"role": self.role, "content": self.text});
        }
        let media = self.media.iter().map(|medium| json!({"type": medium.modality.to_string()}));
        let text = (!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text}));
        json!({"role": self.role, "content": Value::from_iter(media.chain(text))})
    }
}

impl fmt::Debug for Medium {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.modality, self.bytes.len())
    }
}
