//! The user's own folder of pages, within the one that they named.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chaski_engine::PageKey;

use crate::{Setup, page};

/// The named folder may be anybody's, and is left as it is.
const NAME: &str = "chaski-pages";

/// The folder, as one setup sees it.
#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub setup: Setup,
}

impl Folder {
    pub fn open(parent: &Path, setup: Setup) -> io::Result<Self> {
        let folder = Self { path: std::path::absolute(parent)?.join(NAME), setup };
        folder.prepare().map(|()| folder)
    }

    /// Makes sure that it is there, and that nobody else can read prompts from it or put answers in it.
    pub fn prepare(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(&self.path)?;
        #[cfg(unix)]
        {
            let metadata = self.path.symlink_metadata()?;
            // SAFETY: it takes no arguments, and cannot fail.
            if !metadata.is_dir() || metadata.uid() != unsafe { libc::geteuid() } {
                return Err(io::Error::other(format!("its {NAME} is a link, or belongs to another user")));
            }
            if metadata.mode() & 0o077 != 0 {
                fs::set_permissions(&self.path, PermissionsExt::from_mode(metadata.mode() & 0o700))?;
            }
        }
        Ok(())
    }

    pub fn page(&self, key: PageKey) -> PathBuf {
        self.path.join(page::name(self.setup, key))
    }

    /// The pages of a sequence from its start up to `last`, if all are there.
    pub fn sequence(&self, last: PageKey) -> Option<Vec<PageKey>> {
        let (mut keys, mut seen) = (vec![last], HashSet::new());
        while let Some(previous) = page::previous(&self.page(*keys.last()?)).ok()? {
            // Damaged files may lead in a circle.
            keys.push(seen.insert(previous).then_some(previous)?);
        }
        keys.reverse();
        Some(keys)
    }

    /// When the page was last used, if it is there.
    pub fn last_use(&self, key: PageKey) -> Option<SystemTime> {
        fs::symlink_metadata(self.page(key)).ok().filter(fs::Metadata::is_file)?.modified().ok()
    }
}

/// For writing, and for making a file that only the user can read.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true);
    options
}

/// A file that is gone already is no fault.
pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
