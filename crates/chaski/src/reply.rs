//! A reply, in pieces or whole.

use std::fmt;
use std::sync::Arc;

use chaski_api::Prompt;
use chaski_engine::{Event, Request, TaskId};
use chaski_text::TextStream;

use crate::model::Parts;
use crate::{Error, ReplyOptions, Result};

/// A whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What the model said.
    pub text: String,
    /// Why it stopped.
    pub finish_reason: FinishReason,
    /// What it cost.
    pub usage: Usage,
}

/// The next piece of a reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Delta {
    /// Whole characters. It is empty while the prompt is being read, and while a character is incomplete.
    pub text: String,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended it.
    Stop,
    /// It reached [`ReplyOptions::max_tokens`].
    MaxTokens,
    /// The context has no room for more.
    ContextFull,
}

/// Counts of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens of the prompt.
    pub prompt_tokens: usize,
    /// Those of the prompt that were found in the cache.
    pub cached_tokens: usize,
    /// The tokens of the reply so far.
    pub generated_tokens: usize,
}

/// A reply as it is generated. Each call of `next` computes at most one batch, or a like share of encoding
/// media, and dropping the stream stops the reply.
pub struct Stream {
    model: Arc<Parts>,
    id: TaskId,
    decoder: TextStream,
    usage: Usage,
    outcome: Option<Result<FinishReason>>,
}

impl Stream {
    pub(crate) fn start(model: Arc<Parts>, Prompt { tokens, media }: Prompt, options: &ReplyOptions) -> Result<Self> {
        let usage = Usage { prompt_tokens: tokens.len(), ..Usage::default() };
        let request = Request { media, ..options.request(tokens, model.language.tokenizer())? };
        let id = model.engine.add(request).map_err(|cause| Error::running(&model.path, cause))?;
        Ok(Self { model, id, decoder: TextStream::default(), usage, outcome: None })
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Why the reply ended, once it has.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.outcome.clone()?.ok()
    }

    /// Runs to the end. The reply's text is what the stream had not given yet.
    pub fn into_reply(mut self) -> Result<Reply> {
        let mut text = String::new();
        loop {
            match self.outcome.clone() {
                Some(outcome) => return Ok(Reply { text, finish_reason: outcome?, usage: self.usage }),
                None => text += &self.advance()?,
            }
        }
    }

    fn advance(&mut self) -> Result<String> {
        match self.model.engine.next_event(self.id).unwrap_or_else(|cause| Some(Event::Failed(cause))) {
            Some(Event::Started { cached_tokens }) => self.usage.cached_tokens = cached_tokens,
            Some(Event::Token(token, _)) if !self.model.language.ends_reply(token) => {
                self.usage.generated_tokens += 1;
                return Ok(self.decoder.push(self.model.language.reply_bytes(token)));
            }
            Some(Event::Finished(reason)) => {
                self.outcome = Some(Ok(match reason {
                    chaski_engine::FinishReason::Stop => FinishReason::Stop,
                    chaski_engine::FinishReason::MaxTokens => FinishReason::MaxTokens,
                    chaski_engine::FinishReason::ContextFull => FinishReason::ContextFull,
                }));
                return Ok(self.decoder.finish());
            }
            Some(Event::Failed(cause)) => {
                let error = Error::running(&self.model.path, cause);
                self.model.engine.remove(self.id);
                self.outcome = Some(Err(error.clone()));
                return Err(error);
            }
            Some(Event::Drafted { .. }) => {}
            Some(Event::Token(..) | Event::Progress { .. } | Event::Scored(_) | Event::Vector(_)) | None => {}
        }
        Ok(String::new())
    }
}

impl Iterator for Stream {
    type Item = Result<Delta>;

    fn next(&mut self) -> Option<Result<Delta>> {
        self.outcome.is_none().then(|| self.advance().map(|text| Delta { text }))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.model.engine.remove(self.id);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("usage", &self.usage).field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
