//! Orders documents by how well they answer a query.

use std::sync::Arc;

use chaski_engine::{Limits, Reading, Readout};
use chaski_graph::Pooling;
use chaski_text::{Pair, RerankFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::adapters::AdapterFields;
use super::body::Body;
use super::call::Vectors;
use super::embeddings::InputUsage;
use super::route::{Handler, schema};
use super::{Answer, Arrival, Fault, FaultKind, MAX_TASKS, Result, Route, Service, to_json};
use crate::{About, Language};

/// The query is tokenized again with each document.
const MAX_QUERY_BYTES: usize = 1 << 24;

pub const ROUTE: Route = Route {
    paths: &["/v1/rerank", "/rerank", "/reranking", "/v1/reranking"],
    summary: "Order documents by their relevance to a query",
    request: Some(&[schema::<RerankRequest>, schema::<AdapterFields>]),
    response: schema::<Ranking>,
    chunk: None,
    handler: Handler::Json(handler),
};

/// Which logits make a score.
#[derive(Clone, Copy)]
pub enum Reranker {
    /// The first label's, as it is.
    Logit,
    /// The probability of the first, against the second.
    YesOrNo([usize; 2]),
}

impl Reranker {
    /// `None` if the model is not meant to rerank. It is an error if it is, and cannot.
    pub fn new(language: &Language, limits: &Limits, about: &About, is_asked: bool) -> Result<Option<Self>> {
        let is_asked = is_asked || about.pooling == Some(Pooling::Rank);
        let reranker = match limits.labels {
            None | Some(0) if !is_asked => return Ok(None),
            None => Self::YesOrNo(RerankFormat::yes_and_no(language.tokenizer())?.map(|token| token as usize)),
            Some(0) => Err(FaultKind::BadRequest.because("the model has no head to score with; give a cross-encoder"))?,
            Some(2) if !limits.is_encoder => Self::YesOrNo([0, 1]),
            Some(_) => Self::Logit,
        };
        match language.rerank_format() {
            Err(cause) if is_asked => Err(FaultKind::BadRequest.because(cause)),
            format => Ok(format.ok().map(|_| reranker)),
        }
    }

    fn readout(self) -> Readout {
        Readout::Logits(if let Self::YesOrNo(indices) = self { indices.into() } else { vec![0] })
    }
}

fn score(logits: &[f32]) -> f32 {
    logits.get(1).map_or(logits[0], |no| (1.0 + (no - logits[0]).exp()).recip())
}

#[derive(Deserialize, JsonSchema)]
struct RerankRequest {
    query: Passage,
    documents: Option<Vec<Passage>>,
    /// In place of `documents`, for an answer in the shape of Text Embeddings Inference.
    texts: Option<Vec<Passage>>,
    /// Give only the best.
    top_n: Option<usize>,
    /// Repeat each of `texts` in the answer.
    return_text: Option<bool>,
    /// Repeat each of `documents` in the answer.
    return_documents: Option<bool>,
    /// Repeated in the answer.
    model: Option<String>,
}

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an object with a text")]
enum Passage {
    Plain(String),
    Object { text: String },
}

impl Passage {
    fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Object { text }) = self;
        text
    }
}

/// The best come first. A score is a cross-encoder's logit, or the probability that a language model says yes.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Ranking<'a> {
    Documents { object: &'a str, model: &'a str, usage: InputUsage, results: Vec<RankedDocument> },
    Texts(Vec<RankedText<'a>>),
}

#[derive(Serialize, JsonSchema)]
struct RankedDocument {
    index: usize,
    relevance_score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<Passage>,
}

#[derive(Serialize, JsonSchema)]
struct RankedText<'a> {
    index: usize,
    score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

pub fn handler(service: &Arc<Service>, body: &Body, _: &Arrival) -> Result<Answer> {
    let (Some(reranker), Ok(format)) = (service.reranker, service.language.rerank_format()) else {
        return Err(FaultKind::NotImplemented.because("this server does not rerank; start it with --reranking"));
    };
    let request: RerankRequest = body.fields()?;
    let is_texts = request.documents.is_none();
    let documents = request.documents.or(request.texts).unwrap_or_default();
    if !(1..=MAX_TASKS).contains(&documents.len()) {
        return Err(Fault::field("documents", format_args!("give a list of 1 to {MAX_TASKS} texts")));
    }
    let query_bytes = request.query.text().len().saturating_mul(documents.len());
    Fault::at_most(query_bytes, MAX_QUERY_BYTES, "bytes of query in all its pairs")?;
    let adapters = service.adapter_scales(body)?;
    let tasks = service.checked(
        if is_texts { "texts" } else { "documents" },
        documents.iter().map(|document| {
            let Pair { tokens, second_start } =
                format.encode(request.query.text(), document.text(), service.language.tokenizer());
            let (readout, adapters) = (reranker.readout(), adapters.clone());
            Ok(Reading { tokens, second_start: Some(second_start), readout, adapters }.into())
        }),
    )?;
    let (usage, model) = (InputUsage::of(&tasks), request.model.unwrap_or_else(|| service.name().to_owned()));
    let repeats = request.return_text.or(request.return_documents) == Some(true);
    Vectors::start(tasks, move |logits| {
        let mut scores = Vec::from_iter(logits.iter().map(|logits| score(logits)).enumerate());
        scores.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        scores.truncate(request.top_n.unwrap_or(usize::MAX));
        let ranked = scores.into_iter().map(|(index, score)| (index, score, repeats.then(|| documents[index].text())));
        to_json(&if is_texts {
            Ranking::Texts(ranked.map(|(index, score, text)| RankedText { index, score, text }).collect())
        } else {
            let results = ranked.map(|(index, relevance_score, text)| RankedDocument {
                index,
                relevance_score,
                document: text.map(|text| Passage::Object { text: text.into() }),
            });
            Ranking::Documents { object: "list", model: &model, usage, results: results.collect() }
        })
    })
}
