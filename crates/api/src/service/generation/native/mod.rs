//! llama-server's own `/completion`.

mod lines;

use std::collections::BTreeMap;
use std::sync::Arc;

use chaski_text::Token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::lines::Indentation;
pub use self::lines::LineLimits;
use super::choice::Ending;
use super::fields::CountOrFlag;
use super::figures::{PromptProgress, Timings, TokenOdds};
use super::{Dialect, GenerationFields, Moment, Replies, Wishes};
use crate::service::adapters::AdapterFields;
use crate::service::body::Body;
use crate::service::prompt::Prompts;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Fault, Result, Route, Service, to_json};
use crate::{Prompt, SamplingFields};

const MAX_RESPONSE_FIELDS: usize = 64;

pub const ROUTE: Route = Route {
    paths: &["/completion", "/completions"],
    summary: "Continue a text, in llama-server's own format",
    request: Some(&[
        schema::<NativePrompt>,
        schema::<NativeFields>,
        schema::<LineLimits>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Completions>,
    chunk: Some(schema::<Completion>),
    handler: Handler::JsonWithMedia(handler),
};

#[derive(Deserialize, JsonSchema)]
struct NativePrompt {
    prompt: Prompts,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct NativeFields {
    /// The same as `n_probs`.
    logprobs: Option<CountOrFlag>,
    /// Fill `tokens` even if the answer is not streamed.
    return_tokens: Option<bool>,
    /// Give only these fields at the end. A slash reaches into an object.
    response_fields: Option<Vec<String>>,
}

fn handler(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let (NativePrompt { prompt }, dialect) = (body.fields()?, Native::new(body)?);
    let (rest, arrival) = (body.without("prompt"), *arrival);
    service.with_prompts(body, prompt.into_list("prompt")?, move |service, prompts| {
        complete(service, (&rest, &arrival), prompts, dialect)
    })
}

/// Continues the prompts, and answers in this format.
pub(super) fn complete(
    service: &Arc<Service>,
    request: (&Body, &Arrival),
    prompts: impl ExactSizeIterator<Item = Result<Prompt>>,
    dialect: Native,
) -> Result<Answer> {
    let (wishes, limits) = (Wishes { alternatives: dialect.alternatives, scores_prompt: false }, dialect.limits);
    Ok(match service.generate(request, prompts, wishes, dialect)? {
        Answer::Pending(tasks, call) => {
            let is_last = limits.watch(service.clone(), tasks.len());
            Answer::Pending(tasks, call.cut_short(is_last))
        }
        other => other,
    })
}

/// A list if there are several choices.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the answer")]
pub(super) enum Completions<'a> {
    One(Box<Completion<'a>>),
    Many(Vec<Completion<'a>>),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Completion<'a> {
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

pub(super) struct Native {
    alternatives: Option<usize>,
    has_tokens: bool,
    only: Vec<String>,
    limits: LineLimits,
    /// Of what each choice has sent. The token that ends a choice may hold more than the client gets.
    indentations: BTreeMap<usize, Indentation>,
}

impl Native {
    pub fn new(body: &Body) -> Result<Self> {
        let fields: NativeFields = body.fields()?;
        let only = fields.response_fields.unwrap_or_default();
        Fault::at_most(only.len(), MAX_RESPONSE_FIELDS, "response_fields")?;
        Ok(Self {
            alternatives: fields.logprobs.and_then(CountOrFlag::count).filter(|&count| count > 0),
            has_tokens: fields.return_tokens == Some(true),
            only,
            limits: body.fields()?,
            indentations: BTreeMap::new(),
        })
    }

    fn completion<'a>(&self, replies: &'a Replies, index: usize, moment: Moment) -> Completion<'a> {
        let mut indentation = self.indentations.get(&index).copied().unwrap_or(self.limits.indentation());
        let choice = &replies.choices[index];
        let is_whole = !replies.fields.is_streamed();
        let has_tokens = self.has_tokens || !is_whole;
        Completion {
            index,
            content: indentation.kept(&choice.unsent.text),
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
        let chunk = match moment {
            Moment::Started => None,
            Moment::Progress | Moment::Grown => Some(to_json(&self.completion(replies, index, moment))),
            Moment::Ended => Some(self.last(replies, index)),
        };
        if moment == Moment::Grown {
            let indentation = self.indentations.entry(index).or_insert(self.limits.indentation());
            indentation.end_in(replies.choices[index].unsent.text.as_bytes());
        }
        Vec::from_iter(chunk)
    }

    fn closing(&self, _: &Replies) -> Vec<String> {
        Vec::new()
    }

    fn whole(&self, replies: &Replies) -> String {
        let all = Vec::from_iter((0..replies.choices.len()).map(|index| self.last(replies, index))).join(",");
        if replies.choices.len() == 1 { all } else { format!("[{all}]") }
    }
}
