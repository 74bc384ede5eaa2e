//! OpenAI's Responses API, as an adapter onto chat completions. Nothing is stored.

mod free_input;
mod input;
mod output;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod tools;

use std::sync::Arc;

use self::reply::{Event, Head, Response, Responses};
use self::request::{ResponseFields, ResponsePrompt, translate};
use super::chat;
use crate::SamplingFields;
use crate::service::adapters::AdapterFields;
use crate::service::route::{Handler, schema};
use crate::service::tokens::{InputTokenCount, count_input};
use crate::service::{Answer, Api, Arrival, Body, Result, Route, Service, Wording};

pub const CREATE: Route = Route {
    paths: &["/v1/responses", "/responses"],
    summary: "Reply to a chat, in the format of OpenAI's Responses",
    request: Some(&[
        schema::<ResponsePrompt>,
        schema::<ResponseFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Response>,
    chunk: Some(schema::<Event>),
    handler: Handler::Translated(Api::Responses, create),
};

pub const INPUT_TOKENS: Route = Route {
    paths: &["/v1/responses/input_tokens", "/responses/input_tokens"],
    summary: "Count the tokens of a chat in the format of OpenAI's Responses",
    request: Some(&[schema::<ResponsePrompt>, schema::<ResponseFields>]),
    response: schema::<InputTokenCount>,
    chunk: None,
    handler: Handler::Translated(Api::Responses, count_tokens),
};

fn create(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<(Answer, Wording)> {
    let fields: ResponseFields = body.fields()?;
    let (mut translation, tools) = translate(body, &fields)?;
    let head = Arc::new(Head::new(service, body, arrival));
    let dialect = Responses::new(head.clone(), output::Output::new(arrival, tools, fields.carries_reasoning()));
    translation.wording.end_failed_streams_with(move |fault, sent| head.failure(fault, sent));
    translation.answer(|body| chat::answer(service, body, arrival, None, dialect))
}

fn count_tokens(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<(Answer, Wording)> {
    let (translation, _) = translate(body, &body.fields()?)?;
    translation.answer(|body| count_input(service, body, arrival))
}
