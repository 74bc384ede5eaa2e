//! chaski's own cache: a folder for each source that was imported, and for each URL.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::convert::{self, Base, IMPORT_VERSION, Quantization};
use crate::error::is_full;
use crate::name::with_tag;
use crate::{Error, Hub, Result, Stage, disk, pending};

pub const IMPORTS: &str = "imports";
pub const URLS: &str = "urls";
const SOURCE_FILE: &str = "source";
const OWN_PRECISION: &str = "original";
/// Stands in the type's place for the projector, which all types share.
const PROJECTOR: &str = "mmproj";
/// Likewise for an adapter, and it is listed as one's type.
pub const ADAPTER: &str = "LORA";

/// Is told the bytes written so far, and their total.
type Report<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// What is kept for one source.
pub struct Entry {
    /// A repo, an absolute path or a URL, as it is given for MODEL.
    pub source: String,
    pub folder: PathBuf,
    lock: PathBuf,
}

/// An imported model or projector, in a file named `TYPE.vVERSION.STATE.gguf`.
pub struct Import {
    pub path: PathBuf,
    /// Nothing for the source's own precision.
    pub tag: Option<String>,
    /// Whether this version of the importer made it.
    pub is_current: bool,
    /// What the source was then: a commit, or a fingerprint of a folder. A projector's begins with its model's.
    pub state: String,
}

impl Import {
    fn parse(path: PathBuf) -> Option<Self> {
        let [kind, version, state, "gguf"] = disk::file_name(&path).split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let tag = (kind != OWN_PRECISION).then(|| kind.to_owned());
        let is_current = version.strip_prefix('v')?.parse::<u32>().ok()? == IMPORT_VERSION;
        Some(Self { tag, is_current, state: state.to_owned(), path })
    }

    fn is_projector(&self) -> bool {
        self.tag.as_deref() == Some(PROJECTOR)
    }

    pub fn has_tag(&self, tag: Option<&str>) -> bool {
        self.tag.as_deref() == tag.map(str::to_uppercase).as_deref()
    }
}

impl Entry {
    /// `shelf` is [`IMPORTS`] or [`URLS`].
    pub fn new(hub: &Hub, shelf: &str, source: String) -> Self {
        let name = disk::short_hash(&source);
        let lock = hub.own_cache.join("locks").join(format!("{name}.lock"));
        Self { folder: hub.own_cache.join(shelf).join(name), lock, source }
    }

    pub fn all(hub: &Hub, shelf: &str) -> Vec<Self> {
        let folders = disk::children(&hub.own_cache.join(shelf));
        let sources = folders.iter().filter_map(|folder| fs::read_to_string(folder.join(SOURCE_FILE)).ok());
        sources.map(|source| Self::new(hub, shelf, source)).collect()
    }

    /// Makes the folder, and keeps other writers out of it until the lock is dropped.
    pub fn open_for_writing(&self) -> Result<File> {
        let lock = disk::lock(&self.lock)?;
        disk::write(&self.folder.join(SOURCE_FILE), &self.source)?;
        Ok(lock)
    }

    fn files(&self) -> impl Iterator<Item = Import> {
        disk::children(&self.folder).into_iter().filter_map(Import::parse)
    }

    pub fn imports(&self) -> impl Iterator<Item = Import> {
        self.files().filter(|import| !import.is_projector())
    }

    pub fn projectors(&self) -> impl Iterator<Item = Import> {
        self.files().filter(Import::is_projector)
    }

    /// The projector for the imports of this state, however old its importer.
    pub fn projector_of(&self, state: &str) -> Option<Import> {
        self.projectors().filter(|import| import.state.starts_with(state)).max_by_key(|import| import.is_current)
    }

    /// The newest import of this type, however old its importer.
    pub fn import(&self, tag: Option<&str>) -> Option<Import> {
        let made = |import: &Import| import.path.metadata().and_then(|file| file.modified()).ok();
        self.imports().filter(|import| import.has_tag(tag)).max_by_key(|import| (import.is_current, made(import)))
    }

    /// The import of the source in this state. If there is none, `fetch` gives the folder to make it from.
    pub fn import_once(
        &self,
        hub: &Hub,
        quantization: Option<Quantization>,
        state: &str,
        fetch: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        let tag = quantization.map(|quantization| quantization.to_string());
        let tag = tag.as_deref();
        let target = self.path(tag.unwrap_or(OWN_PRECISION), state);
        let outdated = || self.imports().filter(|import| import.has_tag(tag) && import.path != target);
        if target.is_file() {
            // Its maker may have been killed before it got to these, or have found them in use.
            discard(outdated());
            return Ok(target);
        }
        let source = fetch()?;
        let _lock =
            self.make(hub, &target, tag, |progress| convert::convert(&source, &target, quantization, progress))?;
        discard(outdated());
        discard(self.orphans());
        Ok(target)
    }

    /// The projector of the folder `source`, which is in this state.
    pub fn import_projector_once(&self, hub: &Hub, state: &str, source: &Path) -> Result<PathBuf> {
        let target = self.path(PROJECTOR, state);
        if target.is_file() {
            return Ok(target);
        }
        let write = |progress: Report<'_>| convert::convert_projector(source, &target, progress);
        let _lock = self.make(hub, &target, Some(PROJECTOR), write)?;
        let model_state = state.split('-').next().unwrap_or(state);
        let outdated = self.projectors().filter(|old| old.state.starts_with(model_state));
        discard(outdated.chain(self.orphans()).filter(|old| old.path != target));
        Ok(target)
    }

    /// The PEFT adapter in the folder `source`, for a model. `state` begins with that of the whole source.
    pub fn import_adapter_once(&self, hub: &Hub, state: &str, source: &Path, base: &Base) -> Result<PathBuf> {
        let target = self.path(ADAPTER, &format!("{state}-{}", disk::short_hash(&base.layout())));
        if target.is_file() {
            // It may have been imported for another model of this layout.
            convert::check_adapter_fit(source, base)?;
            return Ok(target);
        }
        let write = |progress: Report<'_>| convert::convert_adapter(source, base, &target, progress);
        let _lock = self.make(hub, &target, None, write)?;
        let source_state = state.split('-').next().unwrap_or(state);
        let is_outdated = |old: &Import| !old.is_current || !old.state.starts_with(source_state);
        discard(self.imports().filter(|old| old.has_tag(Some(ADAPTER)) && is_outdated(old)));
        Ok(target)
    }

    fn path(&self, kind: &str, state: &str) -> PathBuf {
        self.folder.join(format!("{kind}.v{IMPORT_VERSION}.{state}.gguf"))
    }

    /// Has `target` written, unless another process did so while this one waited for the lock, which is returned.
    fn make(
        &self,
        hub: &Hub,
        target: &Path,
        tag: Option<&str>,
        write: impl FnOnce(Report<'_>) -> convert::Result<()>,
    ) -> Result<File> {
        let lock = self.open_for_writing()?;
        if !target.is_file() {
            // A source whose import was killed may never be asked for again.
            disk::children(&hub.own_cache.join(IMPORTS)).iter().for_each(|folder| pending::sweep(folder));
            let name = with_tag(&self.source, tag);
            match write(&|done, total| hub.report(Stage::Import, &name, done, total)) {
                Err(error) if error.in_writing.is_some_and(is_full) => return Err(Error::DiskFull(target.to_owned())),
                outcome => outcome?,
            }
        }
        Ok(lock)
    }

    /// The projectors that no imported model goes with.
    fn orphans(&self) -> impl Iterator<Item = Import> {
        self.projectors().filter(|projector| self.imports().all(|model| !projector.state.starts_with(&model.state)))
    }

    /// Returns the bytes freed.
    pub fn remove_orphans(&self) -> Result<u64> {
        self.orphans().map(|orphan| disk::remove(&orphan.path)).sum()
    }

    /// Removes the import of one type, or without a tag everything. Returns the bytes freed if there was anything.
    pub fn remove(&self, tag: Option<&str>) -> Result<Option<u64>> {
        if !self.folder.exists() || tag.is_some() && self.import(tag).is_none() {
            return Ok(None);
        }
        let _lock = disk::lock(&self.lock)?;
        let doomed = self.imports().filter(|import| tag.is_none() || import.has_tag(tag));
        let mut freed = doomed.map(|import| disk::remove(&import.path)).sum::<Result<u64>>()?;
        freed += self.remove_orphans()?;
        if self.imports().next().is_none() {
            disk::remove(&self.folder.join(SOURCE_FILE))?;
            freed += disk::remove(&self.folder)?;
        }
        Ok(Some(freed))
    }
}

fn discard(outdated: impl Iterator<Item = Import>) {
    // Windows refuses while a running model has the file mapped.
    for error in outdated.filter_map(|import| disk::remove(&import.path).err()) {
        tracing::warn!("an outdated import stays: {error}");
    }
}
