//! File operations that both caches need.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use ring::digest;

use crate::Result;
use crate::error::At;
use crate::pending::Pending;

/// Creates the folder that `path` lies in, and returns it.
pub fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().expect("cache files lie in folders");
    fs::create_dir_all(parent).at(parent)?;
    Ok(parent)
}

/// Waits for an exclusive lock, which lasts until the file is dropped or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    wait_for(path, File::try_lock, File::lock)
}

/// The same for a lock that keeps out only the exclusive one.
pub fn lock_shared(path: &Path) -> Result<File> {
    wait_for(path, File::try_lock_shared, File::lock_shared)
}

/// The exclusive lock, if it is to be had at once.
pub fn try_lock(path: &Path) -> Option<File> {
    open_lock(path).ok().filter(|file| file.try_lock().is_ok())
}

fn wait_for(
    path: &Path,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    lock: fn(&File) -> io::Result<()>,
) -> Result<File> {
    let file = open_lock(path)?;
    match try_lock(&file) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            tracing::warn!("waiting for another process that downloads, imports or removes this model");
            lock(&file).at(path)?;
        }
        // Some clusters' file systems have no locks. A race then costs work or an error, but files are still checked.
        Err(TryLockError::Error(cause)) if cause.kind() == ErrorKind::Unsupported => {}
        Err(TryLockError::Error(cause)) => return Err(cause).at(path),
    }
    Ok(file)
}

fn open_lock(path: &Path) -> Result<File> {
    create_parent(path)?;
    // NFS wants a file open for reading to share its lock, and for writing to keep it.
    File::options().create(true).truncate(false).read(true).write(true).open(path).at(path)
}

/// Replaces a small file in one step. Writes nothing if it has this content already.
pub fn write(path: &Path, content: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    create_parent(path)?;
    let pending = Pending::beside(path).at(path)?;
    pending.file().write_all(content.as_bytes()).and_then(|()| pending.finish(path)).at(path)
}

/// What a folder holds, sorted. A folder that is missing holds nothing.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last component of a path, or nothing if it is not Unicode.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The files in a folder and up to `depth` folders down, named from it with `/`. Links to folders are left out.
pub fn files_under(folder: &Path, depth: usize) -> Vec<String> {
    let mut files = Vec::new();
    for path in children(folder) {
        let name = file_name(&path);
        if path.is_file() {
            files.push(name.to_owned());
        } else if depth > 0 && !path.is_symlink() {
            files.extend(files_under(&path, depth - 1).iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    files
}

/// The size of a file, or of the file that a link points to.
pub fn size(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.len())
}

/// Removes a file, a link or a whole folder, if it is there, and returns the bytes freed. No link is followed.
pub fn remove(path: &Path) -> Result<u64> {
    let metadata = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        other => other.at(path)?,
    };
    if metadata.is_dir() {
        let freed = children(path).iter().map(|child| remove(child)).sum::<Result<u64>>()?;
        return fs::remove_dir(path).at(path).map(|()| freed);
    }
    fs::remove_file(path).at(path)?;
    Ok(if metadata.is_file() { metadata.len() } else { 0 })
}

/// Whether a name from outside, joined to a folder, stays inside that folder on every system.
pub fn stays_inside(name: &str) -> bool {
    // Windows ignores dots and spaces at the end of a component.
    name.split('/').all(|part| !part.trim_end_matches(['.', ' ']).is_empty())
        && !name.contains(|c: char| c.is_control() || c == '\\' || c == ':')
}

/// Bytes as lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Sixteen digits that stand for `text` in a file name.
pub fn short_hash(text: &str) -> String {
    hex(&digest::digest(&digest::SHA256, text.as_bytes()).as_ref()[..8])
}
