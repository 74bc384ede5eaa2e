//! A loaded model.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use chaski_api::{Attachment, BuiltInDecoders, Language};
use chaski_media::Modality;
use chaski_text::Chat;

use crate::message::Medium;
use crate::shared_engine::SharedEngine;
use crate::{Error, LoadOptions, Message, Reply, ReplyOptions, Result, Stream, loading};

/// A model in memory.
///
/// Clones share it, also between threads, and replies that run at the same time are computed together. What a prompt
/// shares with a recent prompt and its reply is not computed again, so a chat costs only its new turn.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub path: PathBuf,
    pub language: Language,
    pub engine: SharedEngine,
    context_size: usize,
}

impl Model {
    /// Loads a GGUF file, a Hugging Face folder, a URL or `owner/repo[:TYPE]`. What is not in the Hugging Face cache yet
    /// is downloaded, and safetensors are imported, once.
    pub fn load(model: impl AsRef<OsStr>, options: &LoadOptions) -> Result<Self> {
        let (path, loaded) = loading::load(model.as_ref(), options)?;
        let context_size = loaded.limits.context_len;
        Ok(Self(Arc::new(Parts {
            path,
            language: loaded.language,
            engine: SharedEngine::new(loaded.engine),
            context_size,
        })))
    }

    /// The model's whole reply to a chat.
    pub fn chat(&self, messages: &[Message], options: &ReplyOptions) -> Result<Reply> {
        self.stream(messages, options)?.into_reply()
    }

    /// The model's reply to a chat, piece by piece.
    pub fn stream(&self, messages: &[Message], options: &ReplyOptions) -> Result<Stream> {
        let now = jiff::ZonedDateTime::now();
        let chat = Chat {
            messages: messages.iter().map(Message::to_json).collect(),
            add_generation_prompt: true,
            now: now.timestamp().as_second() + i64::from(now.offset().seconds()),
            ..Chat::default()
        };
        let prompt = self.0.language.media_prompt(&chat, &self.attachments(messages)?);
        Stream::start(self.0.clone(), prompt.map_err(|cause| Error::prompting(&self.0.path, cause))?, options)
    }

    /// The continuation of a text, piece by piece. No template is applied, and control tokens in `text` count as such.
    pub fn stream_completion(&self, text: &str, options: &ReplyOptions) -> Result<Stream> {
        Stream::start(self.0.clone(), self.0.language.text_prompt(text).into(), options)
    }

    /// The most tokens in a prompt and its reply.
    pub fn context_size(&self) -> usize {
        self.0.context_size
    }

    /// Whether the model has a chat template. One without is usually not made for chat, and gets ChatML.
    pub fn has_chat_template(&self) -> bool {
        self.0.language.has_template()
    }

    /// Whether a message may have an [`image`](Message::image).
    pub fn takes_images(&self) -> bool {
        self.0.language.takes(Modality::Image)
    }

    /// Whether a message may have [`audio`](Message::audio).
    pub fn takes_audio(&self) -> bool {
        self.0.language.takes(Modality::Audio)
    }

    fn attachments(&self, messages: &[Message]) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        for (turn, message) in messages.iter().enumerate() {
            for (index, Medium { modality, bytes }) in message.media.iter().enumerate() {
                let decoded =
                    self.0.language.attachment(&BuiltInDecoders, *modality, bytes, &attachments, self.0.context_size);
                attachments.push(decoded.map_err(|cause| Error::attaching(*modality, (turn, index), cause))?);
            }
        }
        Ok(attachments)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("path", &self.0.path).finish_non_exhaustive()
    }
}
