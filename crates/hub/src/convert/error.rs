//! What can go wrong in a conversion.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The result of a conversion, or of a step of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One line that names a file, what is wrong with it, and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
    /// The kind of fault, if it was one of writing the output.
    pub(crate) in_writing: Option<ErrorKind>,
}

impl Error {
    pub(super) fn new(path: &Path, cause: impl Display) -> Self {
        // A cause may quote the file, line breaks and all.
        Self { path: path.to_owned(), cause: cause.to_string().replace(char::is_control, " "), in_writing: None }
    }

    pub(super) fn unwritable(path: &Path, cause: chaski_gguf::Error) -> Self {
        let in_writing = if let chaski_gguf::Error::Io(cause) = &cause { Some(cause.kind()) } else { None };
        let cause = format!("cannot be written: {cause}; choose a folder that is writable and has room");
        Self { in_writing, ..Self::new(path, cause) }
    }

    pub(super) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::new(path, format!("{cause}; mend the file or download it again"))
    }

    pub(super) fn unsupported(path: &Path, what: impl Display) -> Self {
        Self::new(path, format!("{what} cannot be imported; choose another model"))
    }

    /// Refuses the stand-in that git leaves for a large file when git-lfs is not installed.
    pub(crate) fn check_not_pointer(path: &Path, bytes: &[u8]) -> Result<()> {
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(Self::new(path, "is a git-LFS pointer, not the file itself; run `git lfs pull` in its folder"));
        }
        Ok(())
    }
}
