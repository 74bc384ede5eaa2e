//! Models in a repo on the hub: from the cache, else from the hub, else from whatever the cache has left.

mod adapter;
mod projector;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::api::Api;
use crate::download::Download;
use crate::hub::{Goal, warn_of_projector};
use crate::listing::Listing;
use crate::name::{Repo, with_tag};
use crate::pick::{self, Choice, Ggufs};
use crate::repo_cache::RepoCache;
use crate::store::{Entry, IMPORTS};
use crate::{Error, Hub, Result, convert, disk};

/// The state of an import from a snapshot that could not be compared with the hub's listing.
const UNCHECKED: &str = "unchecked";

pub fn find(hub: &Hub, repo: &Repo, tag: Option<&str>, goal: Goal) -> Result<PathBuf> {
    search(hub, repo, tag, goal, |search| search.model())
}

/// The projector of `model`, which [`find`] gave for the same arguments.
pub fn projector_of(hub: &Hub, repo: &Repo, tag: Option<&str>, goal: Goal, model: &Path) -> Result<Option<PathBuf>> {
    search(hub, repo, tag, goal, |search| search.projector_of(model))
}

/// The projector that `tag` names, or the default one.
pub fn projector(hub: &Hub, repo: &Repo, tag: Option<&str>) -> Result<Option<PathBuf>> {
    search(hub, repo, tag, Goal::Gguf, |search| search.projector())
}

/// An adapter for the GGUF file `model`.
pub fn adapter(hub: &Hub, repo: &Repo, tag: Option<&str>, model: &Path) -> Result<PathBuf> {
    search(hub, repo, tag, Goal::Gguf, |search| search.adapter(model))
}

/// The repo as the caches spell it. The hub ignores letter case, so another spelling is no other repo.
pub fn as_stored(hub: &Hub, repo: &Repo) -> Repo {
    let imported = Entry::all(hub, IMPORTS).into_iter().filter_map(|entry| Repo::of_name(&entry.source));
    let mut spellings = Vec::from_iter(imported.map(|repo| repo.id).chain(RepoCache::ids(hub)));
    spellings.retain(|id| id.eq_ignore_ascii_case(&repo.id));
    let id = spellings.iter().find(|&id| *id == repo.id).or(spellings.first()).unwrap_or(&repo.id);
    Repo { id: id.clone(), revision: repo.revision.clone() }
}

fn search<T>(hub: &Hub, repo: &Repo, tag: Option<&str>, goal: Goal, run: impl FnOnce(Search<'_>) -> T) -> T {
    let stored = as_stored(hub, repo);
    let (cache, imports) = (RepoCache::new(hub, &stored.id), Entry::new(hub, IMPORTS, stored.to_string()));
    if cache.exists() {
        cache.hold();
    }
    run(Search { hub, repo, tag, goal, name: &with_tag(repo, tag), cache: &cache, imports: &imports })
}

#[derive(Clone, Copy)]
struct Search<'a> {
    hub: &'a Hub,
    repo: &'a Repo,
    tag: Option<&'a str>,
    goal: Goal,
    /// The model, as errors name it.
    name: &'a str,
    cache: &'a RepoCache,
    imports: &'a Entry,
}

impl Search<'_> {
    fn model(&self) -> Result<PathBuf> {
        let take = |commit: &str, listing: &Listing| self.take(commit, listing);
        if self.goal == Goal::Newest {
            return self.ask_hub().and_then(|(commit, listing)| take(&commit, &listing));
        }
        match self.cached()? {
            Some(path) => Ok(path),
            None => self.take_from_hub(take, || self.leftover()),
        }
    }

    /// Takes from the newest commit, or if the hub does not tell it, whatever the cache has left.
    fn take_from_hub(
        &self,
        take: impl FnOnce(&str, &Listing) -> Result<PathBuf>,
        leftover: impl FnOnce() -> Result<Option<PathBuf>>,
    ) -> Result<PathBuf> {
        // A rate limit is waited out only if the cache has nothing to offer.
        let mut hasty = self.hub.clone();
        hasty.client.max_wait = Duration::ZERO;
        let (commit, listing) = match (Search { hub: &hasty, ..*self }).ask_hub() {
            Ok(answer) => answer,
            Err(error) => {
                tracing::info!("looking for a cached copy after: {error}");
                match leftover()? {
                    Some(path) => return Ok(path),
                    None if error.asked_wait().is_zero() => return Err(error),
                    None => self.hub.client.pause(error, &mut 0).and_then(|()| self.ask_hub())?,
                }
            }
        };
        take(&commit, &listing)
    }

    /// The model, if the cache is known to hold all of it.
    fn cached(&self) -> Result<Option<PathBuf>> {
        let import = self.imports.import(self.tag).filter(|import| import.is_current && import.state != UNCHECKED);
        if let Some(import) = import.filter(|_| self.goal == Goal::Gguf) {
            return Ok(Some(import.path));
        }
        let Some(commit) = self.cache.commit(self.repo.revision()) else { return Ok(None) };
        let Some(listing) = self.cache.listing(&commit) else {
            // Another program filled this snapshot. A GGUF file's name tells all its parts, but nothing tells
            // which file is the default, or which files belong with the safetensors.
            return Ok(self.tag.and_then(|_| self.whole_gguf(&commit)));
        };
        match (Search { hub: &self.hub.clone().offline(true), ..*self }).take(&commit, &listing) {
            Err(Error::Offline(_) | Error::NoSuchType { .. } | Error::NoModel(_) | Error::Incomplete { .. }) => {
                Ok(None)
            }
            Ok(folder) if self.goal == Goal::Source && convert::is_multimodal(&folder) => {
                if let Err(error) = self.fetch_all(&commit, &listing, convert::is_processor_file) {
                    warn_of_projector(&error);
                }
                Ok(Some(folder))
            }
            outcome => outcome.map(Some),
        }
    }

    fn api(&self) -> Api<'_> {
        Api { client: &self.hub.client, what: self.name, repo: self.repo }
    }

    fn ask_hub(&self) -> Result<(String, Listing)> {
        let commit = self.api().newest_commit()?;
        if let Some(listing) = self.cache.listing(&commit) {
            return Ok((commit, listing));
        }
        let listing = self.api().listing(&commit)?;
        self.cache.save_listing(&commit, &listing)?;
        Ok((commit, listing))
    }

    /// The model at this commit. The revision moves to the commit only once its files are whole, so a failed pull
    /// leaves the old model in use.
    fn take(&self, commit: &str, listing: &Listing) -> Result<PathBuf> {
        let choice = pick::choose(&self.repo.to_string(), &listing.names(), self.tag);
        // An adapter is pulled like a model.
        if choice.is_err() && self.goal == Goal::Newest && self.has_peft_file(listing, convert::PEFT_CONFIG) {
            return self.fetch_adapter(commit, listing);
        }
        match choice? {
            Choice::Gguf(parts) => {
                self.fetch(commit, listing, &parts)?;
                self.cache.set_commit(self.repo.revision(), commit)?;
                // An import from before the repo had this file would hide it.
                if let Some(import) = self.imports.import(self.tag).filter(|_| self.goal == Goal::Newest) {
                    disk::remove(&import.path)?;
                    self.imports.remove_orphans()?;
                }
                Ok(self.cache.snapshot(commit).join(&parts[0]))
            }
            Choice::Import(_) if self.goal == Goal::Source => self.fetch_safetensors(commit, listing),
            Choice::Import(quantization) => {
                self.imports.import_once(self.hub, quantization, commit, || self.fetch_safetensors(commit, listing))
            }
        }
    }

    /// The small files come first, so that an unsupported model is refused before gigabytes are spent on it.
    fn fetch_safetensors(&self, commit: &str, listing: &Listing) -> Result<PathBuf> {
        let folder = self.cache.snapshot(commit);
        self.fetch_all(commit, listing, convert::is_model_file)?;
        self.fetch_all(commit, listing, |name| convert::is_stand_in(&folder, name))?;
        if convert::is_multimodal(&folder) {
            match self.fetch_all(commit, listing, convert::is_processor_file) {
                // A snapshot that holds only what the text model needs still gives that model.
                Err(Error::Offline(_)) => {}
                outcome => outcome?,
            }
        }
        convert::check_supported(&folder)?;
        let weights = convert::weight_files_among(&folder, |name| listing.files.contains_key(name))?;
        self.fetch(commit, listing, &weights)?;
        self.cache.set_commit(self.repo.revision(), commit)?;
        Ok(folder)
    }

    fn fetch_all(&self, commit: &str, listing: &Listing, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let names: Vec<_> = listing.names().into_iter().filter(|name| is_wanted(name)).collect();
        self.fetch(commit, listing, &names)
    }

    /// Completes the snapshot with these files.
    fn fetch(&self, commit: &str, listing: &Listing, names: &[String]) -> Result<()> {
        if let Some(file) = names.iter().find(|name| !listing.files.contains_key(*name)) {
            return Err(Error::Incomplete { model: self.name.to_owned(), file: file.clone() });
        }
        for name in names {
            let (info, client) = (&listing.files[name], &self.hub.client);
            let (pointer, blob) = (self.cache.snapshot(commit).join(name), self.cache.blob(info));
            let is_whole = |path| disk::size(path) == Some(info.size);
            if is_whole(&pointer) {
                continue;
            }
            if !is_whole(&blob) {
                client.require_online(self.name)?;
            }
            self.cache.hold();
            let _lock = self.cache.lock(info)?;
            // Another process may have done the work while this one waited.
            if is_whole(&pointer) {
                continue;
            }
            if !is_whole(&blob) {
                let url = &self.api().file_url(commit, name);
                let what = &format!("{} ({name})", self.repo);
                Download { hub: self.hub, what, name, url, target: &blob, listed: Some(info) }.run()?;
            }
            self.cache.link(commit, name, info)?;
        }
        Ok(())
    }

    /// The best that the cache can do without the hub: an older import, a GGUF file of an earlier commit, or
    /// safetensors that look whole.
    fn leftover(&self) -> Result<Option<PathBuf>> {
        if let Some(import) = self.imports.import(self.tag).filter(|_| self.goal == Goal::Gguf) {
            return Ok(Some(import.path));
        }
        let Some(commit) = self.cache.commit(self.repo.revision()) else { return Ok(None) };
        if let Some(path) = self.whole_gguf(&commit) {
            return Ok(Some(path));
        }
        let mut unnamed = self.cache.revisions().into_iter().filter(|(revision, commit)| revision == commit);
        if self.repo.revision.is_none()
            && let Some(path) = unnamed.find_map(|(_, commit)| self.whole_gguf(&commit))
        {
            tracing::warn!("{}: using the cached file of another revision, {}", self.name, path.display());
            return Ok(Some(path));
        }
        let (folder, files) = (self.cache.snapshot(&commit), self.cache.files(&commit));
        let looks_whole = self.cache.listing(&commit).is_none()
            && ["config.json", "tokenizer_config.json"].iter().all(|name| folder.join(name).is_file())
            && convert::weight_files(&folder).is_ok_and(|weights| weights.iter().all(|name| files.contains(name)));
        if !looks_whole || self.goal == Goal::Source {
            return Ok(looks_whole.then_some(folder));
        }
        let quantization = pick::import_type(&self.repo.to_string(), self.tag)?;
        self.imports.import_once(self.hub, quantization, UNCHECKED, || Ok(folder)).map(Some)
    }

    fn whole_gguf(&self, commit: &str) -> Option<PathBuf> {
        let (folder, listing) = (self.cache.snapshot(commit), self.cache.listing(commit));
        let parts = Ggufs::among(&self.cache.files(commit)).pick(self.name, self.tag).ok()?;
        let is_whole = |part: &String| {
            let listed = listing.as_ref().and_then(|listing| listing.files.get(part));
            disk::size(&folder.join(part)).is_some_and(|size| listed.is_none_or(|listed| listed.size == size))
        };
        parts.iter().all(is_whole).then(|| folder.join(&parts[0]))
    }
}
