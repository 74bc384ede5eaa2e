//! A LoRA adapter in a repo: PEFT's files, at the top or in the folder that the tag names, or else a GGUF file.

use std::path::{Path, PathBuf};

use super::Search;
use crate::convert::{self, Base, PEFT_CONFIG, PEFT_WEIGHTS};
use crate::listing::Listing;
use crate::pick::Ggufs;
use crate::store::ADAPTER;
use crate::{Error, Result, disk};

impl Search<'_> {
    /// From the cache if that is known to hold it, else from the hub, else from whatever the cache has.
    pub(super) fn adapter(&self, model: &Path) -> Result<PathBuf> {
        let cached = self.cache.commit(self.repo.revision());
        if let Some(commit) = &cached
            && let Some(listing) = self.cache.listing(commit)
        {
            match (Search { hub: &self.hub.clone().offline(true), ..*self }).take_adapter(commit, &listing, model) {
                Err(Error::Offline(_) | Error::NoSuchType { .. } | Error::NoAdapter(_) | Error::Incomplete { .. }) => {}
                outcome => return outcome,
            }
        }
        let leftover = || {
            let Some(commit) = &cached else { return Ok(None) };
            let files = self.cache.files(commit);
            if [PEFT_CONFIG, PEFT_WEIGHTS].iter().all(|name| files.contains(&self.peft_file(name))) {
                return self.import_adapter(commit, model).map(Some);
            }
            Ok(self.whole_gguf(commit))
        };
        self.take_from_hub(|commit, listing| self.take_adapter(commit, listing, model), leftover)
    }

    /// Gets what is to be had without knowing the model. Returns PEFT's folder, or the GGUF file.
    pub(super) fn fetch_adapter(&self, commit: &str, listing: &Listing) -> Result<PathBuf> {
        let (snapshot, has) = (self.cache.snapshot(commit), |name: &str| self.has_peft_file(listing, name));
        let found = if has(PEFT_CONFIG) {
            let folder = snapshot.join(self.peft_file(""));
            self.fetch(commit, listing, &[self.peft_file(PEFT_CONFIG)])?;
            convert::check_adapter(&folder, has)?;
            self.fetch(commit, listing, &[self.peft_file(PEFT_WEIGHTS)])?;
            folder
        } else {
            let parts = Ggufs::among(&listing.names()).pick_adapter(self.name, self.tag)?;
            self.fetch(commit, listing, &parts)?;
            snapshot.join(&parts[0])
        };
        self.cache.set_commit(self.repo.revision(), commit)?;
        Ok(found)
    }

    fn take_adapter(&self, commit: &str, listing: &Listing, model: &Path) -> Result<PathBuf> {
        let found = self.fetch_adapter(commit, listing)?;
        if found.is_dir() { self.import_adapter(commit, model) } else { Ok(found) }
    }

    fn import_adapter(&self, commit: &str, model: &Path) -> Result<PathBuf> {
        let inside = self.peft_file("");
        let (folder, state) =
            (self.cache.snapshot(commit).join(&inside), [commit, &disk::short_hash(&inside)].join("-"));
        self.imports.import_adapter_once(self.hub, &state, &folder, &Base::of(model)?)
    }

    pub(super) fn has_peft_file(&self, listing: &Listing, name: &str) -> bool {
        listing.files.contains_key(&self.peft_file(name))
    }

    /// The path in the repo of one of PEFT's files.
    fn peft_file(&self, name: &str) -> String {
        let folder = self.tag.filter(|&tag| tag != ADAPTER);
        folder.map_or_else(|| name.to_owned(), |folder| format!("{}/{name}", folder.trim_end_matches('/')))
    }
}
