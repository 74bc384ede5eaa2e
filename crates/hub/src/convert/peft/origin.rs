//! What `adapter_config.json` tells of the model that an adapter was trained on.

use std::path::PathBuf;

use serde_json::Value;

use crate::convert::families::ARCHITECTURES;
use crate::convert::json::Object;
use crate::convert::{Error, Result, bert, whisper};

/// What a word in a model's name may contain, and the architectures that it then suggests. The first match counts.
const FAMILIES: &[(&str, &[&str])] = &[
    ("llama", &["llama"]),
    ("mistral", &["llama", "mistral3"]),
    ("qwen2", &["qwen2", "qwen2vl"]),
    ("qwen3", &["qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"]),
    ("qwen", &["qwen2", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"]),
    ("gemma", &["gemma3", "gemma4"]),
    ("bert", &[bert::NAME]),
    ("whisper", &[whisper::NAME]),
];

pub struct Origin {
    path: PathBuf,
    /// Its class in transformers, which PEFT leaves out if it was given a task.
    class: String,
    /// Its repo or folder.
    name: String,
}

impl Origin {
    pub fn new(file: &Object) -> Self {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            path: file.path.clone(),
            class: text(file.fields.get("auto_mapping").and_then(|mapping| mapping.get("base_model_class"))),
            name: text(file.fields.get("base_model_name_or_path")),
        }
    }

    /// Refuses a class of another architecture.
    pub fn check_class(&self, architecture: &str) -> Result<()> {
        // Mistral Small 3 has been converted under both names.
        let are_kin = |name| [name, architecture].iter().all(|name| ["llama", "mistral3"].contains(name));
        let is_other = |&name: &&'static str| name != architecture && !are_kin(name);
        let Some(made_for) = architecture_of(&self.class).filter(is_other) else { return Ok(()) };
        let cause = format!("it is for the architecture {made_for:?} ({}), not {architecture:?}", self.class);
        Err(Error::new(&self.path, format!("{cause}; use the base model that it was trained on")))
    }

    /// A name can mislead, so it gives no more than a warning, and only where the class tells nothing.
    pub fn warn_of_name(&self, architecture: &str) {
        let Self { path, class, name } = self;
        if architecture_of(class).is_none() && suggests_another(name, architecture) {
            let path = path.display();
            tracing::warn!("{path}: it was trained on {name:?}, which does not sound like a {architecture} model");
        }
    }
}

/// Whatever its head is. Many unknown classes become one of the known architectures in GGUF, so they show nothing.
fn architecture_of(class: &str) -> Option<&'static str> {
    fn body(class: &str) -> &str {
        class.split_once("For").map_or(class.trim_end_matches("Model"), |(body, _)| body)
    }
    let decoders = ARCHITECTURES.iter().map(|known| (known.name, known.classes));
    let mut all = decoders.chain([(bert::NAME, &bert::CLASSES[..]), (whisper::NAME, &[whisper::CLASS])]);
    all.find(|(_, classes)| classes.iter().any(|known| body(known) == body(class))).map(|(name, _)| name)
}

/// Whether the last part of a repo's or folder's name has a known family in it, and none with this architecture.
fn suggests_another(name: &str, architecture: &str) -> bool {
    let model = name.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default().to_lowercase();
    let family = |word: &str| FAMILIES.iter().find(|(mark, _)| word.contains(mark));
    let named = Vec::from_iter(model.split(|c: char| !c.is_alphanumeric()).filter_map(family));
    !named.is_empty() && named.iter().all(|(_, architectures)| !architectures.contains(&architecture))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_plainly_says_so_suggests_another_architecture() {
        for (name, expected) in [
            ("meta-llama/Llama-3.2-1B", &["llama"][..]),
            ("mistralai/Mistral-7B-v0.1", &["llama"]),
            ("/data/llama-factory/Qwen2.5-0.5B/", &["qwen2"]),
            ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", &["qwen2", "qwen3"]),
            ("Qwen3-to-Llama-3", &["llama", "qwen3"]),
            ("HuggingFaceTB/SmolLM2-135M", &["llama", "qwen2", "qwen3"]),
            ("", &["llama", "qwen2", "qwen3"]),
        ] {
            let unsuspected = ["llama", "qwen2", "qwen3"].into_iter().filter(|base| !suggests_another(name, base));
            assert_eq!(Vec::from_iter(unsuspected), expected, "{name}");
        }
    }
}
