//! From a model's name to its engine, with the projector, the adapters and the draft model that go with it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use chaski_api::{Adapter, Loaded, NamedFile, ProjectorFile};
use chaski_gguf::Gguf;

use crate::load_options::ProjectorChoice;
use crate::{Error, ErrorKind, LoadOptions, Result};

/// The model's file, and what was loaded.
pub fn load(name: &OsStr, options: &LoadOptions) -> Result<(PathBuf, Loaded)> {
    let mut inner = options.checked()?;
    let (path, projector) = fetch(name, options).map_err(|cause| Error::unnamed(ErrorKind::Fetch, cause))?;
    let gguf = Gguf::open(&path).map_err(|cause| Error::new(ErrorKind::Model, &path, cause))?;
    add_files(&mut inner, options, &path)?;
    let is_named = matches!(options.projector, ProjectorChoice::Named(_));
    let file = projector.as_ref().map(|path| ProjectorFile::open(path, is_named));
    let loaded = chaski_api::load_with(&gguf, file, &inner).map_err(|cause| match (&cause, &projector) {
        (chaski_api::Error::Projector(_), Some(projector)) => Error::loading(projector, cause),
        _ => Error::loading(&path, cause),
    })?;
    Ok((path, loaded))
}

/// Opens the adapters and the draft model, for the model in the file `model`.
fn add_files(inner: &mut chaski_api::LoadOptions, options: &LoadOptions, model: &Path) -> Result<()> {
    let not_fetched = |cause| Error::unnamed(ErrorKind::Fetch, cause);
    let hub = options.hub().map_err(not_fetched)?;
    let open = |name, path: chaski_hub::Result<PathBuf>| {
        NamedFile::open(name, &path.map_err(not_fetched)?).map_err(|cause| Error::loading(model, cause))
    };
    for (name, scale) in &options.adapters {
        inner.adapters.push(Adapter { file: open(name, hub.resolve_adapter(name, model))?, scale: *scale });
    }
    inner.drafts.model = options.draft_model.as_ref().map(|name| open(name, hub.resolve(name))).transpose()?;
    Ok(())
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
