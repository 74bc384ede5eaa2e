//! The list of what a service answers.

use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};

use super::body::Body;
use super::generation::{anthropic, chat, completions, infill, native, responses};
use super::{
    Answer, Api, Arrival, Dictation, Result, Service, Wording, about, adapters, audio, embeddings, rerank, tokens,
};
use crate::Decoders;

/// Gives the JSON schema of a body.
pub type Describe = fn(&mut SchemaGenerator) -> Schema;

/// One kind of request.
pub struct Route {
    /// Its path on llama-server, and then the other paths that mean the same.
    pub paths: &'static [&'static str],
    /// What it does, in a line.
    pub summary: &'static str,
    /// The parts whose fields make up the request. A route without them takes no body.
    pub request: Option<&'static [Describe]>,
    /// The answer.
    pub response: Describe,
    /// A chunk of the answer, if it can be streamed.
    pub chunk: Option<Describe>,
    pub(super) handler: Handler,
}

type Translate = fn(&Arc<Service>, &Body, &Arrival) -> Result<(Answer, Wording)>;

pub(super) enum Handler {
    Json(fn(&Arc<Service>, &Body, &Arrival) -> Result<Answer>),
    JsonWithMedia(fn(&Arc<Service>, &Body, &Arrival) -> Result<Answer>),
    /// Its body becomes a chat completion's.
    Translated(Api, Translate),
    /// Its body is a JSON list.
    List(fn(&Service, &Body) -> Result<Answer>),
    Upload(fn(&Service, &dyn Decoders, serde_json::Value, &[u8]) -> Result<Dictation>),
}

impl Route {
    /// Whether its JSON may hold images and audio for the model.
    pub fn takes_media(&self) -> bool {
        matches!(self.handler, Handler::JsonWithMedia(_) | Handler::Translated(..))
    }

    /// Whose conventions it follows.
    pub fn api(&self) -> Api {
        if let Handler::Translated(api, _) = self.handler { api } else { Api::Completions }
    }

    /// Whether its body is a form with a recording, for [`Service::dictate`].
    pub fn is_upload(&self) -> bool {
        matches!(self.handler, Handler::Upload(_))
    }
}

/// Every route.
pub static ROUTES: [Route; 21] = [
    chat::ROUTE,
    completions::ROUTE,
    native::ROUTE,
    infill::ROUTE,
    responses::CREATE,
    responses::INPUT_TOKENS,
    anthropic::MESSAGES,
    anthropic::COUNT_TOKENS,
    embeddings::OPENAI,
    embeddings::NATIVE,
    rerank::ROUTE,
    audio::TRANSCRIPTIONS,
    audio::TRANSLATIONS,
    tokens::TOKENIZE,
    tokens::DETOKENIZE,
    tokens::APPLY_TEMPLATE,
    tokens::INPUT_TOKENS,
    adapters::LIST,
    adapters::SET,
    about::MODELS,
    about::PROPS,
];

pub(super) fn schema<T: schemars::JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}
