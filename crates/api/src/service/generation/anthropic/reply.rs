//! A reply as Anthropic's message, or as its events.

use schemars::JsonSchema;
use serde::Serialize;

use super::blocks::{self, Block, Blocks, Delta};
use crate::service::generation::choice::{Choice, Ending};
use crate::service::generation::{Dialect, Moment, Replies};
use crate::service::{Arrival, to_json};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AssistantMessage")]
pub struct Message {
    id: String,
    r#type: &'static str,
    role: &'static str,
    model: String,
    content: Vec<Block>,
    #[serde(flatten)]
    stop: Stop,
    usage: Usage,
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Stop {
    /// `end_turn`, `tool_use`, `stop_sequence`, `max_tokens` or `model_context_window_exceeded`.
    stop_reason: Option<&'static str>,
    stop_sequence: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MessageUsage")]
pub struct Usage {
    /// The prompt's tokens that were not in the cache.
    input_tokens: usize,
    cache_read_input_tokens: usize,
    /// Always 0: everything is cached, and counts as input.
    cache_creation_input_tokens: usize,
    output_tokens: usize,
    output_tokens_details: OutputDetails,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct OutputDetails {
    thinking_tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "MessageEvent")]
pub enum Event {
    MessageStart { message: Message },
    ContentBlockStart { index: usize, content_block: Block },
    ContentBlockDelta { index: usize, delta: Delta },
    ContentBlockStop { index: usize },
    MessageDelta { delta: Stop, usage: Usage },
    MessageStop,
    Ping,
}

impl Stop {
    fn of(replies: &Replies) -> Self {
        let choice = &replies.choices[0];
        let is_spent = replies.settings["max_tokens"] == choice.generated;
        let (reason, stop_sequence) = match &choice.ending {
            _ if choice.finish_reason() == Some("tool_calls") => ("tool_use", None),
            Some(Ending::StopString(string)) => ("stop_sequence", Some(string.clone())),
            Some(Ending::Limit) if is_spent => ("max_tokens", None),
            Some(Ending::Limit) => ("model_context_window_exceeded", None),
            _ => ("end_turn", None),
        };
        Self { stop_reason: Some(reason), stop_sequence }
    }
}

impl Usage {
    fn of(choice: &Choice) -> Self {
        Self {
            input_tokens: choice.prompt.len() - choice.cached,
            cache_read_input_tokens: choice.cached,
            cache_creation_input_tokens: 0,
            output_tokens: choice.generated,
            output_tokens_details: OutputDetails { thinking_tokens: choice.reasoned },
        }
    }
}

pub struct Anthropic {
    id: String,
    hides_thinking: bool,
    /// Once the stream has begun.
    blocks: Option<Blocks>,
}

impl Anthropic {
    pub fn new(arrival: &Arrival, hides_thinking: bool) -> Self {
        Self { id: format!("msg_{:016x}", arrival.random[1]), hides_thinking, blocks: None }
    }

    fn message(&self, replies: &Replies, content: Vec<Block>, stop: Stop) -> Message {
        let (id, model, usage) = (self.id.clone(), replies.service.name().to_owned(), Usage::of(&replies.choices[0]));
        Message { id, r#type: "message", role: "assistant", model, content, stop, usage }
    }
}

impl Dialect for Anthropic {
    fn chunks(&mut self, replies: &Replies, _: usize, moment: Moment) -> Vec<String> {
        let (choice, mut events) = (&replies.choices[0], Vec::new());
        if self.blocks.is_none() {
            events.push(Event::MessageStart { message: self.message(replies, Vec::new(), Stop::default()) });
        }
        let blocks = self.blocks.get_or_insert_default();
        if matches!(moment, Moment::Grown | Moment::Ended) {
            choice.unsent.parts.iter().for_each(|part| blocks.add(part.clone(), self.hides_thinking, &mut events));
        }
        if moment == Moment::Ended {
            blocks.close(&mut events);
            events.push(Event::MessageDelta { delta: Stop::of(replies), usage: Usage::of(choice) });
        }
        events.iter().map(to_json).collect()
    }

    fn closing(&self, _: &Replies) -> Vec<String> {
        vec![to_json(&Event::MessageStop)]
    }

    fn whole(&self, replies: &Replies) -> String {
        let choice = &replies.choices[0];
        to_json(&self.message(replies, blocks::whole(&choice.unsent.parts, self.hides_thinking), Stop::of(replies)))
    }
}
