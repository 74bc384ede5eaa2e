//! A reply, in pieces or whole.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use chaski_api::{Prepared, Prompt};
use chaski_engine::{Event, Request, TaskId};
use chaski_text::reply::Parser;
use chaski_text::{Part, TextStream};

use crate::model::Parts;
use crate::{Error, ReplyOptions, Result, ToolCall, ToolCallDelta};

/// A whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What the model said.
    pub text: String,
    /// What it thought before.
    pub reasoning: String,
    /// The tools that it wants to have run.
    pub tool_calls: Vec<ToolCall>,
    /// Why it stopped.
    pub finish_reason: FinishReason,
    /// What it cost.
    pub usage: Usage,
}

/// The next piece of a reply.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Delta {
    /// Whole characters. It is empty while the prompt is being read, and while a character is incomplete.
    pub text: String,
    /// More of what the model thinks.
    pub reasoning: String,
    /// More of its calls.
    pub tool_calls: Vec<ToolCallDelta>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended it.
    Stop,
    /// The model ended it, and waits for the results of its calls.
    ToolCalls,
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
    /// The tokens that were drafted.
    pub drafted_tokens: usize,
    /// Those of them that the reply has kept.
    pub accepted_tokens: usize,
}

/// A reply as it is generated. Each call of `next` computes at most one batch, or a like share of encoding
/// media, and dropping the stream stops the reply.
pub struct Stream {
    model: Arc<Parts>,
    id: TaskId,
    /// Without a parser, all is text.
    parser: Option<Parser>,
    decoder: TextStream,
    /// The bytes of the reply so far.
    written: usize,
    /// The latest call, without its arguments.
    call: Option<ToolCall>,
    usage: Usage,
    outcome: Option<Result<FinishReason>>,
}

impl Stream {
    pub(crate) fn start(model: Arc<Parts>, prepared: Prepared, options: &ReplyOptions) -> Result<Self> {
        let Prepared { prompt: Prompt { tokens, media }, constraint, parser } = prepared;
        let usage = Usage { prompt_tokens: tokens.len(), ..Usage::default() };
        let request = Request { media, constraint, ..options.request(tokens, &model)? };
        let id = model.engine.add(request).map_err(|cause| Error::running(&model.path, cause))?;
        let parser = parser.map(|parser| parser.with_id_seed(RandomState::new().hash_one(())));
        Ok(Self { model, id, parser, decoder: TextStream::default(), written: 0, call: None, usage, outcome: None })
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Why the reply ended, once it has.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.outcome.clone()?.ok()
    }

    /// Runs to the end. The reply has what the stream had not given yet.
    pub fn into_reply(mut self) -> Result<Reply> {
        let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::<ToolCallDelta>::new());
        loop {
            if let Some(outcome) = self.outcome.clone() {
                let tool_calls = calls.into_iter().map(|whole| whole.call).collect();
                return Ok(Reply { text, reasoning, tool_calls, finish_reason: outcome?, usage: self.usage });
            }
            let delta = self.next_delta()?;
            text += &delta.text;
            reasoning += &delta.reasoning;
            delta.tool_calls.into_iter().for_each(|piece| join(&mut calls, piece));
        }
    }

    fn next_delta(&mut self) -> Result<Delta> {
        let mut delta = Delta::default();
        for part in self.advance()? {
            let (index, arguments) = match part {
                Part::Content(text) => {
                    delta.text += &text;
                    continue;
                }
                Part::Reasoning(text) => {
                    delta.reasoning += &text;
                    continue;
                }
                Part::Call { index, id, name } => {
                    self.call = Some(ToolCall::new(id, name, ""));
                    (index, String::new())
                }
                Part::Arguments { index, json } => (index, json),
            };
            let call = ToolCall { arguments, ..self.call.clone().expect("arguments come after their call") };
            join(&mut delta.tool_calls, ToolCallDelta { index, call });
        }
        Ok(delta)
    }

    fn advance(&mut self) -> Result<Vec<Part>> {
        let language = &self.model.language;
        match self.model.engine.next_event(self.id).unwrap_or_else(|cause| Some(Event::Failed(cause))) {
            Some(Event::Started { cached_tokens }) => self.usage.cached_tokens = cached_tokens,
            Some(Event::Drafted { drafted, accepted }) => {
                self.usage.drafted_tokens += drafted;
                self.usage.accepted_tokens += accepted;
            }
            Some(Event::Token(token, _)) if !language.ends_reply(token) => {
                let bytes = language.reply_bytes_after(self.written, token);
                self.written += bytes.len();
                self.usage.generated_tokens += 1;
                return Ok(match &mut self.parser {
                    Some(parser) => parser.push(token),
                    None => vec![Part::Content(self.decoder.push(bytes))],
                });
            }
            Some(Event::Finished(reason)) => {
                self.outcome = Some(Ok(match reason {
                    chaski_engine::FinishReason::Stop if self.call.is_some() => FinishReason::ToolCalls,
                    chaski_engine::FinishReason::Stop => FinishReason::Stop,
                    chaski_engine::FinishReason::MaxTokens => FinishReason::MaxTokens,
                    chaski_engine::FinishReason::ContextFull => FinishReason::ContextFull,
                }));
                let rest = || vec![Part::Content(self.decoder.finish())];
                return Ok(self.parser.as_mut().map_or_else(rest, Parser::finish));
            }
            Some(Event::Failed(cause)) => {
                let error = Error::running(&self.model.path, cause);
                self.model.engine.remove(self.id);
                self.outcome = Some(Err(error.clone()));
                return Err(error);
            }
            Some(Event::Token(..) | Event::Progress { .. } | Event::Scored(_) | Event::Vector(_)) | None => {}
        }
        Ok(Vec::new())
    }
}

fn join(calls: &mut Vec<ToolCallDelta>, piece: ToolCallDelta) {
    match calls.last_mut() {
        Some(last) if last.index == piece.index => last.call.arguments += &piece.call.arguments,
        _ => calls.push(piece),
    }
}

impl Iterator for Stream {
    type Item = Result<Delta>;

    fn next(&mut self) -> Option<Result<Delta>> {
        self.outcome.is_none().then(|| self.next_delta())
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
