//! The way from a MODEL argument to a file.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::convert::{self, PEFT_CONFIG, PEFT_WEIGHTS};
use crate::http::Client;
use crate::name::Name;
use crate::{Error, Result, Settings, disk, folder, repo, web};

/// Finds models on disk, on the Hugging Face hub and on the web, and keeps what it fetches.
#[derive(Clone)]
pub struct Hub {
    pub(crate) hub_cache: PathBuf,
    pub(crate) own_cache: PathBuf,
    pub(crate) may_link: bool,
    pub(crate) client: Client,
    progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// How far one download or import has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The kind of work.
    pub stage: Stage,
    /// The file being downloaded, or the model being imported.
    pub name: &'a str,
    /// Bytes so far. A resumed download starts above zero, and one that has to start over falls back.
    pub done: u64,
    /// Bytes in all, or zero if the server does not say.
    pub total: u64,
}

/// The kinds of work that take long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Fetching a file.
    Download,
    /// Turning safetensors into GGUF.
    Import,
}

/// What the caller wants of a model.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// A GGUF file, from the cache if possible.
    Gguf,
    /// A GGUF file of the newest revision.
    Newest,
    /// The files as published, from the cache if possible.
    Source,
}

impl Hub {
    /// Takes its settings from `HF_HOME`, `HF_TOKEN` and the other environment variables.
    pub fn from_env() -> Result<Self> {
        Self::new(Settings::from_variables(|name| std::env::var_os(name))?)
    }

    /// Touches neither disk nor network until a model is asked for.
    pub fn new(settings: Settings) -> Result<Self> {
        let client = Client::new(&settings)?;
        let Settings { hub_cache, own_cache, may_link, .. } = settings;
        Ok(Self { hub_cache, own_cache, may_link, client, progress: Arc::new(|_| ()) })
    }

    /// Reports downloads and imports as they advance.
    pub fn with_progress(self, progress: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// `true` forbids the network. `false` changes nothing, so that an absent flag leaves `HF_HUB_OFFLINE` in force.
    pub fn offline(mut self, offline: bool) -> Self {
        self.client.offline |= offline;
        self
    }

    /// The model as a GGUF file, downloaded and imported if need be. A cached model needs no network.
    pub fn resolve(&self, model: impl AsRef<OsStr>) -> Result<PathBuf> {
        self.find(model.as_ref(), Goal::Gguf)
    }

    /// Like [`resolve`](Self::resolve), but asks the server whether there is a newer version, and gets its projector too.
    pub fn pull(&self, model: impl AsRef<OsStr>) -> Result<PathBuf> {
        let path = self.find(model.as_ref(), Goal::Newest)?;
        match self.projector_of(model.as_ref(), Goal::Newest, &path) {
            Err(error @ Error::Import(_)) => warn_of_projector(&error),
            outcome => drop(outcome?),
        }
        Ok(path)
    }

    /// The projector that goes with the file that [`resolve`](Self::resolve) gives, downloaded or imported if need be.
    ///
    /// A cached one needs no network. One that cannot be had gives a warning and `None`, since the model still takes
    /// text.
    pub fn projector(&self, model: impl AsRef<OsStr>) -> Result<Option<PathBuf>> {
        let path = self.resolve(model.as_ref())?;
        Ok(self.projector_of(model.as_ref(), Goal::Gguf, &path).inspect_err(warn_of_projector).unwrap_or(None))
    }

    /// A projector by a name of its own: a file, a URL, or a repo or folder, whose model is not fetched for it.
    pub fn resolve_projector(&self, name: impl AsRef<OsStr>) -> Result<PathBuf> {
        let found = match Name::parse(name.as_ref())? {
            Name::File(path) => Some(path),
            Name::Folder { path, tag } => folder::projector(self, &path, tag.as_deref())?,
            Name::Repo { repo, tag } => repo::projector(self, &repo, tag.as_deref())?,
            Name::Url(url) => Some(web::find(self, &url, Goal::Gguf)?),
        };
        unless_pointer(found.ok_or_else(|| Error::NoProjector(name.as_ref().display().to_string()))?)
    }

    /// A LoRA adapter as a GGUF file, downloaded and imported if need be. The name is a GGUF file or its URL, or a folder
    /// or repo with PEFT's files or with GGUF files. `model` is the GGUF file of the model that it is for.
    pub fn resolve_adapter(&self, name: impl AsRef<OsStr>, model: &Path) -> Result<PathBuf> {
        match Name::parse(name.as_ref())? {
            Name::File(path) if [PEFT_CONFIG, PEFT_WEIGHTS].contains(&disk::file_name(&path)) => {
                folder::adapter(self, &path.with_file_name("."), None, model)
            }
            Name::File(path) => Ok(path),
            Name::Folder { path, tag } => folder::adapter(self, &path, tag.as_deref(), model),
            Name::Repo { repo, tag } => repo::adapter(self, &repo, tag.as_deref(), model),
            Name::Url(url) => web::find(self, &url, Goal::Gguf),
        }
        .and_then(unless_pointer)
    }

    /// The model as it was published, a safetensors folder or a GGUF file, downloaded if need be.
    pub fn source(&self, model: impl AsRef<OsStr>) -> Result<PathBuf> {
        self.find(model.as_ref(), Goal::Source)
    }

    fn find(&self, model: &OsStr, goal: Goal) -> Result<PathBuf> {
        match Name::parse(model)? {
            Name::File(path) => Ok(path),
            Name::Folder { path, tag } => folder::find(self, &path, tag.as_deref(), goal),
            Name::Repo { repo, tag } => repo::find(self, &repo, tag.as_deref(), goal),
            Name::Url(url) => web::find(self, &url, goal),
        }
        .and_then(unless_pointer)
    }

    fn projector_of(&self, model: &OsStr, goal: Goal, found: &Path) -> Result<Option<PathBuf>> {
        match Name::parse(model)? {
            Name::File(_) | Name::Url(_) => Ok(None),
            Name::Folder { path, .. } => folder::projector_of(self, &path, found),
            Name::Repo { repo, tag } => repo::projector_of(self, &repo, tag.as_deref(), goal, found),
        }
    }

    pub(crate) fn report(&self, stage: Stage, name: &str, done: u64, total: u64) {
        (self.progress)(Progress { stage, name, done, total });
    }
}

/// A repo that was cloned without git-lfs has a few lines of text under each model's name.
fn unless_pointer(path: PathBuf) -> Result<PathBuf> {
    const MAX_POINTER_BYTES: u64 = 1024;
    if path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_POINTER_BYTES) {
        convert::Error::check_not_pointer(&path, &fs::read(&path).unwrap_or_default())?;
    }
    Ok(path)
}

pub(crate) fn warn_of_projector(error: &Error) {
    tracing::warn!("the model takes text only, for want of its projector: {error}");
}
