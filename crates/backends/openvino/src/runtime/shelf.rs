//! Keeps compiled models on disk, each named by a hash of all that it depends on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use blake3::Hash;
use chaski_graph::Result;

use super::export::Export;
use super::{Compiled, Core};
use crate::Target;

/// Beyond this the least recently used are removed, though never the latest two, which one static model needs.
const MOST_BYTES: u64 = 16 << 30;

pub struct Shelf(PathBuf);

impl Shelf {
    /// The one in the user's cache folder, unless they want none.
    pub fn of_user() -> Option<Self> {
        let is_wanted =
            std::env::var_os("CHASKI_OPENVINO_NO_CACHE").is_none_or(|value| value.is_empty() || value == "0");
        dirs::cache_dir().filter(|_| is_wanted).map(|cache| Self(cache.join("chaski/openvino")))
    }

    /// The model of this key, which `compile` makes if it is not there.
    pub fn get(
        &self,
        key: Hash,
        core: &Core,
        target: Target,
        compile: impl Fn() -> Result<Arc<Compiled>>,
    ) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.take(key, core, target) {
            return Ok(compiled);
        }
        let compiled = compile()?;
        if let Err(error) = self.write(key, &compiled).and_then(|()| self.trim(MOST_BYTES)) {
            tracing::warn!("the compiled model is not kept, since {} cannot be written: {error}", self.0.display());
            return Ok(compiled);
        }
        // One that is read from its file does not hold the buffer of weights.
        drop(compiled);
        self.take(key, core, target).map_or_else(compile, Ok)
    }

    fn take(&self, key: Hash, core: &Core, target: Target) -> Option<Arc<Compiled>> {
        let path = self.path(key);
        // A folder that is read-only still serves.
        _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        core.import(target, Export::open(&path).ok()?).ok()
    }

    fn path(&self, key: Hash) -> PathBuf {
        self.0.join(format!("{:.32}", key.to_hex()))
    }

    fn write(&self, key: Hash, compiled: &Compiled) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        compiled.export(file.path().to_str().ok_or(io::ErrorKind::InvalidFilename)?).map_err(io::Error::other)?;
        let hash = blake3::Hasher::new().update_reader(&mut file)?.finalize();
        file.write_all(hash.as_bytes())?;
        Ok(file.persist(self.path(key)).map(drop)?)
    }

    fn trim(&self, most_bytes: u64) -> io::Result<()> {
        let about = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let (mut files, mut total) = (Vec::from_iter(fs::read_dir(&self.0)?.flatten().filter_map(about)), 0);
        files.sort_by(|a, b| b.cmp(a));
        for (rank, (_, len, path)) in files.into_iter().enumerate() {
            total += len;
            if total > most_bytes && rank >= 2 {
                // Another process may have been quicker.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_least_recently_used_go_first_and_the_latest_two_stay() {
        let folder = tempfile::tempdir().unwrap();
        for (name, seconds) in [("a", 3), ("b", 1), ("c", 4), ("d", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        for (most_bytes, left) in [(40, "abcd"), (39, "acd"), (0, "ac")] {
            Shelf(folder.path().to_owned()).trim(most_bytes).unwrap();
            assert_eq!("abcd".replace(|name: char| !folder.path().join(name.to_string()).exists(), ""), left);
        }
    }
}
