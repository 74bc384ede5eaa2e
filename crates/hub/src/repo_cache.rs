//! One repo's folder in the Hugging Face cache, laid out as `huggingface_hub` does it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::listing::{FileInfo, Listing, is_commit};
use crate::pending::Pending;
use crate::{Hub, Result, disk, partial};

/// Shared by those who fetch into the folder or import from it, and exclusive for a removal.
const REPO_LOCK: &str = "chaski.lock";

pub struct RepoCache {
    folder: PathBuf,
    locks: PathBuf,
    /// Ours are kept apart: one in `trees/` makes `huggingface_hub` reject, offline, a snapshot that it accepted.
    listings: PathBuf,
    may_link: bool,
    hold: OnceCell<Option<File>>,
}

impl RepoCache {
    pub fn new(hub: &Hub, id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self {
            folder: hub.hub_cache.join(&name),
            locks: hub.hub_cache.join(".locks").join(&name),
            listings: hub.own_cache.join("listings").join(&name),
            may_link: hub.may_link,
            hold: OnceCell::new(),
        }
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// Makes removals wait until this is dropped. A cache that is read-only has no need of that.
    pub fn hold(&self) {
        self.hold.get_or_init(|| disk::lock_shared(&self.locks.join(REPO_LOCK)).ok());
    }

    /// Waits until nobody [holds](Self::hold) the repo, and keeps them out.
    pub fn lock_for_removal(&self) -> Result<Option<File>> {
        self.exists().then(|| disk::lock(&self.locks.join(REPO_LOCK))).transpose()
    }

    /// The ids of all model repos in the cache.
    pub fn ids(hub: &Hub) -> Vec<String> {
        let id = |folder: &PathBuf| Some(disk::file_name(folder).strip_prefix("models--")?.replace("--", "/"));
        disk::children(&hub.hub_cache).iter().filter_map(id).collect()
    }

    /// The commit that a revision stood for when it was last fetched.
    pub fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if revision == commit { Ok(()) } else { disk::write(&self.folder.join("refs").join(revision), commit) }
    }

    /// A revision for each snapshot, with its commit: `main` first, and the bare commit where no ref names it.
    pub fn revisions(&self) -> Vec<(String, String)> {
        let refs = disk::files_under(&self.folder.join("refs"), usize::MAX);
        let snapshots = disk::children(&self.folder.join("snapshots"));
        let commits = snapshots.iter().map(|snapshot| disk::file_name(snapshot).to_owned());
        let mut seen = HashSet::new();
        let revisions = ["main".to_owned()].into_iter().chain(refs).chain(commits);
        let revisions = revisions.filter_map(|revision| self.commit(&revision).map(|commit| (revision, commit)));
        revisions.filter(|(_, commit)| seen.insert(commit.clone())).collect()
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The commit of a path in a snapshot, and its name there.
    pub fn locate(&self, path: &Path) -> Option<(String, String)> {
        let parts = path.strip_prefix(self.folder.join("snapshots")).ok()?.iter().map(|part| part.to_str());
        let parts: Vec<_> = parts.collect::<Option<_>>()?;
        parts.split_first().map(|(&commit, name)| (commit.to_owned(), name.join("/")))
    }

    /// The files that a snapshot holds, which may be any part of the commit's.
    pub fn files(&self, commit: &str) -> Vec<String> {
        disk::files_under(&self.snapshot(commit), usize::MAX)
    }

    pub fn listing(&self, commit: &str) -> Option<Listing> {
        let name = format!("{commit}.json");
        Listing::load(&self.listings.join(&name)).or_else(|| Listing::load(&self.folder.join("trees").join(&name)))
    }

    /// The listings of all commits that chaski has set out to fetch from.
    pub fn own_listings(&self) -> Vec<Listing> {
        disk::children(&self.listings).iter().filter_map(|path| Listing::load(path)).collect()
    }

    pub fn save_listing(&self, commit: &str, listing: &Listing) -> Result<()> {
        listing.save(&self.listings.join(format!("{commit}.json")))
    }

    pub fn blob(&self, info: &FileInfo) -> PathBuf {
        self.folder.join("blobs").join(info.blob())
    }

    /// Takes the lock that `huggingface_hub` takes for this blob.
    pub fn lock(&self, info: &FileInfo) -> Result<File> {
        disk::lock(&self.lock_path(info.blob()))
    }

    fn lock_path(&self, blob: &str) -> PathBuf {
        self.locks.join(format!("{blob}.lock"))
    }

    /// Gives a blob its name in a snapshot. Where links are not allowed, the blob itself or a copy goes there.
    pub fn link(&self, commit: &str, name: &str, info: &FileInfo) -> Result<()> {
        let (pointer, blob) = (self.snapshot(commit).join(name), self.blob(info));
        disk::create_parent(&pointer)?;
        disk::remove(&pointer)?;
        let up = name.split('/').map(|_| "..");
        let relative: PathBuf = up.chain(["..", "blobs", info.blob()]).collect();
        if self.may_link && symlink(relative, &pointer).is_ok() {
            Ok(())
        } else if blob.is_symlink() || self.linked_blobs().contains(&blob) {
            let copy = Pending::beside(&pointer).at(&pointer)?;
            io::copy(&mut File::open(&blob).at(&blob)?, &mut copy.file()).at(&pointer)?;
            copy.finish(&pointer).at(&pointer)
        } else {
            fs::rename(blob, &pointer).at(&pointer)
        }
    }

    /// The blobs that have partly arrived, with their partial files.
    pub fn partials(&self) -> Vec<(String, PathBuf)> {
        let of_file = |path: PathBuf| {
            let (blob, extension) = disk::file_name(&path).split_once('.')?;
            (extension == partial::EXTENSION).then(|| (blob.to_owned(), path.clone()))
        };
        disk::children(&self.folder.join("blobs")).into_iter().filter_map(of_file).collect()
    }

    /// Removes the partial files of these blobs, unless they are still growing. Returns the bytes freed, if any went.
    pub fn remove_partials(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<Option<u64>> {
        let mut freed = None;
        for (blob, path) in self.partials().into_iter().filter(|(blob, _)| is_unwanted(blob)) {
            if let Some(_lock) = disk::try_lock(&self.lock_path(&blob)) {
                *freed.get_or_insert(0) += disk::remove(&path)?;
            }
        }
        Ok(freed)
    }

    /// Takes files out of a snapshot, with the blobs that nothing else uses. Returns the bytes freed.
    pub fn remove_files(&self, commit: &str, names: &[String]) -> Result<u64> {
        let pointers: Vec<_> = names.iter().map(|name| self.snapshot(commit).join(name)).collect();
        let blobs: Vec<_> = pointers.iter().filter_map(|pointer| self.blob_behind(pointer)).collect();
        let mut freed = pointers.iter().map(|pointer| disk::remove(pointer)).sum::<Result<u64>>()?;
        let in_use = self.linked_blobs();
        for blob in blobs.iter().filter(|blob| !in_use.contains(*blob)) {
            freed += disk::remove(blob)?;
        }
        if ["snapshots", "blobs"].iter().all(|part| disk::files_under(&self.folder.join(part), usize::MAX).is_empty()) {
            self.remove()?;
        }
        Ok(freed)
    }

    /// Removes the whole repo. Returns the bytes freed, or nothing if it was not there.
    pub fn remove(&self) -> Result<Option<u64>> {
        disk::remove(&self.listings)?;
        self.exists().then(|| disk::remove(&self.folder)).transpose()
    }

    fn linked_blobs(&self) -> HashSet<PathBuf> {
        let snapshots = self.folder.join("snapshots");
        let names = disk::files_under(&snapshots, usize::MAX);
        names.iter().filter_map(|name| self.blob_behind(&snapshots.join(name))).collect()
    }

    /// Always a path in this repo's `blobs/`, wherever the link points.
    fn blob_behind(&self, pointer: &Path) -> Option<PathBuf> {
        Some(self.folder.join("blobs").join(fs::read_link(pointer).ok()?.file_name()?))
    }
}
