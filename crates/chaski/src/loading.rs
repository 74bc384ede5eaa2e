//! From a model's name to its engine, with the projector that goes with it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use chaski_api::Loaded;
use chaski_gguf::Gguf;

use crate::load_options::ProjectorChoice;
use crate::{Error, ErrorKind, LoadOptions, Result};

/// The model's file, and what was loaded.
pub fn load(name: &OsStr, options: &LoadOptions) -> Result<(PathBuf, Loaded)> {
    let (path, projector) = fetch(name, options).map_err(|cause| Error::unnamed(ErrorKind::Fetch, cause))?;
    let gguf = open(&path)?;
    let load = |projector| chaski_api::load(&gguf, &chaski_api::LoadOptions { projector, ..options.inner.clone() });
    let loaded = match projector {
        None => load(None),
        Some(file) => match open(&file).and_then(|projector| blame(&file, load(Some(projector)))) {
            Ok(loaded) => loaded,
            Err(fault) if matches!(options.projector, ProjectorChoice::Named(_)) => return Err(fault),
            Err(fault) => {
                tracing::warn!("the model takes only text, since its projector cannot be used: {fault}");
                load(None)
            }
        },
    };
    let loaded = loaded.map_err(|cause| Error::loading(&path, cause))?;
    Ok((path, loaded))
}

fn fetch(name: &OsStr, options: &LoadOptions) -> chaski_hub::Result<(PathBuf, Option<PathBuf>)> {
    let hub = options.hub()?;
    let model = hub.resolve(name)?;
    let projector = match &options.projector {
        ProjectorChoice::Own => hub.projector(name)?,
        ProjectorChoice::Named(projector) => Some(hub.resolve_projector(projector)?),
        ProjectorChoice::None => None,
    };
    Ok((model, projector))
}

fn open(path: &Path) -> Result<Gguf> {
    Gguf::open(path).map_err(|cause| Error::new(ErrorKind::Model, path, cause))
}

/// Parts the projector's faults from the model's, which stay inside.
fn blame(projector: &Path, outcome: chaski_api::Result<Loaded>) -> Result<chaski_api::Result<Loaded>> {
    match outcome {
        Err(chaski_api::Error::Projector(cause)) => Err(Error::new(ErrorKind::Model, projector, cause)),
        outcome => Ok(outcome),
    }
}
