//! OpenAI's chat completions.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::figures::TokenOdds;
use super::openai::{Choices, Envelope, OpenAi};
use super::{Dialect, GenerationFields, Moment, Replies, Wishes};
use crate::SamplingFields;
use crate::service::body::Body;
use crate::service::messages::ChatFields;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Decoding, Fault, Result, Route, Service};

pub const ROUTE: Route = Route {
    paths: &["/v1/chat/completions", "/chat/completions"],
    summary: "Reply to a chat",
    request: Some(&[
        schema::<ChatFields>,
        schema::<LogprobFields>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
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
    let (chat, files) = service.chat(body, arrival)?;
    let (shared, body, arrival) = (service.clone(), body.without("messages"), *arrival);
    Decoding::start(service, files, move |attachments| {
        let prompt = std::iter::once_with(|| Ok(shared.language.media_prompt(&chat, attachments)?));
        let wishes = Wishes { alternatives, scores_prompt: false };
        shared.generate((&body, &arrival), prompt, wishes, dialect)
    })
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
    /// `stop` or `length`.
    finish_reason: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Said<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct ChatLogprobs<'a> {
    content: Vec<TokenOdds<'a>>,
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
        if moment == Some(Moment::Grown) && choice.unsent.text.is_empty() && logprobs.is_none() {
            return None;
        }
        let said = Some(Said {
            role: is(Moment::Started).then_some("assistant"),
            content: (is(Moment::Started) || is(Moment::Grown)).then_some(&*choice.unsent.text),
        });
        let (message, delta) = if moment.is_none() { (said, None) } else { (None, said) };
        let finish_reason = choice.finish_reason().filter(|_| is(Moment::Ended));
        Some(ChatChoice {
            index,
            message,
            delta,
            logprobs: logprobs.map(|content| ChatLogprobs { content }),
            finish_reason,
        })
    }
}
