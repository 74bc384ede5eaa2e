//! What has arrived of a download. It outlasts the process, so that the next one can go on from there.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};

use crate::error::At;
use crate::{Result, disk};

pub const CHUNK_BYTES: usize = 256 << 10;
pub const EXTENSION: &str = "incomplete";

/// Where the bytes for `target` gather.
pub fn path_of(target: &Path) -> PathBuf {
    target.with_added_extension(EXTENSION)
}

/// The start of a file, with the hash of the bytes so far.
pub struct Partial {
    path: PathBuf,
    file: File,
    len: u64,
    digest: Context,
}

impl Partial {
    pub fn open(target: &Path) -> Result<Self> {
        let path = path_of(target);
        disk::create_parent(&path)?;
        let mut file = File::options().create(true).truncate(false).read(true).write(true).open(&path).at(&path)?;
        let len = file.metadata().at(&path)?.len();
        let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; CHUNK_BYTES]);
        for start in (0..len).step_by(CHUNK_BYTES) {
            let chunk = &mut buffer[..(len - start).min(CHUNK_BYTES as u64) as usize];
            file.read_exact(chunk).at(&path)?;
            digest.update(chunk);
        }
        Ok(Self { path, file, len, digest })
    }

    pub fn bytes(&self) -> u64 {
        self.len
    }

    pub fn sha256(&self) -> String {
        disk::hex(self.digest.clone().finish().as_ref())
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at(&self.path)?;
        self.digest.update(bytes);
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub fn clear(&mut self) -> Result<()> {
        if self.len > 0 {
            self.file.set_len(0).and_then(|()| self.file.rewind()).at(&self.path)?;
            (self.len, self.digest) = (0, Context::new(&SHA256));
        }
        Ok(())
    }

    pub fn discard(self) -> Result<()> {
        drop(self.file);
        disk::remove(&self.path).map(drop)
    }

    pub fn finish(self, target: &Path) -> Result<()> {
        // Without this, a power cut could leave the final name on a file with holes.
        self.file.sync_all().at(&self.path)?;
        drop(self.file);
        fs::rename(&self.path, target).at(target)
    }
}
