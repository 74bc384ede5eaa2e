//! Texts to vectors.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chaski_engine::{Reading, Readout, Task};
use chaski_graph::Pooling;
use chaski_text::EncodeOptions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::adapters::AdapterFields;
use super::body::Body;
use super::call::Vectors;
use super::prompt::{Prompt, Prompts};
use super::route::{Handler, schema};
use super::{Answer, Arrival, Fault, FaultKind, Result, Route, Service, to_json};

/// The most numbers in an answer: 2048 vectors of 8192.
const MAX_NUMBERS: usize = 1 << 24;

pub const OPENAI: Route = Route {
    paths: &["/v1/embeddings"],
    summary: "Embed texts",
    request: Some(&[schema::<EmbeddingRequest>, schema::<AdapterFields>]),
    response: schema::<EmbeddingList>,
    chunk: None,
    handler: Handler::Json(openai),
};

pub const NATIVE: Route = Route {
    paths: &["/embeddings", "/embedding"],
    summary: "Embed texts, or each of their tokens",
    request: Some(&[schema::<EmbeddingRequest>, schema::<AdapterFields>]),
    response: schema::<Vec<EmbeddingRows>>,
    chunk: None,
    handler: Handler::Json(native),
};

#[derive(Deserialize, JsonSchema)]
struct EmbeddingRequest {
    input: Option<Prompts>,
    /// llama-server's name for `input`.
    content: Option<Prompts>,
    encoding_format: Option<Encoding>,
    /// Cut each vector to this length before it is normalised, for models that were trained for it.
    dimensions: Option<usize>,
    /// The p of the p-norm that becomes 1; 2 by default. 0 scales to the range of 16-bit integers, and -1 does nothing.
    embd_normalize: Option<i32>,
    /// Repeated in the answer.
    model: Option<String>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Float,
    /// Of little-endian 32-bit floats.
    Base64,
}

#[derive(Serialize, JsonSchema)]
struct EmbeddingList {
    object: &'static str,
    model: String,
    data: Vec<Embedding>,
    usage: InputUsage,
}

#[derive(Serialize, JsonSchema)]
struct Embedding {
    object: &'static str,
    index: usize,
    embedding: Encoded,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Encoded {
    Floats(Vec<f32>),
    Base64(String),
}

#[derive(Serialize, JsonSchema)]
pub struct InputUsage {
    prompt_tokens: usize,
    total_tokens: usize,
}

impl InputUsage {
    pub fn of(tasks: &[Task]) -> Self {
        let tokens = tasks.iter().map(|task| task.tokens().len()).sum();
        Self { prompt_tokens: tokens, total_tokens: tokens }
    }
}

#[derive(Serialize, JsonSchema)]
struct EmbeddingRows<'a> {
    index: usize,
    /// One pooled vector, or without pooling one for each token, which is not normalised.
    embedding: Vec<&'a [f32]>,
}

pub fn openai(service: &Arc<Service>, body: &Body, _: &Arrival) -> Result<Answer> {
    let mut request: EmbeddingRequest = body.fields()?;
    let usual = if service.limits.is_encoder { Pooling::Mean } else { Pooling::Last };
    let pooling = service.about.pooling.unwrap_or(usual);
    if pooling == Pooling::None && service.embeds() {
        return Err(FaultKind::BadRequest.because("the pooling is none; use /embeddings, or start with --pooling mean"));
    }
    let tasks = service.embedding_tasks(body, &mut request, pooling)?;
    let (usage, model) = (InputUsage::of(&tasks), request.model.take().unwrap_or_else(|| service.name().to_owned()));
    Vectors::start(tasks, move |vectors| {
        let data = vectors.into_iter().enumerate().map(|(index, mut vector)| {
            request.normalize(&mut vector);
            let embedding = match request.encoding_format {
                Some(Encoding::Base64) => {
                    Encoded::Base64(BASE64_STANDARD.encode(Vec::from_iter(vector.iter().flat_map(|x| x.to_le_bytes()))))
                }
                _ => Encoded::Floats(vector),
            };
            Embedding { object: "embedding", index, embedding }
        });
        to_json(&EmbeddingList { object: "list", model, data: data.collect(), usage })
    })
}

fn native(service: &Arc<Service>, body: &Body, _: &Arrival) -> Result<Answer> {
    let mut request: EmbeddingRequest = body.fields()?;
    let (pooling, width) = (service.about.pooling.unwrap_or(Pooling::None), service.limits.embedding_len);
    Vectors::start(service.embedding_tasks(body, &mut request, pooling)?, move |mut vectors| {
        if pooling != Pooling::None {
            vectors.iter_mut().for_each(|vector| request.normalize(vector));
        }
        let rows = vectors.iter().map(|vector| vector.chunks(width).collect());
        to_json(&Vec::from_iter(rows.enumerate().map(|(index, embedding)| EmbeddingRows { index, embedding })))
    })
}

impl Service {
    /// A file that names its pooling was made for this.
    pub(super) fn embeds(&self) -> bool {
        match self.about.pooling {
            Some(pooling) => pooling != Pooling::Rank,
            None => self.options.embeddings || self.limits.is_encoder,
        }
    }

    fn embedding_tasks(&self, body: &Body, request: &mut EmbeddingRequest, pooling: Pooling) -> Result<Vec<Task>> {
        let unsupported =
            |advice| FaultKind::NotImplemented.because(format_args!("this server does not embed; {advice}"));
        let readout = match pooling {
            _ if !self.embeds() && pooling != Pooling::Rank => return Err(unsupported("start it with --embeddings")),
            Pooling::Rank => return Err(unsupported("use /v1/rerank, or start it with --pooling mean, cls or last")),
            Pooling::None => Readout::Each,
            Pooling::Mean => Readout::Mean,
            Pooling::Cls => Readout::First,
            Pooling::Last => Readout::Last,
        };
        let (tokenizer, width) = (self.language.tokenizer(), self.limits.embedding_len);
        if request.dimensions.is_some_and(|dimensions| !(1..=width).contains(&dimensions)) {
            return Err(Fault::field("dimensions", format_args!("must be from 1 to {width}")));
        }
        request.embd_normalize = request.embd_normalize.or(self.options.embedding_norm);
        let input = request.input.take().or(request.content.take());
        let inputs =
            input.ok_or_else(|| Fault::field("input", "missing; give a text or a list"))?.into_list("input")?;
        let adapters = self.adapter_scales(body)?;
        let framed = |text: &str| tokenizer.encode(text, EncodeOptions { add_special: true, parse_special: true });
        let task = |input: &Prompt| {
            input.check_is_text("input")?;
            let tokens = input.tokens(tokenizer, true, framed);
            Ok(Reading { tokens, second_start: None, readout: readout.clone(), adapters: adapters.clone() }.into())
        };
        let tasks = self.checked("input", inputs.iter().map(task))?;
        let rows = if readout == Readout::Each { InputUsage::of(&tasks).total_tokens } else { tasks.len() };
        Fault::at_most(rows.saturating_mul(width), MAX_NUMBERS, "numbers in its answer").map(|()| tasks)
    }
}

impl EmbeddingRequest {
    fn normalize(&self, vector: &mut Vec<f32>) {
        /// llama.cpp stays a little below the largest 16-bit integer.
        const INTEGER_RANGE: f64 = 32760.0;
        vector.truncate(self.dimensions.unwrap_or(usize::MAX));
        let sizes = || vector.iter().map(|&x| f64::from(x).abs());
        let largest = sizes().fold(0.0, f64::max);
        let norm = match self.embd_normalize.unwrap_or(2) {
            _ if largest == 0.0 => return,
            ..0 => return,
            0 => largest / INTEGER_RANGE,
            p => largest * sizes().map(|size| (size / largest).powi(p)).sum::<f64>().powf(f64::from(p).recip()),
        };
        vector.iter_mut().for_each(|x| *x = (f64::from(*x) / norm) as f32);
    }
}
