//! A reply as a response, or as its events.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::output::{Happening, Item, Output, Status};
use crate::service::generation::choice::Ending;
use crate::service::generation::{Dialect, Moment, Replies};
use crate::service::{Arrival, Body, Fault, FaultKind, Service, to_json};

/// What a response has from its start. Most of it repeats the request.
#[derive(Serialize, JsonSchema)]
pub struct Head {
    id: String,
    object: &'static str,
    created_at: i64,
    model: String,
    /// Always false.
    store: bool,
    previous_response_id: (),
    instructions: Value,
    max_output_tokens: Value,
    metadata: Value,
    parallel_tool_calls: Value,
    reasoning: Value,
    temperature: Value,
    text: Value,
    tool_choice: Value,
    tools: Value,
    top_p: Value,
}

#[derive(Serialize, JsonSchema)]
pub struct Response<'a> {
    #[serde(flatten)]
    head: &'a Head,
    status: Status,
    /// Its `code` and `message`, if a stream failed.
    error: Option<Value>,
    /// Its `reason` is `max_output_tokens`, also if the context is full.
    incomplete_details: Option<Value>,
    output: Vec<Item>,
    usage: Option<Usage>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ResponseUsage")]
struct Usage {
    input_tokens: usize,
    input_tokens_details: InputDetails,
    output_tokens: usize,
    output_tokens_details: OutputDetails,
    total_tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct InputDetails {
    cached_tokens: usize,
    /// Always 0: everything is cached, at no cost.
    cache_write_tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct OutputDetails {
    reasoning_tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ResponseEvent")]
pub struct Event {
    /// Such as `response.output_text.delta`. It tells which further fields there are.
    r#type: String,
    sequence_number: usize,
    #[serde(flatten)]
    #[schemars(with = "Map<String, Value>")]
    fields: Value,
}

impl Head {
    pub fn new(service: &Service, body: &Body, arrival: &Arrival) -> Self {
        let given = |name: &str| body.json[name].clone();
        let given_or = |name, default| Some(given(name)).filter(|value| !value.is_null()).unwrap_or(default);
        let mut tools = given_or("tools", json!([]));
        for tool in tools.as_array_mut().into_iter().flatten().filter(|tool| tool["type"] == "function") {
            // A request may leave these out, but an answer may not.
            ["parameters", "strict"].into_iter().for_each(|name| tool[name] = tool[name].take());
        }
        Self {
            id: format!("resp_{:016x}", arrival.random[1]),
            object: "response",
            created_at: arrival.time,
            model: service.name().to_owned(),
            store: false,
            previous_response_id: (),
            instructions: given("instructions"),
            max_output_tokens: given("max_output_tokens"),
            metadata: given_or("metadata", json!({})),
            parallel_tool_calls: given_or("parallel_tool_calls", true.into()),
            reasoning: given("reasoning"),
            temperature: given("temperature"),
            text: given_or("text", json!({"format": {"type": "text"}})),
            tool_choice: given_or("tool_choice", "auto".into()),
            tools,
            top_p: given("top_p"),
        }
    }

    /// The events that end a stream after `sent` others. OpenAI's libraries raise the first's `error`, and Codex reads the second.
    pub fn failure(&self, fault: &Fault, sent: usize) -> Vec<String> {
        let is_refusal = matches!(fault.kind, FaultKind::BadRequest | FaultKind::ContextExceeded { .. });
        let error =
            json!({"code": if is_refusal { "invalid_prompt" } else { "server_error" }, "message": fault.to_string()});
        let fields =
            json!({"code": error["code"], "message": error["message"], "param": fault.blamed(), "error": error});
        let response = Response { error: Some(error), ..self.response(Status::Failed) };
        let events = [("error", fields), ("response.failed", json!({"response": response}))];
        events.into_iter().zip(sent..).map(|((name, fields), number)| event(name.to_owned(), number, fields)).collect()
    }

    fn response(&self, status: Status) -> Response<'_> {
        let incomplete_details = matches!(status, Status::Incomplete).then(|| json!({"reason": "max_output_tokens"}));
        Response { head: self, status, error: None, incomplete_details, output: Vec::new(), usage: None }
    }

    /// Closes the output of a reply that has ended.
    fn finish(&self, output: &mut Output, replies: &Replies, events: &mut Vec<Happening>) -> Response<'_> {
        let choice = &replies.choices[0];
        let status = if choice.ending == Some(Ending::Limit) { Status::Incomplete } else { Status::Completed };
        output.close(status, events);
        let usage = Usage {
            input_tokens: choice.prompt.len(),
            input_tokens_details: InputDetails { cached_tokens: choice.cached, cache_write_tokens: 0 },
            output_tokens: choice.generated,
            output_tokens_details: OutputDetails { reasoning_tokens: choice.reasoned },
            total_tokens: choice.prompt.len() + choice.generated,
        };
        Response { output: output.items(), usage: Some(usage), ..self.response(status) }
    }
}

fn event(r#type: String, sequence_number: usize, fields: Value) -> String {
    to_json(&Event { r#type, sequence_number, fields })
}

pub struct Responses {
    head: Arc<Head>,
    output: Output,
    sent: usize,
}

impl Responses {
    pub fn new(head: Arc<Head>, output: Output) -> Self {
        Self { head, output, sent: 0 }
    }
}

impl Dialect for Responses {
    fn chunks(&mut self, replies: &Replies, _: usize, moment: Moment) -> Vec<String> {
        let mut events = Vec::new();
        if self.sent == 0 {
            let fields = json!({"response": self.head.response(Status::InProgress)});
            events.extend(["created", "in_progress"].map(|name| (name.to_owned(), fields.clone())));
        }
        if matches!(moment, Moment::Grown | Moment::Ended) {
            replies.choices[0].unsent.parts.iter().for_each(|part| self.output.add(part.clone(), &mut events));
        }
        if moment == Moment::Ended {
            let response = self.head.finish(&mut self.output, replies, &mut events);
            let name = if matches!(response.status, Status::Incomplete) { "incomplete" } else { "completed" };
            events.push((name.to_owned(), json!({"response": response})));
        }
        let numbers = self.sent..;
        self.sent += events.len();
        events
            .into_iter()
            .zip(numbers)
            .map(|((name, fields), number)| event(format!("response.{name}"), number, fields))
            .collect()
    }

    fn closing(&self, _: &Replies) -> Vec<String> {
        Vec::new()
    }

    fn whole(&self, replies: &Replies) -> String {
        let (mut output, mut unsent) = (self.output.clone(), Vec::new());
        replies.choices[0].unsent.parts.iter().for_each(|part| output.add(part.clone(), &mut unsent));
        to_json(&self.head.finish(&mut output, replies, &mut unsent))
    }
}
