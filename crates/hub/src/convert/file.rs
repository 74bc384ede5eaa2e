//! Reads the small files of a model's folder.

use std::path::Path;
use std::{fs, io};

use super::{Error, Result};

/// `None` if there is no such file.
pub fn bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Error::check_not_pointer(path, &bytes).map(|()| Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::new(path, error)),
    }
}

/// The same as text, without a byte order mark.
pub fn text(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = bytes(path)? else { return Ok(None) };
    let text = str::from_utf8(&bytes).map_err(|cause| Error::damaged(path, format!("is not UTF-8 text ({cause})")))?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}
