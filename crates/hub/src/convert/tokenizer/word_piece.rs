//! Reads BERT's tokenizer, from `tokenizer.json` or else from `vocab.txt`.

use std::collections::HashMap;
use std::path::Path;

use chaski_gguf::Metadata;

use super::pipeline::Pipeline;
use super::vocabulary::{Style, Vocabulary};
use crate::convert::json::Object;
use crate::convert::{Result, file};

pub const FILE: &str = "vocab.txt";
pub const SENTENCE_CONFIG: &str = "sentence_bert_config.json";

/// The classes that read `vocab.txt` as BERT does. Others first cut words in ways of their own.
const CLASSES: [&str; 3] = ["BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"];

/// How a text is changed before it is cut into words.
pub struct Folding {
    pub lowercase: bool,
    /// If not given, accents go when case does.
    pub strip_accents: Option<bool>,
}

/// `config` is the tokenizer's configuration, and `model` the model's.
pub fn read(
    folder: &Path,
    pipeline: Option<&Pipeline>,
    config: &Object,
    model: &Object,
    rows: u32,
    metadata: &mut Metadata,
) -> Result<Vocabulary> {
    for key in ["tokenize_chinese_chars", "do_basic_tokenize"] {
        if config.optional(key)? == Some(false) {
            return Err(config.unsupported(format!("a WordPiece tokenizer without {key:?}")));
        }
    }
    let (vocabulary, folding) = match pipeline {
        Some(pipeline) => pipeline.word_piece(rows)?,
        None => {
            check_class(config)?;
            check_class(model)?;
            (read_list(&folder.join(FILE), rows)?, Folding { lowercase: true, strip_accents: None })
        }
    };
    // As in transformers, the configuration goes over tokenizer.json.
    let mut lowercase = config.optional("do_lower_case")?.unwrap_or(folding.lowercase);
    let mut strip_accents = config.optional("strip_accents")?.or(folding.strip_accents);
    // sentence-transformers can lower the case itself, which leaves accents alone.
    if !lowercase && Object::read(folder, SENTENCE_CONFIG)?.flag("do_lower_case")? {
        (lowercase, strip_accents) = (true, strip_accents.or(Some(false)));
    }
    metadata.set("tokenizer.ggml.model", "bert");
    metadata.set("tokenizer.ggml.pre", "bert-bge");
    metadata.set("tokenizer.ggml.normalizer.lowercase", lowercase);
    if let Some(strips) = strip_accents {
        metadata.set("tokenizer.ggml.normalizer.strip_accents", strips);
    }
    Ok(vocabulary)
}

fn check_class(file: &Object) -> Result<()> {
    match file.optional::<String>("tokenizer_class")? {
        Some(class) if !CLASSES.contains(&class.trim_end_matches("Fast")) => {
            Err(file.unsupported(format!("a tokenizer of the class {class:?}")))
        }
        _ => Ok(()),
    }
}

/// One token on each line. Of two that are alike, the later one counts.
fn read_list(path: &Path, rows: u32) -> Result<Vocabulary> {
    let text = file::text(path)?.unwrap_or_default();
    let ids: HashMap<_, _> = text.trim_end_matches(['\r', '\n']).lines().map(str::to_owned).zip(0..).collect();
    Vocabulary::of_texts(path, Style::WordPiece, rows, ids)
}
