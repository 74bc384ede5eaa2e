//! The repository's files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use chaski_gguf::Gguf;
use serde_json::Value;

/// Every file of `tests/fixtures`, by its path there. A case can name no other file.
pub static FILES: LazyLock<BTreeMap<String, Arc<Vec<u8>>>> = LazyLock::new(|| {
    let folder = path("tests/fixtures");
    let name = |file: &Path| file.strip_prefix(&folder).unwrap().to_str().unwrap().replace('\\', "/");
    files_under(&folder).iter().map(|file| (name(file), fs::read(file).unwrap().into())).collect()
});

/// The GGUF files among them.
pub static GGUFS: LazyLock<BTreeMap<&str, Gguf>> = LazyLock::new(|| {
    let files = FILES.iter().filter(|(name, _)| name.ends_with(".gguf"));
    files.map(|(name, bytes)| (name.as_str(), Gguf::read(bytes.clone()).unwrap())).collect()
});

/// A fixture that is JSON.
pub fn json(name: &str) -> Value {
    serde_json::from_slice(&FILES[name]).unwrap()
}

/// Where something in the repository is.
pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name)
}

/// At any depth, and sorted.
pub fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files = Vec::from_iter(entries.flat_map(|entry| files_under(&entry.unwrap().path())));
    files.sort();
    files
}
