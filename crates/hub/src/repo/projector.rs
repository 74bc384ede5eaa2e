//! The projector of a model in a repo. It comes from the model's own commit, so that the two always fit.

use std::path::{Path, PathBuf};

use super::{Search, UNCHECKED};
use crate::hub::Goal;
use crate::listing::Listing;
use crate::pick::{self, Ggufs};
use crate::{Error, Result, convert};

impl Search<'_> {
    /// The projector of `model`, a file that this search has found.
    pub fn projector_of(&self, model: &Path) -> Result<Option<PathBuf>> {
        if let Some((commit, file)) = self.cache.locate(model) {
            return self.published(&commit, self.goal != Goal::Newest, |ggufs| ggufs.projector_of(&file));
        }
        let Some(import) = self.imports.imports().find(|import| import.path == model) else { return Ok(None) };
        let old = self.imports.projector_of(&import.state);
        if old.as_ref().is_some_and(|old| old.is_current) {
            return Ok(old.map(|old| old.path));
        }
        // Weights that were deleted after the import are not fetched again unasked.
        let new = self.imported(&import.state, self.goal == Goal::Newest);
        match old.filter(|_| self.goal != Goal::Newest) {
            Some(old) => Ok(new.ok().flatten().or(Some(old.path))),
            None => new,
        }
    }

    /// The repo's projector, without its model.
    pub fn projector(&self) -> Result<Option<PathBuf>> {
        if let Some(commit) = self.cache.commit(self.repo.revision()) {
            if let Some(path) = self.projector_at(&commit)? {
                return Ok(Some(path));
            }
        } else if let Some(import) = self.imports.projectors().next() {
            return Ok(Some(import.path));
        }
        // A revision that is in use stays where it is, since its model has not been fetched anew.
        let (commit, _) = self.ask_hub()?;
        let path = self.projector_at(&commit)?;
        if path.is_some() && self.cache.commit(self.repo.revision()).is_none() {
            self.cache.set_commit(self.repo.revision(), &commit)?;
        }
        Ok(path)
    }

    fn projector_at(&self, commit: &str) -> Result<Option<PathBuf>> {
        if let Some(path) = self.published(commit, self.tag.is_none(), |ggufs| ggufs.projector(self.tag))? {
            return Ok(Some(path));
        }
        match self.imports.projector_of(commit).filter(|import| import.is_current) {
            Some(import) => Ok(Some(import.path)),
            None => self.imported(commit, true),
        }
    }

    /// The GGUF file that `choose` takes among the repo's. If that is out of reach and `any_will_do`, among the cached.
    fn published(
        &self,
        commit: &str,
        any_will_do: bool,
        choose: impl Fn(&Ggufs) -> Option<Vec<String>>,
    ) -> Result<Option<PathBuf>> {
        let path = |parts: Vec<String>| self.cache.snapshot(commit).join(&parts[0]);
        let cached = || choose(&Ggufs::among(&self.cache.files(commit))).map(path);
        let Some(listing) = self.cache.listing(commit) else { return Ok(cached()) };
        let Some(parts) = choose(&Ggufs::among(&listing.names())) else { return Ok(None) };
        match self.fetch(commit, &listing, &parts) {
            Ok(()) => Ok(Some(path(parts))),
            Err(error) => cached().filter(|_| any_will_do).map(Some).ok_or(error),
        }
    }

    /// Imports the projector of the safetensors in this state.
    fn imported(&self, state: &str, may_fetch_weights: bool) -> Result<Option<PathBuf>> {
        let commit = if state == UNCHECKED { self.cache.commit(self.repo.revision()) } else { Some(state.to_owned()) };
        let Some(commit) = commit else { return Ok(None) };
        let folder = self.cache.snapshot(&commit);
        let is_there = match self.cache.listing(&commit) {
            Some(listing) => self.fetch_encoders(&commit, &listing, may_fetch_weights)?,
            None => convert::has_projector(&folder),
        };
        is_there.then(|| self.imports.import_projector_once(self.hub, state, &folder)).transpose()
    }

    /// Completes the snapshot with what a projector is made from. `false` if the repo has none.
    fn fetch_encoders(&self, commit: &str, listing: &Listing, may_fetch_weights: bool) -> Result<bool> {
        let (folder, names) = (self.cache.snapshot(commit), listing.names());
        if !pick::has_safetensors(&names) || !names.iter().any(|name| convert::is_processor_file(name)) {
            return Ok(false);
        }
        if may_fetch_weights {
            self.fetch_all(commit, listing, convert::is_model_file)?;
        }
        if !convert::is_multimodal(&folder) {
            return Ok(false);
        }
        let weights = convert::weight_files_among(&folder, |name| listing.files.contains_key(name))?;
        if !may_fetch_weights && !weights.iter().all(|name| folder.join(name).is_file()) {
            return Err(Error::NoWeights(self.name.to_owned()));
        }
        self.fetch_all(commit, listing, convert::is_processor_file)?;
        convert::check_projector(&folder)?;
        self.fetch(commit, listing, &weights).map(|()| true)
    }
}
