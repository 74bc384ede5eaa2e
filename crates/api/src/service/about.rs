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
    /// The same, in the shape of Ollama's list.
    models: [Listed<'a>; 1],
}

/// The model, as OpenAI's API describes one.
#[derive(Serialize, JsonSchema)]
pub struct ModelCard<'a> {
    id: &'a str,
    aliases: &'a [String],
    object: &'a str,
    created: i64,
    owned_by: &'a str,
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
        let (aliases, created) = (&self.options.names, self.options.started);
        ModelCard { id: self.name(), aliases, object: "model", created, owned_by: "chaski", meta }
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
    let listed = Listed { name: service.name(), model: service.name(), capabilities };
    ready(&ModelList { object: "list", data: [service.card()], models: [listed] })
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
    bos_token: String,
    eos_token: String,
    build_info: &'a str,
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
}

fn props(service: &Arc<Service>, _: &Body, _: &Arrival) -> Result<Answer> {
    let (language, limits) = (&service.language, &service.limits);
    let spelling = |token: Option<Token>| language.spelling(token.as_slice());
    ready(&Props {
        default_generation_settings: Defaults { params: service.default_settings()?, n_ctx: limits.context_len },
        total_slots: limits.parallel,
        model_alias: service.name(),
        model_path: &service.options.path,
        modalities: Modalities { vision: language.takes(Modality::Image), audio: language.takes(Modality::Audio) },
        media_marker: service.media_marker(),
        chat_template: language.template_source(),
        bos_token: spelling(language.tokenizer().bos()),
        eos_token: spelling(language.tokenizer().eos()),
        build_info: BUILD,
    })
}
