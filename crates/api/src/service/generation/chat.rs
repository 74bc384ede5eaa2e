//! OpenAI's chat completions.

use std::sync::Arc;

use chaski_text::Part;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choice::Piece;
use super::figures::TokenOdds;
use super::openai::{Choices, Envelope, OpenAi};
use super::{Dialect, GenerationFields, Moment, Replies, Wishes};
use crate::service::adapters::AdapterFields;
use crate::service::body::Body;
use crate::service::messages::ChatFields;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Decoding, Fault, Result, Route, Service};
use crate::{Prepared, SamplingFields, TurnError, TurnFields};

pub const ROUTE: Route = Route {
    paths: &["/v1/chat/completions", "/chat/completions"],
    summary: "Reply to a chat",
    request: Some(&[
        schema::<ChatFields>,
        schema::<TurnFields>,
        schema::<LogprobFields>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Envelope<ChatChoice>>,
    chunk: Some(schema::<Envelope<ChatChoice>>),
    handler: Handler::JsonWithMedia(handler),
};

#[derive(Deserialize, JsonSchema)]
struct LogprobFields {
    /// Give each token's log-probability.
    logprobs: Option<bool>,
    /// Give this many alternatives with it; none by default.
    top_logprobs: Option<usize>,
}

pub fn handler(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let alternatives = match body.fields()? {
        LogprobFields { logprobs: Some(true), top_logprobs } => Some(top_logprobs.unwrap_or(0)),
        LogprobFields { top_logprobs: Some(1..), .. } => Err(Fault::field("top_logprobs", "needs \"logprobs\": true"))?,
        _ => None,
    };
    answer(service, body, arrival, alternatives, OpenAi::new(Chat, arrival))
}

/// Replies to the body of a chat completion, in any dialect.
pub(super) fn answer(
    service: &Arc<Service>,
    body: &Body,
    arrival: &Arrival,
    alternatives: Option<usize>,
    dialect: impl Dialect,
) -> Result<Answer> {
    let (turn, files) = service.chat(body, arrival)?;
    service.check_generates()?;
    let (shared, body, arrival) = (service.clone(), body.without("messages"), *arrival);
    Decoding::start(service, files, move |attachments| {
        let form = body.fields::<GenerationFields>()?.form(&shared)?;
        let Prepared { prompt, constraint, parser } = shared.language.prepare(&turn, attachments, form)?;
        let wishes = Wishes { alternatives, scores_prompt: false };
        shared.start(
            (&body, &arrival),
            &mut std::iter::once(Ok(prompt)),
            wishes,
            (constraint, parser),
            Box::new(dialect),
        )
    })
}

impl From<TurnError> for Fault {
    fn from(error: TurnError) -> Self {
        match error {
            TurnError::Field(cause) => cause.into(),
            TurnError::Template(cause) => cause.into(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct ChatChoice<'a> {
    index: usize,
    /// In a whole answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Said<'a>>,
    /// In a chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<Said<'a>>,
    logprobs: Option<ChatLogprobs<'a>>,
    /// `stop`, `length` or `tool_calls`.
    finish_reason: Option<&'a str>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Said<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
    /// Null in a message that has only calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Option<&'a str>>,
    /// Null in a whole answer, where OpenAI's schema requires it.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<()>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

/// In a stream, only the first piece of a call has its id, type and name.
#[derive(Default, Serialize, JsonSchema)]
struct ToolCall<'a> {
    /// In a chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'a str>,
    function: Function<'a>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Function<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// JSON.
    arguments: &'a str,
}

impl<'a> Said<'a> {
    fn of(piece: &'a Piece, is_whole: bool) -> Self {
        let mut said = Self::default();
        for part in &piece.parts {
            match part {
                Part::Content(_) => {}
                Part::Reasoning(text) => said.reasoning_content.get_or_insert_default().push_str(text),
                Part::Call { index, id, name } => said.tool_calls.get_or_insert_default().push(ToolCall {
                    index: (!is_whole).then_some(*index),
                    id: Some(id),
                    r#type: Some("function"),
                    function: Function { name: Some(name), arguments: "" },
                }),
                Part::Arguments { index, json } => {
                    let calls = said.tool_calls.get_or_insert_default();
                    let call = calls.pop().unwrap_or(ToolCall { index: Some(*index), ..ToolCall::default() });
                    calls.push(ToolCall { function: Function { arguments: json, ..call.function }, ..call });
                }
            }
        }
        said.content = match (&*piece.text, is_whole) {
            ("", true) if said.tool_calls.is_some() => Some(None),
            ("", false) if !piece.parts.is_empty() => None,
            (text, _) => Some(Some(text)),
        };
        Self { role: is_whole.then_some("assistant"), refusal: is_whole.then_some(()), ..said }
    }
}

#[derive(Serialize, JsonSchema)]
struct ChatLogprobs<'a> {
    content: Vec<TokenOdds<'a>>,
    refusal: (),
}

struct Chat;

impl Choices for Chat {
    const ID_PREFIX: &str = "chatcmpl";
    const OBJECTS: [&str; 2] = ["chat.completion", "chat.completion.chunk"];
    const ENDS_WITH_USAGE: bool = false;

    fn choice<'a>(&self, replies: &'a Replies, index: usize, moment: Option<Moment>) -> Option<impl Serialize + 'a> {
        let choice = &replies.choices[index];
        let is = |wanted| moment.is_none_or(|moment| moment == wanted);
        let logprobs = replies.odds(&choice.unsent).filter(|_| is(Moment::Grown));
        if moment == Some(Moment::Grown) && choice.unsent.parts.is_empty() && logprobs.is_none() {
            return None;
        }
        let said = Some(match moment {
            None | Some(Moment::Grown) => Said::of(&choice.unsent, moment.is_none()),
            Some(Moment::Started) => Said { role: Some("assistant"), content: Some(Some("")), ..Said::default() },
            Some(Moment::Progress | Moment::Ended) => Said::default(),
        });
        let (message, delta) = if moment.is_none() { (said, None) } else { (None, said) };
        let finish_reason = choice.finish_reason().filter(|_| is(Moment::Ended));
        Some(ChatChoice {
            index,
            message,
            delta,
            logprobs: logprobs.map(|content| ChatLogprobs { content, refusal: () }),
            finish_reason,
        })
    }
}
