//! What a model makes of its last layer: the next token, an embedding, or a score.

use std::collections::BTreeMap;
use std::path::Path;

use chaski_graph::Pooling;

use super::config::{self, Keys};
use super::families::QWEN3_CLASSIFIER;
use super::json::Object;
use super::{Result, bert, pooling};

const MAX_LABELS: u32 = 1 << 20;

pub enum Head {
    /// A language model's.
    Logits,
    /// The last layer itself, with its pooling if the folder gives one.
    Vectors(Option<Pooling>),
    /// BERT's pooler, then a logit for each of these labels.
    Classifier(Vec<String>),
    /// A `score` matrix, with the row that speaks for a document and any that speaks against it.
    Score { yes: u32, no: Option<u32> },
}

impl Head {
    pub fn read(folder: &Path, config: &Object) -> Result<Self> {
        // sentence-transformers runs the bare model, whatever class the configuration names.
        if let Some(pooling) = pooling::read(folder)? {
            return Ok(Self::Vectors(Some(pooling)));
        }
        match config::class(config)?.as_str() {
            class if bert::is_classifier(class) => labels(config).map(Self::Classifier),
            QWEN3_CLASSIFIER => match &labels(config)?[..] {
                [_] => Ok(Self::Score { yes: 0, no: None }),
                [first, _] if first.eq_ignore_ascii_case("yes") => Ok(Self::Score { yes: 0, no: Some(1) }),
                [_, _] => Ok(Self::Score { yes: 1, no: Some(0) }),
                more => Err(config.unsupported(format!("a qwen3 classifier with {} labels", more.len()))),
            },
            bare if bare.ends_with("Model") => Ok(Self::Vectors(None)),
            _ => Ok(Self::Logits),
        }
    }

    pub fn keys(&self) -> Keys {
        let pooled = |pooling: Pooling| ("pooling_type", (pooling as u32).into());
        let ranked = |labels: Vec<String>| vec![pooled(Pooling::Rank), ("classifier.output_labels", labels.into())];
        match self {
            Self::Logits | Self::Vectors(None) => Keys::new(),
            Self::Vectors(Some(pooling)) => vec![pooled(*pooling)],
            Self::Classifier(labels) => ranked(labels.clone()),
            Self::Score { .. } => ranked(vec!["yes".into(), "no".into()]),
        }
    }
}

fn labels(config: &Object) -> Result<Vec<String>> {
    match config.optional::<BTreeMap<u32, String>>("id2label")?.filter(|labels| !labels.is_empty()) {
        Some(labels) => Ok(labels.into_values().collect()),
        None => Ok((0..config.count("num_labels", MAX_LABELS)?.unwrap_or(2)).map(|n| format!("LABEL_{n}")).collect()),
    }
}
