//! What OpenAI's chat and text completions have in common: everything around the choices.

use schemars::JsonSchema;
use serde::Serialize;

use super::figures::{PromptProgress, Timings, Usage};
use super::{Dialect, Moment, Replies};
use crate::service::about::BUILD;
use crate::service::{Arrival, to_json};

/// An answer, or a chunk of one.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{C}List")]
pub struct Envelope<'a, C> {
    id: &'a str,
    object: &'a str,
    created: i64,
    model: &'a str,
    system_fingerprint: &'a str,
    choices: Vec<C>,
    /// With `include_usage`, it is null in all chunks but the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Option<Usage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_progress: Option<PromptProgress>,
}

/// The choices of one of OpenAI's routes.
pub trait Choices: Send + 'static {
    const ID_PREFIX: &str;
    /// The `object` of an answer, and of a chunk.
    const OBJECTS: [&str; 2];
    /// Whether the last choice's last chunk has `usage`, even if nobody asked. llama-server's clients read it there.
    const ENDS_WITH_USAGE: bool;

    /// The choice at a moment of its stream, or without one the whole of it. `None` if there is nothing to say.
    fn choice<'a>(&self, replies: &'a Replies, index: usize, moment: Option<Moment>) -> Option<impl Serialize + 'a>;
}

pub struct OpenAi<C> {
    choices: C,
    id: String,
    created: i64,
}

impl<C: Choices> OpenAi<C> {
    pub fn new(choices: C, arrival: &Arrival) -> Self {
        Self { choices, id: format!("{}-{:016x}", C::ID_PREFIX, arrival.random[1]), created: arrival.time }
    }

    fn envelope<'a, T>(&'a self, replies: &'a Replies, choices: Vec<T>) -> Envelope<'a, T> {
        Envelope {
            id: &self.id,
            object: C::OBJECTS[usize::from(replies.fields.is_streamed())],
            created: self.created,
            model: replies.service.name(),
            system_fingerprint: BUILD,
            choices,
            usage: None,
            timings: None,
            prompt_progress: None,
        }
    }

    fn with_totals(&self, replies: &Replies, choices: Vec<impl Serialize>) -> String {
        let usage = Some(Some(Usage::of(&replies.choices, replies.per_prompt)));
        to_json(&Envelope { usage, timings: replies.timings(0, Moment::Ended), ..self.envelope(replies, choices) })
    }
}

impl<C: Choices> Dialect for OpenAi<C> {
    fn chunks(&mut self, replies: &Replies, index: usize, moment: Moment) -> Vec<String> {
        let Some(choice) = self.choices.choice(replies, index, Some(moment)) else { return Vec::new() };
        let envelope = self.envelope(replies, vec![choice]);
        let (timings, prompt_progress) = (replies.timings(index, moment), replies.progress(index, moment));
        let is_last = moment == Moment::Ended && replies.choices.iter().all(|choice| choice.ending.is_some());
        let usage = match replies.fields.asks_for_usage() {
            true => Some(None),
            false => (C::ENDS_WITH_USAGE && is_last).then(|| Some(Usage::of(&replies.choices, replies.per_prompt))),
        };
        vec![to_json(&Envelope { usage, timings, prompt_progress, ..envelope })]
    }

    fn closing(&self, replies: &Replies) -> Vec<String> {
        let usage = replies.fields.asks_for_usage().then(|| self.with_totals(replies, Vec::<()>::new()));
        usage.into_iter().chain(["[DONE]".to_owned()]).collect()
    }

    fn whole(&self, replies: &Replies) -> String {
        let choices = (0..replies.choices.len()).filter_map(|index| self.choices.choice(replies, index, None));
        self.with_totals(replies, choices.collect())
    }
}
