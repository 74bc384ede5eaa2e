//! Reads the modules that sentence-transformers runs after a model.

use std::path::Path;

use chaski_graph::Pooling;
use serde::Deserialize;

use super::json::{self, Object};
use super::{Error, Result, file};
use crate::disk;

const MODULES: &str = "modules.json";
const CONFIG: &str = "config.json";

/// Modules that leave a vector's direction as it is, and the one that reads a language model's "yes" or "no".
const HARMLESS: [&str; 4] = ["Transformer", "Normalize", "Dropout", "LogitScore"];

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
    #[serde(default)]
    path: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a pooling mode or a list of them")]
enum Modes {
    One(String),
    Many(Vec<String>),
}

/// Whether this file of a repository may be read here.
pub fn reads(name: &str) -> bool {
    name == MODULES || name.split_once('/').is_some_and(|(folder, file)| folder.ends_with("Pooling") && file == CONFIG)
}

/// `None` if the folder has no pooling module.
pub fn read(folder: &Path) -> Result<Option<Pooling>> {
    let path = folder.join(MODULES);
    let Some(text) = file::text(&path)? else { return Ok(None) };
    let mut pooling = None;
    for module in json::parse::<Vec<Module>>(&path, &text)? {
        match module.class.rsplit('.').next().unwrap_or_default() {
            "Pooling" if pooling.is_none() => {
                let name = format!("{}/{CONFIG}", module.path);
                if !disk::stays_inside(&name) || !folder.join(&name).is_file() {
                    return Err(Error::new(
                        &path,
                        format!("{name:?} is not in the folder; get all of the model's files"),
                    ));
                }
                pooling = Some(mode(&Object::read(folder, &name)?)?);
            }
            class if HARMLESS.contains(&class) => {}
            class => return Err(Error::unsupported(&path, format!("a model with the module {class:?}"))),
        }
    }
    Ok(pooling)
}

/// Newer files name the modes, and older ones have a flag for each.
fn mode(config: &Object) -> Result<Pooling> {
    let modes = match config.optional("pooling_mode")? {
        Some(Modes::One(mode)) => vec![mode],
        Some(Modes::Many(modes)) => modes,
        None => {
            let flagged = config.fields.iter().filter(|(_, value)| value.as_bool() == Some(true));
            flagged.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).map(str::to_owned).collect()
        }
    };
    match modes.join(" + ").as_str() {
        "mean" | "mean_tokens" | "" => Ok(Pooling::Mean),
        "cls" | "cls_token" => Ok(Pooling::Cls),
        "lasttoken" => Ok(Pooling::Last),
        other => Err(config.unsupported(format!("a model with the pooling mode {other:?}"))),
    }
}
