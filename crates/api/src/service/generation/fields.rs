//! The fields that the generating routes share, and the engine's request that they describe.

use chaski_engine::{Request, Shift};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::service::{Fault, Result, Service};
use crate::{Form, Integer, Prompt};

const MAX_CHOICES: usize = 128;
const MAX_STOPS: usize = 256;
const MAX_STOP_BYTES: usize = 1024;

#[derive(Default, Deserialize, JsonSchema)]
pub struct GenerationFields {
    /// Answer in server-sent events.
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// The most tokens in a reply; -1 for the server's limit. The context is a limit too.
    max_completion_tokens: Option<Integer>,
    /// The same.
    max_tokens: Option<Integer>,
    /// The same, and it goes before the others.
    n_predict: Option<Integer>,
    /// How many replies each prompt gets. The seed counts up from one to the next.
    n: Option<Integer>,
    /// The same.
    n_cmpl: Option<Integer>,
    /// The reply ends before the first of these.
    stop: Option<StopStrings>,
    /// Give each token's probability, with this many alternatives.
    n_probs: Option<Integer>,
    /// Give the probabilities that sampling drew from, and not the model's own.
    pub post_sampling_probs: Option<bool>,
    /// False computes the whole prompt again. The reply is the same.
    cache_prompt: Option<bool>,
    /// How many prompt tokens after BOS a context shift keeps; -1 for all.
    n_keep: Option<i64>,
    /// How many tokens a context shift drops; 0 for half of the rest.
    n_discard: Option<Integer>,
    /// Put `timings` in every chunk.
    pub timings_per_token: Option<bool>,
    /// Stream `prompt_progress` while the prompt is read.
    pub return_progress: Option<bool>,
    /// The most tokens in a draft; 0 for no drafts. The reply is the same.
    #[serde(rename = "speculative.n_max")]
    pub max_draft: Option<Integer>,
    response_format: Option<ResponseFormat>,
    /// A JSON schema that the reply follows.
    json_schema: Option<Value>,
    /// A GBNF grammar that the reply follows.
    grammar: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    /// End with a chunk that has `usage` and no choices.
    include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
#[schemars(inline)]
enum StopStrings {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
struct ResponseFormat {
    r#type: Option<FormatKind>,
    json_schema: Option<NamedSchema>,
    /// llama-server's place for the schema.
    schema: Option<Value>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum FormatKind {
    Text,
    JsonObject,
    JsonSchema,
}

#[derive(Deserialize, JsonSchema)]
struct NamedSchema {
    /// False passes over keywords that cannot be enforced. Otherwise they are refused.
    strict: Option<bool>,
    schema: Option<Value>,
}

/// `logprobs`, outside chats.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count of alternatives")]
#[schemars(inline)]
pub enum CountOrFlag {
    Count(usize),
    Flag(bool),
}

impl CountOrFlag {
    pub fn count(self) -> Option<usize> {
        match self {
            Self::Count(count) => Some(count),
            Self::Flag(is_wanted) => is_wanted.then_some(0),
        }
    }
}

impl GenerationFields {
    pub fn choices_per_prompt(&self) -> Result<usize> {
        match self.n_cmpl.or(self.n).map_or(Some(1), Integer::count) {
            Some(count @ 1..=MAX_CHOICES) => Ok(count),
            _ => Err(Fault::field("n", format_args!("must be from 1 to {MAX_CHOICES}"))),
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn asks_for_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn alternatives(&self) -> Option<usize> {
        self.n_probs.and_then(Integer::count).filter(|&count| count > 0)
    }

    pub fn stop_strings(&self, service: &Service) -> Result<Vec<String>> {
        let strings = match &self.stop {
            Some(StopStrings::One(string)) => std::slice::from_ref(string),
            Some(StopStrings::Many(strings)) => strings,
            None => &[],
        };
        if strings.len() > MAX_STOPS || strings.iter().any(|string| string.len() > MAX_STOP_BYTES) {
            let rule = format!("give at most {MAX_STOPS} strings of at most {MAX_STOP_BYTES} bytes");
            return Err(Fault::field("stop", rule));
        }
        let strings = if strings.iter().all(String::is_empty) { &service.options.stop } else { strings };
        Ok(strings.iter().filter(|string| !string.is_empty()).cloned().collect())
    }

    pub fn max_tokens(&self, service: &Service) -> Result<Option<usize>> {
        let names = ["n_predict", "max_completion_tokens", "max_tokens"];
        let limits = names.into_iter().zip([self.n_predict, self.max_completion_tokens, self.max_tokens]);
        match limits.into_iter().filter_map(|(name, limit)| Some((name, limit?.0))).find(|(_, limit)| *limit != -1) {
            None => Ok(service.options.max_tokens),
            Some((name, ..0)) => Err(Fault::field(name, "must be 0 or more, or -1 for no limit")),
            Some((_, limit)) => Ok(limit.try_into().ok()),
        }
    }

    pub fn keep(&self, service: &Service) -> i64 {
        self.n_keep.unwrap_or(service.options.keep)
    }

    /// What the replies to `prompt` have in common with all others of the request is in `common`.
    pub fn request(&self, service: &Service, common: &Request, prompt: Prompt) -> Request {
        let Prompt { tokens: prompt, media } = prompt;
        let mut request = Request { ignores_cache: self.cache_prompt == Some(false), ..common.clone() };
        if service.options.context_shift {
            let bos = usize::from(prompt.first().copied() == service.language.tokenizer().bos());
            let keep = usize::try_from(self.keep(service)).map_or(prompt.len(), |keep| keep.saturating_add(bos));
            request.shift =
                Some(Shift { keep, discard: self.n_discard.and_then(Integer::count).filter(|&count| count > 0) });
        } else {
            // The engine could give one token more, but clients count on a prompt and its reply fitting together.
            let room = service.limits.context_len.saturating_sub(prompt.len()).max(1);
            request.max_tokens = Some(common.max_tokens.map_or(room, |limit| limit.min(room)));
        }
        Request { boundaries: service.language.boundaries(&prompt), prompt, media, ..request }
    }

    pub fn form(&self, service: &Service) -> Result<Option<Form>> {
        let any_object = json!({"type": "object"});
        let is_blank = |schema: &Value| *schema == json!({});
        let is_json = |format: &&ResponseFormat| format.r#type.as_ref().is_some_and(|kind| *kind != FormatKind::Text);
        let schema = match self.response_format.as_ref().filter(is_json) {
            Some(format) => {
                let named = format.json_schema.as_ref().and_then(|named| named.schema.as_ref());
                let schema = named.or(format.schema.as_ref()).or(self.json_schema.as_ref());
                Some(("response_format", schema.filter(|schema| !is_blank(schema)).unwrap_or(&any_object)))
            }
            None => match &self.json_schema {
                // A client that sends all its settings, used or not, gets no constraint from llama-server either.
                Some(schema) if is_blank(schema) => self.grammar.is_none().then_some(("json_schema", &any_object)),
                schema => schema.as_ref().map(|schema| ("json_schema", schema)),
            },
        };
        let is_lenient =
            self.response_format.as_ref().and_then(|format| format.json_schema.as_ref()?.strict) == Some(false);
        let grammars = || service.language.grammars();
        let grammar = self.grammar.clone().filter(|grammar| !grammar.is_empty());
        let (field, matcher) = match (schema, &grammar) {
            (None, None) => return Ok(None),
            (Some((field, _)), Some(_)) => {
                return Err(Fault::field(field, "cannot go with a grammar; give one of them"));
            }
            (Some((field, schema)), None) if is_lenient => (field, grammars().lenient_json_schema(schema)),
            (Some((field, schema)), None) => (field, grammars().json_schema(schema)),
            (None, Some(grammar)) => ("grammar", grammars().gbnf(grammar)),
        };
        Ok(Some(Form { matcher: matcher.map_err(|cause| Fault::field(field, cause))?, grammar }))
    }
}
