//! The routes that describe the model and the service.

use std::sync::Arc;

use chaski_media::Modality;
use chaski_text::Token;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::body::Body;
use super::route::{Handler, schema};
use super::{Answer, Arrival, FaultKind, Result, Route, Service, ready, to_json};

/// Tells the builds apart whose answers may differ.
pub const BUILD: &str = concat!("chaski-", env!("CARGO_PKG_VERSION"));

pub const MODELS: Route = Route {
    paths: &["/v1/models", "/models"],
    summary: "List the model",
    request: None,
    response: schema::<ModelList>,
    chunk: None,
    handler: Handler::Json(models),
};

pub const PROPS: Route = Route {
    paths: &["/props"],
    summary: "Show the defaults, the context size and the chat template",
    request: None,
    response: schema::<Props>,
    chunk: None,
    handler: Handler::Json(props),
};

#[derive(Serialize, JsonSchema)]
struct ModelList<'a> {
    object: &'a str,
    data: [ModelCard<'a>; 1],
    /// Anthropic's paging, of which there is only this page.
    has_more: bool,
    first_id: &'a str,
    last_id: &'a str,
    /// The same, in the shape of Ollama's list.
    models: [Listed<'a>; 1],
}

/// The model, with the fields of both OpenAI's API and Anthropic's.
#[derive(Serialize, JsonSchema)]
pub struct ModelCard<'a> {
    id: &'a str,
    aliases: &'a [String],
    tags: &'a [String],
    object: &'a str,
    created: i64,
    owned_by: &'a str,
    r#type: &'a str,
    display_name: &'a str,
    /// The start of 1970, which stands for an unknown date of release.
    created_at: &'a str,
    lifecycle: &'a str,
    /// The context, which prompt and reply share.
    max_input_tokens: usize,
    max_tokens: usize,
    meta: ModelSizes,
}

#[derive(Serialize, JsonSchema)]
struct ModelSizes {
    n_vocab: usize,
    n_ctx: usize,
    n_ctx_train: usize,
    n_embd: usize,
    n_params: u64,
    /// The bytes of the weights.
    size: u64,
}

#[derive(Serialize, JsonSchema)]
struct Listed<'a> {
    name: &'a str,
    model: &'a str,
    capabilities: Vec<&'a str>,
}

impl Service {
    /// The [`ModelCard`], if `id` is one of the model's names.
    pub fn model(&self, id: &str) -> Result<String> {
        if !self.options.names.iter().any(|name| name == id) {
            return Err(FaultKind::NotFound.because(format_args!("no such model; this one is {}", self.name())));
        }
        Ok(to_json(&self.card()))
    }

    fn card(&self) -> ModelCard<'_> {
        let meta = ModelSizes {
            n_vocab: self.limits.vocab_size,
            n_ctx: self.limits.context_len,
            n_ctx_train: self.about.trained_context_len,
            n_embd: self.limits.embedding_len,
            n_params: self.about.weight_count,
            size: self.about.weight_bytes,
        };
        ModelCard {
            id: self.name(),
            aliases: &self.options.names,
            tags: &self.options.tags,
            object: "model",
            created: self.options.started,
            owned_by: "chaski",
            r#type: "model",
            display_name: self.name(),
            created_at: "1970-01-01T00:00:00Z",
            lifecycle: "active",
            max_input_tokens: self.limits.context_len,
            max_tokens: self.limits.context_len,
            meta,
        }
    }
}

fn models(service: &Arc<Service>, _: &Body, _: &Arrival) -> Result<Answer> {
    let offers = [
        ("completion", service.limits.generates()),
        ("multimodal", service.language.projector().is_some()),
        ("embedding", service.embeds()),
        ("rerank", service.reranker.is_some()),
    ];
    let capabilities = offers.into_iter().filter_map(|(name, is_offered)| is_offered.then_some(name)).collect();
    let id = service.name();
    let (data, models) = ([service.card()], [Listed { name: id, model: id, capabilities }]);
    ready(&ModelList { object: "list", data, has_more: false, first_id: id, last_id: id, models })
}

#[derive(Serialize, JsonSchema)]
struct Props<'a> {
    default_generation_settings: Defaults,
    /// How many replies are generated at once.
    total_slots: usize,
    model_alias: &'a str,
    model_path: &'a str,
    modalities: Modalities,
    /// Where a file goes in a `prompt_string`.
    media_marker: &'a str,
    chat_template: &'a str,
    chat_template_caps: Capabilities,
    bos_token: String,
    eos_token: String,
    build_info: &'a str,
    endpoint_slots: bool,
    endpoint_metrics: bool,
    /// Always false.
    is_sleeping: bool,
}

/// What a chat may have. It is fitted to the template, so most of this holds for any.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Capabilities {
    supports_string_content: bool,
    supports_typed_content: bool,
    supports_system_role: bool,
    supports_tools: bool,
    supports_tool_calls: bool,
    supports_parallel_tool_calls: bool,
    supports_object_arguments: bool,
    supports_reasoning_effort: bool,
}

impl Capabilities {
    fn of(service: &Service) -> Self {
        let calls = service.limits.generates() && !service.language.encodes_prompts;
        Self {
            supports_string_content: true,
            supports_typed_content: true,
            supports_system_role: true,
            supports_tools: calls,
            supports_tool_calls: calls,
            supports_parallel_tool_calls: calls,
            supports_object_arguments: calls,
            supports_reasoning_effort: service.language.template_source().contains("reasoning_effort"),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Defaults {
    params: Value,
    /// The most tokens in one prompt and its reply.
    n_ctx: usize,
}

#[derive(Serialize, JsonSchema)]
struct Modalities {
    vision: bool,
    audio: bool,
    /// Always false.
    video: bool,
}

fn props(service: &Arc<Service>, _: &Body, _: &Arrival) -> Result<Answer> {
    let (language, limits) = (&service.language, &service.limits);
    let spelling = |token: Option<Token>| language.spelling(token.as_slice());
    ready(&Props {
        default_generation_settings: Defaults { params: service.default_settings()?, n_ctx: limits.context_len },
        total_slots: limits.parallel,
        model_alias: service.name(),
        model_path: &service.options.path,
        modalities: Modalities {
            vision: language.takes(Modality::Image),
            audio: language.takes(Modality::Audio),
            video: false,
        },
        media_marker: service.media_marker(),
        chat_template: language.template_source(),
        chat_template_caps: Capabilities::of(service),
        bos_token: spelling(language.tokenizer().bos()),
        eos_token: spelling(language.tokenizer().eos()),
        build_info: BUILD,
        endpoint_slots: true,
        endpoint_metrics: true,
        is_sleeping: false,
    })
}
