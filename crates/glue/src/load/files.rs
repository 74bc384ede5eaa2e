//! Opens the files that a request names.

use chaski_gguf::{Gguf, split_names};

use super::{Error, blame};
use crate::Host;

/// Reads one file's header.
pub fn open(name: &str, host: &impl Host) -> Result<Gguf, Error> {
    Gguf::read(host.open(name).map_err(|cause| blame(name, cause))?).map_err(|cause| blame(name, cause))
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
