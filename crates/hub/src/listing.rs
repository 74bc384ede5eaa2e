//! The files of a repo at one commit, and their copy on disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Result, disk};

const FORMAT_VERSION: u32 = 1;

/// Stored in the format of `huggingface_hub`'s `trees/COMMIT.json`.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    format_version: u32,
    pub files: BTreeMap<String, FileInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct FileInfo {
    pub size: u64,
    pub blob_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lfs_sha256: Option<String>,
}

impl FileInfo {
    /// The file's name under `blobs/`, which is also its ETag on the hub.
    pub fn blob(&self) -> &str {
        self.lfs_sha256.as_ref().unwrap_or(&self.blob_id)
    }

    pub fn has_valid_hash(&self) -> bool {
        is_hex(self.blob(), if self.lfs_sha256.is_some() { 64 } else { 40 })
    }
}

pub fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

impl FromIterator<(String, FileInfo)> for Listing {
    fn from_iter<I: IntoIterator<Item = (String, FileInfo)>>(files: I) -> Self {
        Self { format_version: FORMAT_VERSION, files: files.into_iter().collect() }
    }
}

impl Listing {
    /// A listing that is missing, damaged or of a later format is simply fetched again.
    pub fn load(path: &Path) -> Option<Self> {
        let listing: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        let is_sound = listing.files.iter().all(|(name, info)| disk::stays_inside(name) && info.has_valid_hash());
        (listing.format_version == FORMAT_VERSION && is_sound).then_some(listing)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        disk::write(path, &serde_json::to_string_pretty(self).expect("a listing has only string keys"))
    }

    pub fn names(&self) -> Vec<String> {
        self.files.keys().cloned().collect()
    }
}
