//! The turns of a chat.

use std::fmt;
use std::sync::Arc;

use chaski_media::Modality;
use serde_json::{Value, json};

use crate::{Reply, ToolCall};

/// One turn of a chat. Its text is only ever text: a control token that it quotes has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    role: &'static str,
    text: String,
    pub(crate) media: Vec<Medium>,
    reasoning: String,
    tool_calls: Vec<ToolCall>,
    /// The id of the call whose result it is.
    answers: Option<String>,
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

    /// An earlier reply of the model. At the end of a chat, it is the beginning of the reply.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new("assistant", text.into())
    }

    /// What came of a call.
    pub fn tool_result(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { answers: Some(call.id.clone()), ..Self::new("tool", text.into()) }
    }

    /// Sets what the assistant thought before it spoke.
    pub fn reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Adds a call that the assistant made.
    pub fn tool_call(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        self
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

    /// Who speaks: `system`, `user`, `assistant` or `tool`.
    pub fn role(&self) -> &str {
        self.role
    }

    /// What is said.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn new(role: &'static str, text: String) -> Self {
        Self { role, text, media: Vec::new(), reasoning: String::new(), tool_calls: Vec::new(), answers: None }
    }

    fn with(mut self, modality: Modality, bytes: &[u8]) -> Self {
        self.media.push(Medium { modality, bytes: bytes.into() });
        self
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut message = json!({"role": self.role, "content": self.text});
        if !self.media.is_empty() {
            let media = self.media.iter().map(|medium| json!({"type": medium.modality.to_string()}));
            let text = (!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text}));
            message["content"] = media.chain(text).collect();
        }
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.as_str().into();
        }
        if !self.tool_calls.is_empty() {
            message["tool_calls"] = self.tool_calls.iter().map(ToolCall::to_json).collect();
        }
        if let Some(id) = &self.answers {
            message["tool_call_id"] = id.as_str().into();
        }
        message
    }
}

impl From<&Reply> for Message {
    /// The reply as a turn of the chat, with its reasoning and calls.
    fn from(reply: &Reply) -> Self {
        Self { tool_calls: reply.tool_calls.clone(), ..Self::assistant(&reply.text).reasoning(&reply.reasoning) }
    }
}

impl fmt::Debug for Medium {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.modality, self.bytes.len())
    }
}
