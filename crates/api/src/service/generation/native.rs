//! llama-server's own `/completion`.

use std::sync::Arc;

use chaski_text::Token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::choice::Ending;
use super::fields::CountOrFlag;
use super::figures::{PromptProgress, Timings, TokenOdds};
use super::{Dialect, GenerationFields, Moment, Replies, Wishes};
use crate::SamplingFields;
use crate::service::adapters::AdapterFields;
use crate::service::body::Body;
use crate::service::prompt::Prompts;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Fault, Result, Route, Service, to_json};

const MAX_RESPONSE_FIELDS: usize = 64;

pub const ROUTE: Route = Route {
    paths: &["/completion", "/completions"],
    summary: "Continue a text, in llama-server's own format",
    request: Some(&[
        schema::<NativeFields>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Completions>,
    chunk: Some(schema::<Completion>),
    handler: Handler::JsonWithMedia(handler),
};

#[derive(Deserialize, JsonSchema)]
struct NativeFields {
    prompt: Prompts,
    /// The same as `n_probs`.
    logprobs: Option<CountOrFlag>,
    /// Fill `tokens` even if the answer is not streamed.
    return_tokens: Option<bool>,
    /// Give only these fields at the end. A slash reaches into an object.
    response_fields: Option<Vec<String>>,
}

fn handler(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let fields: NativeFields = body.fields()?;
    let native =
        Native { has_tokens: fields.return_tokens == Some(true), only: fields.response_fields.unwrap_or_default() };
    Fault::at_most(native.only.len(), MAX_RESPONSE_FIELDS, "response_fields")?;
    let alternatives = fields.logprobs.and_then(CountOrFlag::count).filter(|&count| count > 0);
    let (rest, arrival) = (body.without("prompt"), *arrival);
    service.with_prompts(body, fields.prompt.into_list("prompt")?, move |service, prompts| {
        service.generate((&rest, &arrival), prompts, Wishes { alternatives, scores_prompt: false }, native)
    })
}

/// A list if there are several choices.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the answer")]
enum Completions<'a> {
    One(Box<Completion<'a>>),
    Many(Vec<Completion<'a>>),
}

#[derive(Serialize, JsonSchema)]
struct Completion<'a> {
    index: usize,
    content: &'a str,
    tokens: Vec<Token>,
    /// Whether this is the end of the choice.
    stop: bool,
    /// Always -1, since there are no slots to choose from.
    id_slot: i32,
    tokens_predicted: usize,
    /// The length of the prompt.
    tokens_evaluated: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_probabilities: Option<Vec<TokenOdds<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_progress: Option<PromptProgress>,
    #[serde(flatten)]
    outcome: Option<Outcome<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Outcome<'a> {
    model: &'a str,
    prompt: String,
    generation_settings: Value,
    /// `eos`, `word` or `limit`.
    stop_type: &'a str,
    stopping_word: &'a str,
    has_new_line: bool,
    /// Whether the reply filled the context.
    truncated: bool,
    /// How many tokens of prompt and reply are in the cache now. Those that were found there are `timings.cache_n`.
    tokens_cached: usize,
}

struct Native {
    has_tokens: bool,
    only: Vec<String>,
}

impl Native {
    fn completion<'a>(&self, replies: &'a Replies, index: usize, moment: Moment) -> Completion<'a> {
        let choice = &replies.choices[index];
        let is_whole = !replies.fields.is_streamed();
        let has_tokens = self.has_tokens || !is_whole;
        Completion {
            index,
            content: &choice.unsent.text,
            tokens: choice.unsent.tokens.iter().map(|(token, _)| *token).filter(|_| has_tokens).collect(),
            stop: moment == Moment::Ended,
            id_slot: -1,
            tokens_predicted: choice.generated,
            tokens_evaluated: choice.prompt.len(),
            completion_probabilities: replies.odds(&choice.unsent).filter(|odds| is_whole || !odds.is_empty()),
            timings: replies.timings(index, moment),
            prompt_progress: replies.progress(index, moment),
            outcome: (moment == Moment::Ended).then(|| outcome(replies, index)),
        }
    }

    fn last(&self, replies: &Replies, index: usize) -> String {
        let completion = self.completion(replies, index, Moment::Ended);
        if self.only.is_empty() {
            return to_json(&completion);
        }
        let all = json!(completion);
        let picked =
            self.only.iter().filter_map(|path| Some((path.clone(), all.pointer(&format!("/{path}"))?.clone())));
        to_json(&Map::from_iter(picked))
    }
}

fn outcome(replies: &Replies, index: usize) -> Outcome<'_> {
    let (service, choice) = (&replies.service, &replies.choices[index]);
    let (stop_type, stopping_word) = match &choice.ending {
        Some(Ending::EndToken) => ("eos", ""),
        Some(Ending::StopString(word)) => ("word", &**word),
        _ => ("limit", ""),
    };
    let (total, context_len) = (choice.prompt.len() + choice.generated, service.limits.context_len);
    Outcome {
        model: service.name(),
        prompt: service.language.spelling(&choice.prompt),
        generation_settings: replies.settings.clone(),
        stop_type,
        stopping_word,
        has_new_line: choice.has_new_line,
        truncated: total >= context_len,
        tokens_cached: (total - choice.generated.min(1)).min(context_len),
    }
}

impl Dialect for Native {
    fn chunks(&mut self, replies: &Replies, index: usize, moment: Moment) -> Vec<String> {
        Vec::from_iter(match moment {
            Moment::Started => None,
            Moment::Progress | Moment::Grown => Some(to_json(&self.completion(replies, index, moment))),
            Moment::Ended => Some(self.last(replies, index)),
        })
    }

    fn closing(&self, _: &Replies) -> Vec<String> {
        Vec::new()
    }

    fn whole(&self, replies: &Replies) -> String {
        let all = Vec::from_iter((0..replies.choices.len()).map(|index| self.last(replies, index))).join(",");
        if replies.choices.len() == 1 { all } else { format!("[{all}]") }
    }
}
