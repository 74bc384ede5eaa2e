//! What a reranker reads: a query and a document as one sequence of tokens.

use std::ops::Range;

use chaski_gguf::Metadata;

use crate::{EncodeOptions, Error, Result, Token, Tokenizer};

/// The prompt that Qwen3-Reranker was trained on.
pub const QWEN3_RERANK: &str = "\
    <|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct \
    provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n\
    <|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n\
    <Query>: {query}\n<Document>: {document}<|im_end|>\n\
    <|im_start|>assistant\n<think>\n\n</think>\n\n";

const SLOTS: [&str; 2] = ["{query}", "{document}"];

/// A query and a document, as a model reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    /// The whole input.
    pub tokens: Vec<Token>,
    /// The index of the first token of type 1. It is `tokens.len()` if all are of type 0.
    pub second_start: usize,
}

/// How a model wants a query and a document joined.
pub struct RerankFormat(Format);

enum Format {
    /// `[CLS] query [SEP] document [SEP]`, or what the tokenizer has in their place.
    Separated { has_token_types: bool },
    /// A text with each of the [`SLOTS`] in it.
    Template(String),
}

impl RerankFormat {
    /// The file's `rerank` template; or else separators for an encoder, and [`QWEN3_RERANK`] for a causal model.
    pub fn new(metadata: &Metadata, tokenizer: &Tokenizer) -> Result<Self> {
        let format = match metadata.optional::<&str>("tokenizer.chat_template.rerank")? {
            Some(template) => match SLOTS.iter().find(|&slot| !template.contains(slot)) {
                Some(slot) => return Err(Error::CannotRerank(format!("its rerank template lacks {slot}"))),
                None => Format::Template(template.to_owned()),
            },
            None if is_encoder(metadata)? => {
                let types = metadata.optional::<u32>("tokenizer.ggml.token_type_count")?;
                Format::Separated { has_token_types: types.is_none_or(|types| types > 1) }
            }
            None => {
                single_token(tokenizer, "<|im_start|>")?;
                single_token(tokenizer, "<|im_end|>")?;
                Format::Template(QWEN3_RERANK.to_owned())
            }
        };
        Ok(Self(format))
    }

    /// The model's input. A control token or a slot that is quoted in either text stays text.
    pub fn encode(&self, query: &str, document: &str, tokenizer: &Tokenizer) -> Pair {
        match &self.0 {
            Format::Separated { has_token_types } => {
                let (tokens, second_start) = tokenizer.encode_pair(query, document);
                Pair { second_start: if *has_token_types { second_start } else { tokens.len() }, tokens }
            }
            Format::Template(template) => {
                let (text, quoted) = fill(template, [query, document]);
                let mut tokens = Vec::new();
                tokenizer.encode_into(&text, true, |at| !quoted.iter().any(|range| range.contains(&at)), &mut tokens);
                Pair { second_start: tokens.len(), tokens }
            }
        }
    }

    /// The tokens "yes" and "no". A causal model without a score head scores a pair by their logits.
    pub fn yes_and_no(tokenizer: &Tokenizer) -> Result<[Token; 2]> {
        Ok([single_token(tokenizer, "yes")?, single_token(tokenizer, "no")?])
    }
}

fn is_encoder(metadata: &Metadata) -> Result<bool> {
    let architecture = metadata.optional::<&str>("general.architecture")?.unwrap_or_default();
    let causal = metadata.optional::<bool>(&format!("{architecture}.attention.causal"))?;
    Ok(architecture == "bert" || causal == Some(false))
}

fn single_token(tokenizer: &Tokenizer, text: &str) -> Result<Token> {
    match tokenizer.encode(text, EncodeOptions { add_special: false, parse_special: true })[..] {
        [token] => Ok(token),
        _ => Err(Error::CannotRerank(format!("it has no token {text:?}"))),
    }
}

/// The template with a text in each slot, and where those texts lie.
fn fill(mut template: &str, texts: [&str; 2]) -> (String, Vec<Range<usize>>) {
    let (mut filled, mut quoted) = (String::new(), Vec::new());
    while let Some((at, slot)) = (0..2).filter_map(|slot| Some((template.find(SLOTS[slot])?, slot))).min() {
        filled.push_str(&template[..at]);
        quoted.push(filled.len()..filled.len() + texts[slot].len());
        filled.push_str(texts[slot]);
        template = &template[at + SLOTS[slot].len()..];
    }
    (filled + template, quoted)
}
