//! The files of a repo at one commit, from the hub's API or from disk. Names and hashes are checked on the way in.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::http::{Client, bad_answer, header, interrupted};
use crate::name::Repo;
use crate::{Error, Result, disk};

const FORMAT_VERSION: u32 = 1;
/// The hub sends a thousand files a page.
const MAX_PAGES: usize = 1000;

/// Stored in the format of `huggingface_hub`'s `trees/COMMIT.json`.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    format_version: u32,
    pub files: BTreeMap<String, FileInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct FileInfo {
    pub size: u64,
    blob_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lfs_sha256: Option<String>,
}

impl FileInfo {
    /// The file's name under `blobs/`, which is also its ETag on the hub.
    pub fn blob(&self) -> &str {
        self.lfs_sha256.as_ref().unwrap_or(&self.blob_id)
    }

    fn has_valid_hash(&self) -> bool {
        is_hex(self.blob(), if self.lfs_sha256.is_some() { 64 } else { 40 })
    }
}

pub fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// Asks the hub which commit the repo's revision stands for now.
pub fn newest_commit(client: &Client, what: &str, repo: &Repo) -> Result<String> {
    #[derive(Deserialize)]
    struct Revision {
        sha: String,
    }
    let (Revision { sha }, _) = get_json(client, what, &api_url(client, repo, "revision", repo.revision()))?;
    if is_commit(&sha) { Ok(sha) } else { Err(bad_answer(what, format!("gave {sha:?} as a commit"))) }
}

impl Listing {
    pub fn fetch(client: &Client, what: &str, repo: &Repo, commit: &str) -> Result<Self> {
        let mut url = api_url(client, repo, "tree", commit);
        url.set_query(Some("recursive=true"));
        let mut files = BTreeMap::new();
        for _ in 0..MAX_PAGES {
            let (entries, next_page): (Vec<TreeEntry>, _) = get_json(client, what, &url)?;
            for entry in entries.into_iter().filter(|entry| entry.r#type == "file" && disk::stays_inside(&entry.path)) {
                let info = FileInfo { size: entry.size, blob_id: entry.oid, lfs_sha256: entry.lfs.map(|lfs| lfs.oid) };
                // A gated repo shows its files to anyone, but with their hashes starred out.
                if info.blob().starts_with('*') {
                    return Err(Error::Gated(what.to_owned()));
                }
                if !info.has_valid_hash() {
                    return Err(bad_answer(what, format!("gave {:?} as the hash of {}", info.blob(), entry.path)));
                }
                files.insert(entry.path, info);
            }
            match next_page {
                Some(next_page) => url = next_page,
                None => return Ok(Self { format_version: FORMAT_VERSION, files }),
            }
        }
        Err(bad_answer(what, "lists files without end"))
    }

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

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    #[serde(default)]
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: String,
}

fn api_url(client: &Client, repo: &Repo, route: &str, revision: &str) -> Url {
    client.hub_url(["api", "models"].into_iter().chain(repo.id.split('/')).chain([route, revision]))
}

/// One page of an answer, and the address of the next.
fn get_json<T: DeserializeOwned>(client: &Client, what: &str, url: &Url) -> Result<(T, Option<Url>)> {
    client.retry(|| {
        let mut response = client.get(what, url, &[])?;
        let next_page = header(&response, "link").and_then(next_link).and_then(|link| url.join(link).ok());
        let body = response.body_mut().read_to_vec().map_err(|cause| interrupted(what, cause))?;
        let page = serde_json::from_slice(&body).map_err(|_| bad_answer(what, "does not answer as the hub's API does"));
        Ok((page?, next_page))
    })
}

/// The address in `<address>; rel="next"`, among a Link header's entries.
fn next_link(links: &str) -> Option<&str> {
    let mut entries = links.split('<').filter_map(|entry| entry.split_once('>'));
    entries.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next")).map(|(address, _)| address)
}
