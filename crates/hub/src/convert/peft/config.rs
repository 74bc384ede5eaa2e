//! What `adapter_config.json` says: whether it is plain LoRA, and how each module's update is scaled.

use std::path::Path;

use regex_automata::nfa::thompson::pikevm::PikeVM;
use serde_json::Value;

use super::origin::Origin;
use crate::convert::json::Object;
use crate::convert::{Error, Result};

pub const FILE: &str = "adapter_config.json";
const MAX_RANK: u32 = 1 << 20;

/// The fields that make it more than plain LoRA when they are set, with what to call that.
const VARIANTS: [(&str, &str); 11] = [
    ("use_dora", "DoRA"),
    ("alora_invocation_tokens", "an activated LoRA"),
    ("modules_to_save", "an adapter that replaces whole modules"),
    ("trainable_token_indices", "an adapter that replaces some tokens' embeddings"),
    ("lora_bias", "an adapter with biases"),
    ("layer_replication", "an adapter that repeats layers"),
    ("target_parameters", "an adapter of single parameters"),
    ("use_qalora", "QA-LoRA"),
    ("use_bdlora", "BD-LoRA"),
    ("arrow_config", "Arrow"),
    ("kasa_config", "KaSA"),
];

/// How the values of `init_lora_weights` start for which PEFT changes the base model's weights when it loads the adapter.
const BASE_CHANGERS: [&str; 6] = ["pissa", "olora", "corda", "astra", "loftq", "lora_ga"];

pub struct Config {
    rank: Patterned,
    alpha: Patterned,
    is_rank_stabilized: bool,
    pub origin: Origin,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = Object::read(folder, FILE)?;
        check_plain(&file)?;
        // Eight is PEFT's default for both.
        Ok(Self {
            rank: Patterned::new(&file, "rank_pattern", file.count("r", MAX_RANK)?.unwrap_or(8).into())?,
            alpha: Patterned::new(&file, "alpha_pattern", file.optional("lora_alpha")?.unwrap_or(8.0))?,
            is_rank_stabilized: file.flag("use_rslora")?,
            origin: Origin::new(&file),
        })
    }

    /// `module` is its path in the base model.
    pub fn rank(&self, module: &str) -> f64 {
        self.rank.of(module)
    }

    /// The number that gives a module's factor when it is divided by the rank.
    pub fn alpha(&self, module: &str) -> f64 {
        self.alpha.of(module) * if self.is_rank_stabilized { self.rank(module).sqrt() } else { 1.0 }
    }
}

fn check_plain(file: &Object) -> Result<()> {
    let refuse =
        |what: &str, key: &str| Err(unsupported(&file.path, &format!("{what} ({key:?}: {})", file.fields[key])));
    if !file.get::<String>("peft_type")?.eq_ignore_ascii_case("LORA") {
        return refuse("another method than LoRA", "peft_type");
    }
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    if let Some((key, what)) = VARIANTS.iter().find(|(key, _)| file.fields.get(*key).is_some_and(is_set)) {
        return refuse(what, key);
    }
    let start = file.fields.get("init_lora_weights").and_then(Value::as_str).unwrap_or_default().to_lowercase();
    if BASE_CHANGERS.iter().any(|method| start.starts_with(method)) {
        return refuse("an adapter that changes its base model", "init_lora_weights");
    }
    Ok(())
}

pub fn unsupported(path: &Path, what: &str) -> Error {
    Error::new(path, format!("{what} is not supported; merge the adapter into its model with PEFT, and run that"))
}

/// A number, and the exceptions for modules whose paths end in some pattern. The first that matches counts.
struct Patterned {
    usual: f64,
    exceptions: Vec<(PikeVM, f64)>,
}

impl Patterned {
    fn new(file: &Object, key: &str, usual: f64) -> Result<Self> {
        let patterns = file.section(key, &[])?;
        let exception = |pattern: &String| {
            let unreadable = |_| file.damaged(format!("{pattern:?} in {key:?} is not a regular expression"));
            Ok((PikeVM::new(&format!(r"^(.*\.)?({pattern})$")).map_err(unreadable)?, patterns.get(pattern)?))
        };
        Ok(Self { usual, exceptions: patterns.fields.keys().map(exception).collect::<Result<_>>()? })
    }

    fn of(&self, module: &str) -> f64 {
        let matches = |(pattern, _): &&(PikeVM, f64)| pattern.is_match(&mut pattern.create_cache(), module);
        self.exceptions.iter().find(matches).map_or(self.usual, |&(_, number)| number)
    }
}
