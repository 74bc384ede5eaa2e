//! A loaded model.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use chaski_api::{Attachment, BuiltInDecoders, Form, Language, Prepared, Turn, TurnError};
use chaski_media::Modality;
use chaski_text::Chat;

use crate::message::Medium;
use crate::shared_engine::SharedEngine;
use crate::{Error, ErrorKind, LoadOptions, Message, Reply, ReplyOptions, Result, Stream, loading};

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
    /// Those that the adapters were loaded with.
    pub adapter_scales: Vec<f32>,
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
            adapter_scales: loaded.about.adapters.iter().map(|adapter| adapter.scale).collect(),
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
            now: now.timestamp().as_second() + i64::from(now.offset().seconds()),
            ..Chat::default()
        };
        let (language, attachments) = (&self.0.language, self.attachments(messages)?);
        let form = options.form(language)?;
        let turn = Turn::new(chat, options.turn.clone(), &options.chat_defaults).map_err(TurnError::from);
        let prepared =
            turn.and_then(|turn| language.prepare(&turn, &attachments, form)).map_err(|error| match error {
                TurnError::Field(cause) => Error::unnamed(ErrorKind::InvalidInput, cause),
                TurnError::Template(cause) => Error::prompting(&self.0.path, cause),
            })?;
        Stream::start(self.0.clone(), prepared, options)
    }

    /// The continuation of a text, piece by piece. No template is applied, and control tokens in `text` count as such.
    /// The options for tools and reasoning have no effect.
    pub fn stream_completion(&self, text: &str, options: &ReplyOptions) -> Result<Stream> {
        let prompt = self.0.language.text_prompt(text).into();
        let constraint = options.form(&self.0.language)?.map(Form::into_constraint);
        Stream::start(self.0.clone(), Prepared { prompt, constraint, parser: None }, options)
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
