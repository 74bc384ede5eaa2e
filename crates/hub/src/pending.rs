//! A file that is written under a temporary name, and takes its own only when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

const PREFIX: &str = "chaski-";
const RANDOM_LEN: usize = 6;
const SUFFIX: &str = ".partial";

/// It is locked while it lives, which tells it from one that a killed process left. A drop removes it.
pub struct Pending(NamedTempFile);

impl Pending {
    /// Also clears up after the writers that were killed in this folder.
    pub fn beside(target: &Path) -> io::Result<Self> {
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        sweep(folder);
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM_LEN).suffix(SUFFIX);
        loop {
            // Unlike a plain temporary file, this one follows the umask, as a file that is to be kept should.
            let file = builder.make_in(folder, |path| File::create_new(path))?;
            // Where there are no locks, nothing is swept either. Elsewhere a sweep may have come before the lock.
            if file.as_file().lock().is_err() || file.path().exists() {
                return Ok(Self(file));
            }
        }
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn finish(self, target: &Path) -> io::Result<()> {
        // Without this, a power cut could leave the final name on incomplete data.
        self.file().sync_all()?;
        self.0.persist(target).map(drop).map_err(|failure| failure.error)
    }
}

/// Removes the folder's pending files that have lost their writers.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_pending)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            // NFS locks only a file that is open for writing.
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
            && let Err(error) = fs::remove_file(entry.path())
        {
            tracing::debug!("{} stays: {error}", entry.path().display());
        }
    }
}

fn is_pending(name: &str) -> bool {
    let random = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    random.is_some_and(|random| random.len() == RANDOM_LEN && random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
