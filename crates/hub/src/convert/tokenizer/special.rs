//! Finds the tokens that begin and end a text.

use std::path::Path;

use chaski_gguf::Metadata;
use serde::Deserialize;

use super::pipeline::Pipeline;
use super::vocabulary::Vocabulary;
use crate::convert::json::Object;
use crate::convert::{Error, Result};

pub const MAP: &str = "special_tokens_map.json";

/// The files that name special tokens.
pub struct Sources<'a> {
    pub folder: &'a Path,
    pub config: &'a Object,
    pub generation: &'a Object,
    pub model: &'a Object,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token")]
enum Named {
    Text(String),
    Object { content: String },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token id or a list of them")]
enum Ids {
    One(i64),
    Many(Vec<i64>),
}

impl Sources<'_> {
    pub fn record(&self, pipeline: Option<&Pipeline>, vocabulary: &Vocabulary, metadata: &mut Metadata) -> Result<()> {
        let map = Object::read(self.folder, MAP)?;
        let ids = |role| self.ids(role, &map, vocabulary);
        let mut set_id = |role: &str, id: u32| metadata.set(format!("tokenizer.ggml.{role}_token_id"), id);

        // As in transformers, what the post-processor does counts for more than what the configuration says.
        let frame = pipeline.map(Pipeline::frame).transpose()?.flatten();
        let (before, after) = frame.map_or((None, None), |frame| (frame.before, frame.after));
        let (before, after) = (before.and_then(|t| vocabulary.id_of(t)), after.and_then(|t| vocabulary.id_of(t)));
        let first = |role| Ok(ids(role)?.first().copied());
        let bos = before.or(first("bos")?);
        for (role, id) in [("bos", bos), ("unknown", first("unk")?), ("padding", first("pad")?)] {
            id.into_iter().for_each(|id| set_id(role, id));
        }

        let mut ends = Vec::from_iter(after);
        for id in ids("eos")? {
            if !ends.contains(&id) {
                ends.push(id);
            }
        }
        if let [_, others @ ..] = &mut ends[..] {
            others.sort_by_key(|&id| vocabulary.text_of(id).is_some_and(|text| text.contains("eom")));
        }
        ["eos", "eot", "eom"].into_iter().zip(&ends).for_each(|(role, &id)| set_id(role, id));
        if ends.len() > 3 {
            tracing::warn!("GGUF holds three end tokens, so the ids {:?} may not end a reply", &ends[3..]);
        }

        if let Some(id) = after.filter(|_| frame.is_some_and(|frame| frame.is_doubled)) {
            set_id("seperator", id); // GGUF's spelling
            metadata.set("tokenizer.ggml.add_sep_token", true);
        }

        let is_unigram = metadata.get::<&str>("tokenizer.ggml.model").is_ok_and(|model| model == "t5");
        let (add_bos, add_eos) = match frame {
            Some(_) => (before.is_some(), after.is_some()),
            None if is_unigram && pipeline.is_none() => (false, true),
            // The classes that read a lone SentencePiece model add BOS unless told not to.
            None => (
                self.config.optional("add_bos_token")?.unwrap_or(pipeline.is_none()),
                self.config.flag("add_eos_token")?,
            ),
        };
        metadata.set("tokenizer.ggml.add_bos_token", add_bos && bos.is_some());
        metadata.set("tokenizer.ggml.add_eos_token", add_eos && !ends.is_empty());
        Ok(())
    }

    /// BERT's tokens have names by default, and GGUF takes its CLS and SEP for BOS and EOS.
    pub fn record_for_bert(
        &self,
        pipeline: Option<&Pipeline>,
        vocabulary: &mut Vocabulary,
        metadata: &mut Metadata,
    ) -> Result<()> {
        let map = Object::read(self.folder, MAP)?;
        let frame = pipeline.map(Pipeline::frame).transpose()?.flatten().unwrap_or_default();
        for (role, framing, keys, is_needed) in [
            ("cls", frame.before, &["bos"][..], true),
            ("sep", frame.after, &["eos", "seperator"], true), // GGUF's spelling
            ("unk", None, &["unknown"], true),
            ("pad", None, &["padding"], false),
            ("mask", None, &["mask"], false),
        ] {
            let text = framing.map(str::to_owned).or(self.name(role, &map)?);
            let text = text.unwrap_or_else(|| format!("[{}]", role.to_uppercase()));
            match vocabulary.make_control(&text) {
                Some(id) => keys.iter().for_each(|key| metadata.set(format!("tokenizer.ggml.{key}_token_id"), id)),
                None if is_needed => {
                    let cause = format!("its vocabulary lacks the token {text:?}; use the model's own tokenizer");
                    return Err(Error::new(self.folder, cause));
                }
                None => {}
            }
        }
        metadata.set("tokenizer.ggml.add_bos_token", true);
        metadata.set("tokenizer.ggml.add_eos_token", true);
        metadata.set("tokenizer.ggml.add_sep_token", false);
        Ok(())
    }

    /// The text of the token that has this role.
    fn name(&self, role: &str, map: &Object) -> Result<Option<String>> {
        let key = format!("{role}_token");
        let named = self.config.optional(&key)?.or(map.optional(&key)?);
        Ok(named.map(|(Named::Text(text) | Named::Object { content: text })| text))
    }

    /// Every token that is given this role, the most trusted first.
    fn ids(&self, role: &str, map: &Object, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        let named = self.name(role, map)?.and_then(|text| vocabulary.id_of(&text));
        let key = format!("{role}_token_id");
        let numbered = match self.generation.optional(&key)?.or(self.model.optional(&key)?) {
            Some(Ids::One(id)) => vec![id],
            Some(Ids::Many(ids)) => ids,
            None => Vec::new(),
        };
        // Configurations use ids such as -1 for "none".
        let numbered = numbered.into_iter().filter_map(|id| u32::try_from(id).ok());
        Ok(named.into_iter().chain(numbered.filter(|&id| vocabulary.text_of(id).is_some())).collect())
    }
}
