//! llama-server's `/infill`: the text that belongs between two others, for editors.

mod layout;

use std::sync::Arc;

use chaski_text::{EncodeOptions, Token};
use schemars::JsonSchema;
use serde::Deserialize;

use self::layout::{Layout, Texts};
use super::GenerationFields;
use super::native::{self, Completion, Completions, LineLimits, Native, NativeFields};
use crate::SamplingFields;
use crate::service::adapters::AdapterFields;
use crate::service::prompt::Prompt;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Body, Result, Route, Service};

/// The part of the context that is left for the reply, unless the server has a limit for those.
const REPLY_LEN: usize = 256;

pub const ROUTE: Route = Route {
    paths: &["/infill"],
    summary: "Fill in the middle of a text",
    request: Some(&[
        schema::<InfillFields>,
        schema::<NativeFields>,
        schema::<LineLimits>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Completions>,
    chunk: Some(schema::<Completion>),
    handler: Handler::Json(handler),
};

/// The text around the cursor. None of it makes control tokens.
#[derive(Deserialize, JsonSchema)]
struct InfillFields {
    /// What comes before. Its start is cut if it is long.
    input_prefix: Prompt,
    /// What comes after. Its end is cut if it is long.
    input_suffix: Prompt,
    /// Follows the prefix, and is never cut. Editors put the current line up to the cursor here.
    prompt: Option<String>,
    /// Other files, or parts of them. The first are cut if there is no room.
    input_extra: Option<Vec<Snippet>>,
}

#[derive(Deserialize, JsonSchema)]
struct Snippet {
    text: String,
    filename: Option<String>,
}

fn handler(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let tokenizer = service.language.tokenizer();
    let layout = Layout::of(tokenizer)?;
    let (fields, dialect) = (body.fields::<InfillFields>()?, Native::new(body)?);
    let read = |name, text: &Prompt| -> Result<Vec<Token>> {
        text.check_is_text(name)?;
        Ok(text.tokens(tokenizer, false, |text| tokenizer.encode(text, EncodeOptions::default())))
    };
    let texts = Texts {
        prefix: read("input_prefix", &fields.input_prefix)?,
        suffix: read("input_suffix", &fields.input_suffix)?,
        line: tokenizer.encode(&fields.prompt.unwrap_or_default(), EncodeOptions::default()),
        snippets: &fields.input_extra.unwrap_or_default(),
    };
    // The request's own limit has no say, or one with `n_predict: 0` would fill the cache with another prompt.
    let context_len = service.limits.context_len;
    let room = context_len - service.options.max_tokens.unwrap_or(REPLY_LEN).min(context_len / 4);
    let prompt = Ok(layout.prompt(texts, room).into());
    native::complete(service, (&without_infill_sampler(body), arrival), [prompt].into_iter(), dialect)
}

/// Editors list this sampler with every key press, and each time would be warned of in the log.
fn without_infill_sampler(body: &Body) -> Body {
    let mut body = body.without("input_extra");
    if let Some(names) = body.json.get_mut("samplers").and_then(|names| names.as_array_mut()) {
        names.retain(|name| name != "infill");
    }
    body
}
