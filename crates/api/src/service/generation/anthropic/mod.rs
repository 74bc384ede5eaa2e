//! Anthropic's Messages API, as an adapter onto chat completions.

mod blocks;
mod error;
mod messages;
mod reply;
mod request;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::error::ErrorBody;
use self::reply::{Anthropic, Event, Message};
use self::request::{MessageFields, MessagePrompt, translate};
use super::chat;
use crate::SamplingFields;
use crate::service::adapters::AdapterFields;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Api, Arrival, Body, Result, Route, Service, Wording, ready};

pub const MESSAGES: Route = Route {
    paths: &["/v1/messages"],
    summary: "Reply to a chat, in Anthropic's format",
    request: Some(&[
        schema::<MessagePrompt>,
        schema::<MessageFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Message>,
    chunk: Some(schema::<Event>),
    handler: Handler::Translated(Api::Anthropic, reply),
};

pub const COUNT_TOKENS: Route = Route {
    paths: &["/v1/messages/count_tokens"],
    summary: "Count the tokens of a chat in Anthropic's format",
    request: Some(&[schema::<MessagePrompt>, schema::<MessageFields>]),
    response: schema::<TokenCount>,
    chunk: None,
    handler: Handler::Translated(Api::Anthropic, count_tokens),
};

fn reply(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<(Answer, Wording)> {
    let fields: MessageFields = body.fields()?;
    let dialect = Anthropic::new(arrival, fields.hides_thinking());
    let mut translation = translate(body, fields)?;
    translation.wording.end_failed_streams_with(|fault, _| vec![Api::Anthropic.error_body(fault)]);
    translation.answer(|body| chat::answer(service, body, arrival, None, dialect))
}

#[derive(Serialize, JsonSchema)]
struct TokenCount {
    input_tokens: usize,
}

fn count_tokens(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<(Answer, Wording)> {
    let translation = translate(body, body.fields()?)?;
    translation.answer(|body| service.count_tokens(body, arrival, |input_tokens| ready(&TokenCount { input_tokens })))
}
