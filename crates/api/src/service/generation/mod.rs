//! Generating text. The routes differ only in how they get their prompts, and in the [`Dialect`] of the answer.

pub mod anthropic;
pub mod chat;
mod choice;
pub mod completions;
mod fields;
mod figures;
pub mod infill;
pub mod native;
mod openai;
pub mod responses;
mod stops;

use std::sync::Arc;

use chaski_engine::{Constraint, Event, Request, Task};
use chaski_text::reply::Parser;
use serde_json::{Value, json};

use self::choice::{Choice, Piece};
use self::fields::GenerationFields;
use self::figures::{PromptProgress, Timings, TokenOdds};
use self::stops::{StopString, Stops};
use super::body::Body;
use super::call::Collector;
use super::prompt::Tokenizing;
use super::{Answer, Arrival, Call, Fault, FaultKind, MAX_TASKS, Report, Result, Service, Update, to_json};
use crate::{Form, Integer, Prompt, SamplingFields};

/// The most alternatives for one token.
const MAX_ALTERNATIVES: usize = 1024;
/// The most probabilities that wait for one body or chunk.
const MAX_HELD_ODDS: usize = 1 << 21;
/// Each choice has a copy of the settings, such as a long `logit_bias`, and may repeat them in the answer.
const MAX_SETTINGS_BYTES: usize = 1 << 26;

/// The JSON of a route's answer.
trait Dialect: Send + 'static {
    /// The chunks for something that happened to one choice.
    fn chunks(&mut self, replies: &Replies, index: usize, moment: Moment) -> Vec<String>;
    /// The chunks after the last choice has ended.
    fn closing(&self, replies: &Replies) -> Vec<String>;
    /// The body of an answer that is not streamed.
    fn whole(&self, replies: &Replies) -> String;
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Started,
    /// More of the prompt is read.
    Progress,
    /// There is an unsent piece.
    Grown,
    Ended,
}

/// What a route has found in its own fields.
struct Wishes {
    /// How many alternatives go with each token's probability, if that is wanted.
    alternatives: Option<usize>,
    scores_prompt: bool,
}

/// All choices of one request, the choices of each prompt together.
struct Replies {
    service: Arc<Service>,
    fields: GenerationFields,
    /// Under their JSON names, with the defaults filled in.
    settings: Value,
    choices: Vec<Choice>,
    per_prompt: usize,
    has_odds: bool,
}

impl Service {
    /// What holds for a request without settings.
    pub(super) fn default_settings(&self) -> Result<Value> {
        let asked = &self.options.sampling;
        self.settings(
            &GenerationFields::default(),
            asked.shown(&asked.resolve(self.language.tokenizer(), u32::MAX.into())?),
        )
    }

    /// A request's settings under their JSON names.
    fn settings(&self, fields: &GenerationFields, sampling: SamplingFields) -> Result<Value> {
        let mut settings = json!(sampling);
        let max_tokens = fields.max_tokens(self)?.map_or(json!(-1), Value::from);
        settings["max_tokens"] = max_tokens.clone();
        settings["n_predict"] = max_tokens;
        settings["n_keep"] = fields.keep(self).into();
        settings["n_probs"] = fields.alternatives().unwrap_or(0).into();
        settings["stop"] = fields.stop_strings(self)?.into();
        settings["stream"] = fields.is_streamed().into();
        Ok(settings)
    }

    fn check_generates(&self) -> Result<()> {
        let refusal = || FaultKind::NotImplemented.because("this model does not generate text; it embeds or reranks");
        self.limits.generates().then_some(()).ok_or_else(refusal)
    }

    /// Continues prompts that are no chats.
    fn generate(
        self: &Arc<Self>,
        (body, arrival): (&Body, &Arrival),
        mut prompts: impl ExactSizeIterator<Item = Result<Prompt>>,
        wishes: Wishes,
        dialect: impl Dialect,
    ) -> Result<Answer> {
        self.check_generates()?;
        let constraint = body.fields::<GenerationFields>()?.form(self)?.map(Form::into_constraint);
        self.start((body, arrival), &mut prompts, wishes, (constraint, None), Box::new(dialect))
    }

    fn start(
        self: &Arc<Self>,
        (body, arrival): (&Body, &Arrival),
        prompts: Tokenizing,
        wishes: Wishes,
        (constraint, parser): (Option<Box<dyn Constraint>>, Option<Parser>),
        dialect: Box<dyn Dialect>,
    ) -> Result<Answer> {
        let (fields, tokenizer) = (body.fields::<GenerationFields>()?, self.language.tokenizer());
        let per_prompt = fields.choices_per_prompt()?;
        let stops: Arc<[_]> = fields.stop_strings(self)?.into_iter().map(StopString::new).collect();
        Fault::at_most(prompts.len() * per_prompt, MAX_TASKS, "choices")?;
        let alternatives = wishes.alternatives.or(fields.alternatives());
        Fault::at_most(alternatives.unwrap_or(0).min(self.limits.vocab_size), MAX_ALTERNATIVES, "top logprobs")?;
        let sampling = body.fields::<SamplingFields>()?.or(&self.options.sampling);
        let common = Request {
            max_tokens: fields.max_tokens(self)?,
            sampling: sampling.resolve(tokenizer, arrival.seed())?,
            stop_tokens: tokenizer.end_of_generation().to_vec(),
            logprobs: alternatives,
            logprobs_after_sampling: fields.post_sampling_probs == Some(true),
            scored_tokens: if wishes.scores_prompt { usize::MAX } else { 0 },
            constraint,
            max_draft: fields.max_draft.and_then(Integer::count),
            adapters: self.adapter_scales(body)?,
            ..Request::default()
        };
        let settings = self.settings(&fields, sampling.shown(&common.sampling))?;
        let settings_bytes = to_json(&settings).len().saturating_mul(prompts.len() * per_prompt);
        Fault::at_most(settings_bytes, MAX_SETTINGS_BYTES, "bytes of settings in all its choices")?;

        let mut choices = Vec::new();
        let tasks = prompts.flat_map(|prompt| {
            let request = prompt.map(|prompt| fields.request(self, &common, prompt));
            let prompt = Arc::<[_]>::from(request.as_ref().map_or(&[][..], |request| &request.prompt));
            choices.extend((0..per_prompt as u64).map(|number| {
                let parser = parser.clone().map(|parser| parser.with_id_seed(arrival.random[1].wrapping_add(number)));
                Choice::new(prompt.clone(), Stops::new(stops.clone()), parser)
            }));
            (0..per_prompt as u64).map(move |number| {
                let mut request = request.clone()?;
                request.sampling.seed = request.sampling.seed.wrapping_add(number);
                Ok(Task::from(request))
            })
        });
        let tasks = self.checked("prompt", tasks)?;
        let (is_streamed, has_odds) = (fields.is_streamed(), alternatives.is_some());
        let replies = Replies { service: self.clone(), fields, settings, choices, per_prompt, has_odds };
        Call::start(tasks, is_streamed, Generation { replies, dialect, held_odds: 0 })
    }
}

impl Arrival {
    /// It stays below 2³² - 1, so that a client that reads it as a double can send it back.
    fn seed(&self) -> u64 {
        self.random[0] % u64::from(u32::MAX)
    }
}

impl Replies {
    fn odds(&self, piece: &Piece) -> Option<Vec<TokenOdds<'_>>> {
        let after_sampling = self.fields.post_sampling_probs == Some(true);
        let odds = piece.tokens.iter().filter_map(|(token, logprobs)| {
            Some(TokenOdds::new(*token, logprobs.as_ref()?, after_sampling, &self.service.language))
        });
        self.has_odds.then(|| odds.collect())
    }

    fn timings(&self, index: usize, moment: Moment) -> Option<Timings> {
        let is_due =
            moment == Moment::Ended || moment != Moment::Started && self.fields.timings_per_token == Some(true);
        is_due.then(|| Timings::of(&self.choices[index]))
    }

    fn progress(&self, index: usize, moment: Moment) -> Option<PromptProgress> {
        (moment == Moment::Progress).then(|| PromptProgress::of(&self.choices[index]))
    }
}

struct Generation {
    replies: Replies,
    dialect: Box<dyn Dialect>,
    held_odds: usize,
}

impl Collector for Generation {
    fn take(&mut self, Report { task, event, time }: Report) -> Result<Update> {
        let Self { replies, dialect, held_odds } = self;
        let is_streamed = replies.fields.is_streamed();
        match &event {
            Event::Scored(logprobs) => *held_odds += 1 + logprobs.top.len(),
            Event::Token(_, Some(logprobs)) if !is_streamed => *held_odds += 1 + logprobs.top.len(),
            _ => {}
        }
        Fault::at_most(*held_odds, MAX_HELD_ODDS, "logprobs in one answer")?;

        let started = matches!(event, Event::Started { .. });
        let progressed = started || matches!(event, Event::Progress { .. });
        let choice = &mut replies.choices[task];
        choice.take(event, time, &replies.service.language);
        let ends_task = choice.ending.is_some();
        if !is_streamed {
            return Ok(Update { chunks: Vec::new(), ends_task });
        }
        let moments = [
            (Moment::Started, started),
            (Moment::Progress, progressed && replies.fields.return_progress == Some(true)),
            (Moment::Grown, !choice.unsent.parts.is_empty() || !choice.unsent.tokens.is_empty()),
            (Moment::Ended, ends_task),
        ];
        let mut chunks = Vec::new();
        for (moment, _) in moments.into_iter().filter(|(_, has_come)| *has_come) {
            chunks.extend(dialect.chunks(replies, task, moment));
            if moment == Moment::Grown {
                replies.choices[task].mark_sent();
            }
        }
        Ok(Update { chunks, ends_task })
    }

    fn finish(self: Box<Self>) -> Vec<String> {
        let Self { replies, dialect, .. } = *self;
        if replies.fields.is_streamed() { dialect.closing(&replies) } else { vec![dialect.whole(&replies)] }
    }
}
