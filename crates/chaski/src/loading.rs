//! From a model's name to its engine, with the projector that goes with it.

use std::ffi::OsStr;
use std::path::PathBuf;

use chaski_api::{Loaded, ProjectorFile};
use chaski_gguf::Gguf;

use crate::load_options::ProjectorChoice;
use crate::{Error, ErrorKind, LoadOptions, Result};

/// The model's file, and what was loaded.
pub fn load(name: &OsStr, options: &LoadOptions) -> Result<(PathBuf, Loaded)> {
    let inner = options.checked()?;
    let (path, projector) = fetch(name, options).map_err(|cause| Error::unnamed(ErrorKind::Fetch, cause))?;
    let gguf = Gguf::open(&path).map_err(|cause| Error::new(ErrorKind::Model, &path, cause))?;
    let is_named = matches!(options.projector, ProjectorChoice::Named(_));
    let file = projector.as_ref().map(|path| ProjectorFile::open(path, is_named));
    let loaded = chaski_api::load_with(&gguf, file, &inner).map_err(|cause| match (&cause, &projector) {
        (chaski_api::Error::Projector(_), Some(projector)) => Error::loading(projector, cause),
        _ => Error::loading(&path, cause),
    })?;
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
