//! Asks the hub about a repo. Mirrors often lack some of its routes or details, so each answer has a second source.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::StatusCode;
use url::Url;

use crate::http::{Client, header};
use crate::listing::{FileInfo, Listing, is_commit, is_hex};
use crate::name::Repo;
use crate::refusal::{bad_answer, interrupted};
use crate::{Error, Result, convert, disk};

/// The hub sends a thousand files a page.
const MAX_PAGES: usize = 1000;

pub struct Api<'a> {
    pub client: &'a Client,
    /// Names the model in errors.
    pub what: &'a str,
    pub repo: &'a Repo,
}

#[derive(Deserialize)]
struct Description {
    sha: String,
    #[serde(default)]
    siblings: Vec<Entry>,
}

/// An item of a tree, or a sibling in a description.
#[derive(Deserialize)]
struct Entry {
    r#type: Option<String>,
    #[serde(alias = "rfilename")]
    path: String,
    #[serde(alias = "blobId")]
    oid: Option<String>,
    size: Option<u64>,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: Option<String>,
    sha256: Option<String>,
}

impl Entry {
    fn is_file(&self) -> bool {
        self.r#type.as_ref().is_none_or(|kind| kind == "file") && disk::stays_inside(&self.path)
    }

    fn has_details(&self) -> bool {
        self.size.is_some() && (self.oid.is_some() || self.lfs.is_some())
    }

    fn may_be_fetched(&self) -> bool {
        let path = self.path.to_ascii_lowercase();
        path.ends_with(".gguf") || path.ends_with(".safetensors") || convert::is_model_file(&self.path)
    }
}

impl Api<'_> {
    /// The commit that the repo's revision stands for now.
    pub fn newest_commit(&self) -> Result<String> {
        let revision = self.repo.revision();
        let described = self.describe(None).map(|description| description.sha);
        let commit = or_if_absent(described, || {
            let file = self.tree(revision)?.into_iter().find(Entry::is_file);
            let file = file.ok_or_else(|| Error::NoModel(self.what.to_owned()))?;
            let response = self.client.head(self.what, &self.file_url(revision, &file.path))?;
            Ok(header(&response, "x-repo-commit").unwrap_or_default().to_owned())
        })?;
        if is_commit(&commit) { Ok(commit) } else { Err(bad_answer(self.what, format!("gave {commit:?} as a commit"))) }
    }

    /// The files at the commit that [`Self::newest_commit`] gave.
    pub fn listing(&self, commit: &str) -> Result<Listing> {
        let entries = or_if_absent(self.tree(commit), || {
            let Description { sha, siblings } = self.describe(Some("blobs=true"))?;
            if sha == commit { Ok(siblings) } else { Err(bad_answer(self.what, "gave two commits for one revision")) }
        })?;
        // Details that are left out cost a request each, so only files that may be fetched are worth them.
        let is_wanted = |entry: &Entry| entry.is_file() && (entry.has_details() || entry.may_be_fetched());
        let files = entries.into_iter().filter(is_wanted);
        files.map(|entry| Ok((entry.path.clone(), self.file_info(commit, entry)?))).collect()
    }

    pub fn file_url(&self, revision: &str, name: &str) -> Url {
        self.client.hub_url(self.repo.id.split('/').chain(["resolve", revision]).chain(name.split('/')))
    }

    fn describe(&self, query: Option<&str>) -> Result<Description> {
        let get = |route: &[&str]| Ok(self.get_json(&self.api_url(route, query))?.0);
        let described = get(&["revision", self.repo.revision()]);
        if self.repo.revision.is_none() { or_if_absent(described, || get(&[])) } else { described }
    }

    fn tree(&self, revision: &str) -> Result<Vec<Entry>> {
        let mut url = self.api_url(&["tree", revision], Some("recursive=true"));
        let mut entries = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, next_page): (Vec<_>, _) = self.get_json(&url)?;
            entries.extend(page);
            let Some(next_page) = next_page else { return Ok(entries) };
            if next_page.origin() == url.origin() {
                url = next_page;
            } else {
                // Mirrors pass on the hub's own link, which their users often cannot reach.
                url.set_query(next_page.query());
            }
        }
        Err(bad_answer(self.what, "lists files without end"))
    }

    fn file_info(&self, commit: &str, entry: Entry) -> Result<FileInfo> {
        let info = match entry.size.filter(|_| entry.has_details()) {
            Some(size) => {
                let lfs_sha256 = entry.lfs.and_then(|lfs| lfs.oid.or(lfs.sha256));
                FileInfo { size, blob_id: entry.oid.unwrap_or_default(), lfs_sha256 }
            }
            None => self.info_from_headers(commit, &entry.path)?,
        };
        // A gated repo shows its files to anyone, but with their hashes starred out.
        if info.blob().starts_with('*') {
            return Err(Error::Gated(self.what.to_owned()));
        }
        if !info.has_valid_hash() {
            return Err(bad_answer(self.what, format!("gave {:?} as the hash of {}", info.blob(), entry.path)));
        }
        Ok(info)
    }

    /// A file's ETag is its SHA-256 if it is large, and else its id in git.
    fn info_from_headers(&self, commit: &str, name: &str) -> Result<FileInfo> {
        let response = self.client.head(self.what, &self.file_url(commit, name))?;
        let either = |linked, own| header(&response, linked).or_else(|| header(&response, own));
        let size = either("x-linked-size", "content-length").and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| bad_answer(self.what, format!("does not tell the size of {name}")))?;
        let etag = either("x-linked-etag", "etag").unwrap_or_default().trim_start_matches("W/").trim_matches('"');
        let (blob_id, lfs_sha256) = if is_hex(etag, 64) { ("", Some(etag.to_owned())) } else { (etag, None) };
        Ok(FileInfo { size, blob_id: blob_id.to_owned(), lfs_sha256 })
    }

    fn api_url(&self, route: &[&str], query: Option<&str>) -> Url {
        let segments = ["api", "models"].into_iter().chain(self.repo.id.split('/')).chain(route.iter().copied());
        let mut url = self.client.hub_url(segments);
        url.set_query(query);
        url
    }

    /// One page of an answer, and the address of the next.
    fn get_json<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Option<Url>)> {
        let Self { client, what, .. } = *self;
        client.retry(|| {
            let mut response = client.get(what, url, &[])?;
            let next_page = header(&response, "link").and_then(next_link).and_then(|link| url.join(link).ok());
            let body = response.body_mut().read_to_vec().map_err(|cause| interrupted(what, cause))?;
            let page = serde_json::from_slice(&body);
            Ok((page.map_err(|_| bad_answer(what, "does not answer as the hub's API does"))?, next_page))
        })
    }
}

/// A 404 without one of the hub's error codes may be about the route, and not about the repo.
fn or_if_absent<T>(first: Result<T>, second: impl FnOnce() -> Result<T>) -> Result<T> {
    if matches!(first, Err(Error::Status { status: StatusCode::NOT_FOUND, .. })) { second() } else { first }
}

/// The address in `<address>; rel="next"`, among a Link header's entries.
fn next_link(links: &str) -> Option<&str> {
    let mut entries = links.split('<').filter_map(|entry| entry.split_once('>'));
    entries.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next")).map(|(address, _)| address)
}
