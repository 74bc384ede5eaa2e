//! The routes that need no engine: text to tokens, tokens to text, and messages to text or to its length.

use std::sync::Arc;

use chaski_text::{EncodeOptions, Token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::Body;
use super::messages::ChatFields;
use super::prompt::Prompt;
use super::route::{Handler, schema};
use super::{Answer, Arrival, Decoding, Fault, MAX_TOKENS, Result, Route, Service, ready};
use crate::TurnFields;

pub const TOKENIZE: Route = Route {
    paths: &["/tokenize"],
    summary: "Split a text into tokens",
    request: Some(&[schema::<TokenizeRequest>]),
    response: schema::<Tokenized>,
    chunk: None,
    handler: Handler::Json(tokenize),
};

pub const DETOKENIZE: Route = Route {
    paths: &["/detokenize"],
    summary: "Join tokens into a text",
    request: Some(&[schema::<DetokenizeRequest>]),
    response: schema::<Detokenized>,
    chunk: None,
    handler: Handler::Json(detokenize),
};

pub const APPLY_TEMPLATE: Route = Route {
    paths: &["/apply-template"],
    summary: "Write messages as the model's prompt",
    request: Some(&[schema::<ChatFields>, schema::<TurnFields>]),
    response: schema::<Rendered>,
    chunk: None,
    handler: Handler::Json(apply_template),
};

pub const INPUT_TOKENS: Route = Route {
    paths: &["/v1/chat/completions/input_tokens", "/chat/completions/input_tokens"],
    summary: "Count the tokens of a chat",
    request: Some(&[schema::<ChatFields>, schema::<TurnFields>]),
    response: schema::<InputTokenCount>,
    chunk: None,
    handler: Handler::JsonWithMedia(count_input),
};

#[derive(Deserialize, JsonSchema)]
struct TokenizeRequest {
    content: Option<Prompt>,
    /// Add BOS and whatever else the model expects around a text; false by default.
    add_special: Option<bool>,
    /// Read the text of a control token as that token; true by default.
    parse_special: Option<bool>,
    /// Give each token's text too.
    with_pieces: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Tokenized<'a> {
    tokens: Vec<Shown<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Shown<'a> {
    Id(Token),
    Text {
        id: Token,
        piece: &'a str,
    },
    /// A piece that is not whole characters.
    Bytes {
        id: Token,
        piece: &'a [u8],
    },
}

fn tokenize(service: &Arc<Service>, body: &Body, _: &Arrival) -> Result<Answer> {
    let (request, tokenizer) = (body.fields::<TokenizeRequest>()?, service.language.tokenizer());
    let (add_special, parse_special) = (request.add_special == Some(true), request.parse_special != Some(false));
    let opening = |text: &str| tokenizer.encode(text, EncodeOptions { add_special, parse_special });
    request.content.iter().try_for_each(|content| content.check_is_text("content"))?;
    let tokens = request.content.map(|content| content.tokens(tokenizer, parse_special, opening)).unwrap_or_default();
    Fault::at_most(tokens.len(), MAX_TOKENS, "tokens")?;
    let show = |id| match str::from_utf8(tokenizer.piece(id)) {
        _ if request.with_pieces != Some(true) => Shown::Id(id),
        Ok(piece) => Shown::Text { id, piece },
        Err(_) => Shown::Bytes { id, piece: tokenizer.piece(id) },
    };
    ready(&Tokenized { tokens: tokens.into_iter().map(show).collect() })
}

#[derive(Deserialize, JsonSchema)]
struct DetokenizeRequest {
    tokens: Option<Vec<Token>>,
}

#[derive(Serialize, JsonSchema)]
struct Detokenized {
    /// The tokens' pieces, joined as they are.
    content: String,
}

fn detokenize(service: &Arc<Service>, body: &Body, _: &Arrival) -> Result<Answer> {
    let tokens = body.fields::<DetokenizeRequest>()?.tokens.unwrap_or_default();
    service.limits.check_tokens(&tokens)?;
    ready(&Detokenized { content: service.language.spelling(&tokens) })
}

#[derive(Serialize, JsonSchema)]
struct Rendered {
    prompt: String,
}

fn apply_template(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let (turn, files) = service.chat(body, arrival)?;
    // The marker stands for a slot with its frame, so that the text can go to `/completion`.
    let slots = Vec::from_iter(files.iter().map(|file| file.slot));
    let (passages, ..) = service.language.passages(&turn, &slots)?;
    let mut texts = Vec::from_iter(passages.iter().map(|passage| &*passage.text));
    for (index, [before, after]) in slots.iter().map(|slot| slot.frame).enumerate() {
        texts[index] = texts[index].strip_suffix(before).unwrap_or(texts[index]);
        texts[index + 1] = texts[index + 1].strip_prefix(after).unwrap_or(texts[index + 1]);
    }
    ready(&Rendered { prompt: texts.join(service.media_marker()) })
}

#[derive(Serialize, JsonSchema)]
pub struct InputTokenCount {
    object: &'static str,
    input_tokens: usize,
}

pub fn count_input(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let report = |input_tokens| ready(&InputTokenCount { object: "response.input_tokens", input_tokens });
    service.count_tokens(body, arrival, report)
}

impl Service {
    /// Answers with what `report` makes of the length of a chat's prompt, which may be more than the context holds.
    pub(super) fn count_tokens(
        self: &Arc<Self>,
        body: &Body,
        arrival: &Arrival,
        report: fn(usize) -> Result<Answer>,
    ) -> Result<Answer> {
        let ((turn, files), service) = (self.chat(body, arrival)?, self.clone());
        Decoding::start(self, files, move |attachments| {
            report(service.language.media_prompt(&turn, attachments)?.tokens.len())
        })
    }
}
