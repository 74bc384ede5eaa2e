//! Opens the files that a request names.

use std::io;
use std::sync::Arc;

use chaski_api::NamedFile;
use chaski_gguf::{Gguf, Source, split_names};

use super::{Error, blame};
use crate::Host;

/// Reads one file's header.
pub fn open(name: &str, host: &impl Host) -> Result<Gguf, Error> {
    read(name, host.open(name))
}

fn read(name: &str, source: io::Result<Arc<dyn Source>>) -> Result<Gguf, Error> {
    Gguf::read(source.map_err(|cause| blame(name, cause))?).map_err(|cause| blame(name, cause))
}

/// An adapter for the model of that name.
pub fn adapter(name: String, model: &str, host: &impl Host) -> Result<NamedFile, Error> {
    Ok(NamedFile { gguf: read(&name, host.open_adapter(&name, model))?.into(), name })
}

/// A draft model, which may be split too.
pub fn draft(name: String, host: &impl Host) -> Result<NamedFile, Error> {
    Ok(NamedFile { gguf: model(std::slice::from_ref(&name), host)?.into(), name })
}

/// Joins a model's parts, in whatever order they come. One part alone brings the others, by their usual names.
pub fn model(names: &[String], host: &impl Host) -> Result<Gguf, Error> {
    let open_all = |names: &[String]| names.iter().map(|name| open(name, host)).collect::<Result<Vec<_>, _>>();
    let first = names.first().ok_or_else(|| blame("model_paths", "the list is empty; name a GGUF file"))?;
    let mut parts = open_all(names)?;
    let is_split = |part: &Gguf| part.metadata.value("split.count").is_some();
    match &parts[..] {
        [part]
            if is_split(part)
                && let Some(names) = split_names(first) =>
        {
            parts = open_all(&names)?
        }
        [_, _, ..] if let Some(whole) = parts.iter().position(|part| !is_split(part)) => {
            return Err(blame(&names[whole], "it is no part of a split model; give one model at a time"));
        }
        _ => {}
    }
    parts.sort_by_cached_key(|part| part.metadata.get::<u32>("split.no").ok());
    Gguf::join(parts).map_err(|cause| blame(first, cause))
}
