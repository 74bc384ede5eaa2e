//! GGUF files on disk: memory mapping, and finding the parts of a split model.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::source::window;
use crate::{Error, Gguf, Result, Source, split_names};

/// A file mapped read-only into memory.
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps the whole file.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Mapping a folder or a pipe would fail too, but with "no such device", or only once the pipe has a writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("is a directory, a pipe or a device; give a regular file"));
        }
        let file = File::open(path)?;
        // SAFETY: sound as long as nobody rewrites the file in place. chaski replaces files only by renaming, and
        // asks the same of its users, as every program that maps its input must.
        Ok(Self(unsafe { Mmap::map(&file)? }))
    }
}

impl Source for MappedFile {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        window(&self.0, offset, len).map(Cow::Borrowed)
    }

    #[cfg(unix)]
    fn release(&self, offset: u64, len: usize) {
        if window(&self.0, offset, len).is_ok() {
            // SAFETY: the range is inside the mapping, which is shared and read-only, so a dropped page comes back
            // from the file with the same content. Failing to drop it only costs memory.
            let _ = unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset as usize, len) };
        }
    }
}

impl Gguf {
    /// Maps a file. Given any part of a split model, it maps them all.
    pub fn open(path: &Path) -> Result<Self> {
        let map = |path: &Path| Self::read(Arc::new(MappedFile::open(path)?));
        let given = map(path)?;
        let names = path.file_name().and_then(|name| split_names(name.to_str()?));
        let Some(names) = names.filter(|_| given.metadata.value("split.count").is_some()) else {
            return Self::join(vec![given]);
        };
        let parts = names.into_iter().map(|name| match map(&path.with_file_name(&name)) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::Split(format!("part {name} is missing")))
            }
            part => part.map_err(|cause| Error::InPart { name, cause: Box::new(cause) }),
        });
        Self::join(parts.collect::<Result<_>>()?)
    }
}
