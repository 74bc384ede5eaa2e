//! What a model makes of its last layer: the next token, an embedding, or a score.

use std::collections::BTreeMap;
use std::path::Path;

use super::architecture::{QWEN3_CLASSIFIER, QWEN3_LANGUAGE_MODEL};
use super::config::{self, Keys};
use super::json::{self, Object};
use super::pooling::{self, Pooling};
use super::tokenizer::Tokenizer;
use super::{Error, Result, bert, import};

/// The model card.
pub const CARD: &str = "README.md";

const MAX_LABELS: u32 = 1 << 20;

pub enum Head {
    /// A language model's.
    Logits,
    /// The last layer itself, with its pooling if the folder gives one.
    Vectors(Option<Pooling>),
    /// BERT's pooler, then a logit for each of these labels.
    Classifier(Vec<String>),
    /// The logits of the tokens "yes" and "no".
    Answers([u32; 2]),
    /// A `score` matrix, with the row that speaks for a document and any that speaks against it.
    Score { yes: u32, no: Option<u32> },
}

impl Head {
    pub fn read(folder: &Path, config: &Object, tokenizer: &Tokenizer) -> Result<Self> {
        let class = config::class(config)?;
        let answers = class == QWEN3_LANGUAGE_MODEL && is_called_reranker(folder, config)?;
        // sentence-transformers runs the bare model, whatever class the configuration names.
        if let Some(pooling) = pooling::read(folder, answers)? {
            return Ok(Self::Vectors(Some(pooling)));
        }
        let token = |text| {
            let cause = || format!("the reranker has no token {text:?}; use the model's own tokenizer");
            tokenizer.id_of(text).ok_or_else(|| Error::new(folder, cause()))
        };
        match class.as_str() {
            _ if answers => Ok(Self::Answers([token("yes")?, token("no")?])),
            bert::CLASSIFIER => labels(config).map(Self::Classifier),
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

    /// Whether the model is asked, in Qwen3-Reranker's words, to answer "yes" or "no".
    pub fn is_judge(&self) -> bool {
        matches!(self, Self::Answers(_) | Self::Score { .. })
    }

    pub fn keys(&self) -> Keys {
        let pooled = |pooling: Pooling| ("pooling_type", (pooling as u32).into());
        let ranked = |labels: Vec<String>| vec![pooled(Pooling::Rank), ("classifier.output_labels", labels.into())];
        match self {
            Self::Logits | Self::Vectors(None) => Keys::new(),
            Self::Vectors(Some(pooling)) => vec![pooled(*pooling)],
            Self::Classifier(labels) => ranked(labels.clone()),
            Self::Answers(_) | Self::Score { .. } => ranked(vec!["yes".into(), "no".into()]),
        }
    }
}

/// Whether the folder holds a model whose [`CARD`] can change how it is imported.
pub fn reads_card(folder: &Path) -> bool {
    config::read(folder).and_then(|file| config::class(&file)).is_ok_and(|class| class == QWEN3_LANGUAGE_MODEL)
}

/// Qwen3-Reranker has the configuration and tensors of a language model. Only its name gives it away.
fn is_called_reranker(folder: &Path, config: &Object) -> Result<bool> {
    let card = json::read(&folder.join(CARD))?.unwrap_or_default();
    let mut names = [import::model_name(folder), config.optional("_name_or_path")?].into_iter().flatten();
    Ok(names.any(|name| name.to_lowercase().contains("qwen3-reranker"))
        || String::from_utf8_lossy(&card).to_lowercase().contains("# qwen3-reranker"))
}

fn labels(config: &Object) -> Result<Vec<String>> {
    match config.optional::<BTreeMap<u32, String>>("id2label")?.filter(|labels| !labels.is_empty()) {
        Some(labels) => Ok(labels.into_values().collect()),
        None => Ok((0..config.count("num_labels", MAX_LABELS)?.unwrap_or(2)).map(|n| format!("LABEL_{n}")).collect()),
    }
}
