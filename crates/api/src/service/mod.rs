//! OpenAI's, Anthropic's and llama-server's JSON, without HTTP: a body goes in, and out comes either the answer, or
//! tasks for the engine and a [`Call`] that makes the answer of their events.

mod about;
mod adapters;
mod audio;
mod body;
mod call;
mod embeddings;
mod fault;
mod files;
mod generation;
mod messages;
mod prompt;
mod rerank;
mod route;
mod slots;
mod tokens;
mod translation;

use std::sync::Arc;

use chaski_engine::{Limits, Task};
use serde_json::{Map, Value};

pub use self::about::ModelCard;
use self::adapters::DefaultScales;
pub use self::audio::{Dictation, LONGEST_UPLOAD};
pub use self::body::Body;
pub use self::call::{Call, Report, Update};
pub use self::fault::{Fault, FaultKind};
pub use self::files::Decoding;
use self::rerank::Reranker;
use self::route::Handler;
pub use self::route::{ROUTES, Route};
pub use self::slots::SlotState;
pub use self::translation::{Api, Wording};
use crate::{About, ChatOptions, Language, SamplingFields};

/// The most prompts, inputs or documents in a request, and the most replies to it.
const MAX_TASKS: usize = 2048;
/// The most tokens in all of a request's tasks.
const MAX_TOKENS: usize = 1 << 22;

type Result<T, E = Fault> = std::result::Result<T, E>;

/// What a service offers, and what holds where a request is silent.
#[derive(Clone, Debug, Default)]
pub struct ServiceOptions {
    /// What clients know the model as. The first name is its id.
    pub names: Vec<String>,
    /// Labels that the list of models shows.
    pub tags: Vec<String>,
    /// The model's file.
    pub path: String,
    /// When the service began, in Unix time.
    pub started: i64,
    /// The default sampling settings.
    pub sampling: SamplingFields,
    /// The default limit of a reply.
    pub max_tokens: Option<usize>,
    /// The stop strings of a request that gives none.
    pub stop: Vec<String>,
    /// Refuses a template that does not compile at once. Otherwise that fails only the chats.
    pub checks_template: bool,
    /// Default variables of the chat template.
    pub template_variables: Map<String, Value>,
    /// How chats are answered where a request is silent.
    pub chat: ChatOptions,
    /// Whether a reply that fills the context goes on with a part of it dropped.
    pub context_shift: bool,
    /// The default for how many prompt tokens a shift keeps. Below zero is all of them.
    pub keep: i64,
    /// Embeds even with a model that was not made for it.
    pub embeddings: bool,
    /// The default of `embd_normalize`, in place of 2.
    pub embedding_norm: Option<i32>,
    /// Reranks even with a model that has no head for it.
    pub reranking: bool,
    /// Whether the caller fetches what [`Decoding::link`] names. Otherwise links are refused.
    pub fetches_media: bool,
    /// What stands for a file in a raw prompt, in place of `<__media__>`.
    pub media_marker: Option<String>,
}

/// One of OpenAI's routes, for a caller without HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its route")]
pub enum Operation {
    Chat,
    Completion,
    Embedding,
    Rerank,
}

/// What a request needs of the world outside.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    /// Unix time, in seconds.
    pub time: i64,
    /// The seconds by which the local clock is ahead of UTC.
    pub utc_offset: i32,
    /// Fresh random bits: a seed for a request that has none, and the id of the answer.
    pub random: [u64; 2],
}

/// What comes of a request that is in order.
pub enum Answer {
    /// The whole answer, as JSON.
    Ready(String),
    /// The engine's work, which it will not refuse, and what collects its events.
    Pending(Vec<Task>, Call),
    /// Images or audio must be decoded first.
    Decoding(Decoding),
}

/// One model's routes. Many threads can use it at once.
pub struct Service {
    language: Language,
    limits: Limits,
    about: About,
    options: ServiceOptions,
    reranker: Option<Reranker>,
    default_scales: DefaultScales,
}

impl Service {
    /// Refuses options that the model cannot honour, so that they do not fail every request instead.
    pub fn new(language: Language, limits: Limits, about: About, options: ServiceOptions) -> Result<Arc<Self>> {
        let reranker = Reranker::new(&language, &limits, &about, options.reranking)?;
        options.sampling.resolve(language.tokenizer(), 0)?.check()?;
        if options.checks_template {
            language.template()?;
        }
        let default_scales = DefaultScales::new(&about);
        Ok(Arc::new(Self { language, limits, about, options, reranker, default_scales }))
    }

    /// Reads, checks and tokenizes a request, which for a large one takes a while. Any later fault of the request goes
    /// through the [`Wording`].
    pub fn answer(self: &Arc<Self>, route: &Route, body: &[u8], arrival: &Arrival) -> Result<(Answer, Wording)> {
        let answer = match route.handler {
            Handler::Translated(_, handler) => return handler(self, &Body::parse(body)?, arrival),
            Handler::Json(handler) if route.request.is_none() => handler(self, &Body::default(), arrival),
            Handler::Json(handler) | Handler::JsonWithMedia(handler) => handler(self, &Body::parse(body)?, arrival),
            Handler::List(handler) => handler(self, &Body::parse_list(body)?),
            Handler::Upload(_) => panic!("{} takes an upload", route.paths[0]),
        };
        Ok((answer?, Wording::default()))
    }

    /// The same without [`ROUTES`], which would bring every route and its schemas into a browser's download.
    pub fn perform(self: &Arc<Self>, operation: Operation, body: &Body, arrival: &Arrival) -> Result<Answer> {
        let handler = match operation {
            Operation::Chat => generation::chat::handler,
            Operation::Completion => generation::completions::handler,
            Operation::Embedding => embeddings::openai,
            Operation::Rerank => rerank::handler,
        };
        handler(self, body, arrival)
    }

    /// The model's id.
    pub fn name(&self) -> &str {
        self.options.names.first().unwrap_or(&self.options.path)
    }

    /// When the service began, in Unix time.
    pub fn started(&self) -> i64 {
        self.options.started
    }

    /// The engine's sizes.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Facts about the model.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// Checks each task as it is made, so that a request past a limit is refused before the rest is tokenized.
    fn checked(&self, field: &str, tasks: impl Iterator<Item = Result<Task>>) -> Result<Vec<Task>> {
        let mut total = 0;
        let check = |(index, task): (usize, Result<Task>)| {
            let task = task?;
            self.limits.check(&task).map_err(|error| match task {
                Task::Generate(_) => error.into(),
                Task::Read(_) => Fault::of_input(format_args!("{field}[{index}]"), error),
            })?;
            total += task.tokens().len();
            Fault::at_most(total, MAX_TOKENS, "tokens in all its inputs").map(|()| task)
        };
        tasks.enumerate().map(check).collect()
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("answers have only string keys")
}

fn ready(value: &impl serde::Serialize) -> Result<Answer> {
    Ok(Answer::Ready(to_json(value)))
}
