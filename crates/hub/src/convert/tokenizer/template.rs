//! Finds a model's chat templates.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use chaski_gguf::Metadata;
use serde::Deserialize;

use crate::convert::json::Object;
use crate::convert::projector::PROCESSOR;
use crate::convert::{Result, file};

const JINJA: &str = "chat_template.jinja";
const JSON: &str = "chat_template.json";
const MORE: &str = "additional_chat_templates";
const DEFAULT: &str = "default";

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a template or a list of named templates")]
enum Templates {
    One(String),
    Named(Vec<Named>),
}

#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

pub fn reads(name: &str) -> bool {
    let is_additional =
        |(folder, file): (&str, &str)| folder == MORE && !file.contains('/') && file.ends_with(".jinja");
    name == JINJA || name == JSON || name.split_once('/').is_some_and(is_additional)
}

pub fn record(mut templates: BTreeMap<String, String>, metadata: &mut Metadata) {
    if let Some(template) = templates.remove(DEFAULT) {
        metadata.set("tokenizer.chat_template", template);
    }
    let mut names = Vec::new();
    for (name, template) in templates {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        metadata.set(format!("tokenizer.chat_template.{name}"), template);
        names.push(name);
    }
    if !names.is_empty() {
        metadata.set("tokenizer.chat_templates", names);
    }
}

/// The templates by name. Files of their own count for more than the processor's configuration, and that than the
/// tokenizer's.
pub fn find(folder: &Path, config: &Object) -> Result<BTreeMap<String, String>> {
    let key = "chat_template";
    let of_processor = Object::read(folder, JSON)?.optional(key)?.or(Object::read(folder, PROCESSOR)?.optional(key)?);
    let mut templates = match of_processor.or(config.optional(key)?) {
        Some(Templates::One(template)) => BTreeMap::from([(DEFAULT.to_owned(), template)]),
        Some(Templates::Named(list)) => list.into_iter().map(|named| (named.name, named.template)).collect(),
        None => BTreeMap::new(),
    };
    let more = fs::read_dir(folder.join(MORE)).into_iter().flatten().filter_map(|entry| {
        let entry = entry.ok()?;
        Some((entry.file_name().to_str()?.strip_suffix(".jinja")?.to_owned(), entry.path()))
    });
    for (name, path) in more.chain([(DEFAULT.to_owned(), folder.join(JINJA))]) {
        if let Some(text) = file::text(&path)? {
            templates.insert(name, text.replace("\r\n", "\n"));
        }
    }
    Ok(templates)
}
