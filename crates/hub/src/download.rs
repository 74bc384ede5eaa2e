//! Brings one file to disk: resumed, checked, and under its own name only when whole.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use ureq::http::StatusCode;
use url::Url;

use crate::error::At;
use crate::http::{Response, bad_answer, header, interrupted};
use crate::listing::FileInfo;
use crate::{Error, Hub, Result, Stage, disk};

const CHUNK_BYTES: usize = 256 << 10;

/// One file to fetch. The caller holds a lock on the target.
pub struct Download<'a> {
    pub hub: &'a Hub,
    /// Names the file in errors.
    pub what: &'a str,
    /// Names the file in progress reports.
    pub name: &'a str,
    pub url: &'a Url,
    pub target: &'a Path,
    /// What the hub lists for the file. Without it, the file is a GGUF whose content may change at any time, and
    /// the server's name for the version that we hold is kept beside it.
    pub listed: Option<&'a FileInfo>,
}

impl Download<'_> {
    pub fn run(&self) -> Result<()> {
        let mut partial = Partial::open(self.target.with_added_extension("incomplete"))?;
        let mut inherited = partial.len > 0;
        loop {
            let outcome = self.transfer(&mut partial).and_then(|()| self.verify(&partial));
            match outcome {
                Ok(()) => return partial.finish(self.target),
                // The damage may lie in what an earlier run left.
                Err(Error::Corrupt { .. }) if std::mem::take(&mut inherited) => partial.clear()?,
                Err(error) => {
                    if partial.len == 0 || matches!(error, Error::Corrupt { .. }) {
                        disk::remove(&partial.path)?;
                    }
                    return Err(error);
                }
            }
        }
    }

    /// Whether the target is there, and is what the server has now.
    pub fn is_current(&self) -> Result<bool> {
        let Some(held) = self.held_version().filter(|_| self.target.is_file()) else { return Ok(false) };
        let client = &self.hub.client;
        // Signed links often refuse HEAD. The body is never read.
        Ok(version(&client.retry(|| client.get(self.what, self.url, &[]))?) == Some(&held))
    }

    /// Only failures in a row count against the limit, so a long download survives any number of cuts.
    fn transfer(&self, partial: &mut Partial) -> Result<()> {
        let (mut failures, mut furthest, mut has_advanced) = (0, partial.len, false);
        while let Err(error) = self.attempt(partial) {
            if partial.len > furthest {
                (failures, furthest, has_advanced) = (0, partial.len, true);
            }
            if !(error.is_transient() || has_advanced && matches!(error, Error::Unreachable { .. })) {
                return Err(error);
            }
            self.hub.client.pause(error, &mut failures)?;
        }
        Ok(())
    }

    fn attempt(&self, partial: &mut Partial) -> Result<()> {
        if self.listed.is_some_and(|listed| partial.len >= listed.size) {
            return Ok(());
        }
        let response = self.request_rest(partial)?;
        let announced = match content_range(&response) {
            Some((_, total)) => total,
            None => response.body().content_length(),
        };
        let total = self.listed.map(|listed| listed.size).or(announced);
        if self.listed.is_some() && announced.is_some() && announced != total {
            return Err(bad_answer(self.what, "sent something other than the file that it lists"));
        }
        let version = version(&response).unwrap_or_default().to_owned();
        let mut body = response.into_body().into_reader();
        if self.listed.is_none() && partial.len == 0 {
            let mut magic = Vec::new();
            body.by_ref().take(4).read_to_end(&mut magic).map_err(|cause| interrupted(self.what, cause))?;
            self.expect_gguf(&magic)?;
            disk::write(&self.version_file(), &version)?;
            partial.append(&magic)?;
        }
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            self.hub.report(Stage::Download, self.name, partial.len, total.unwrap_or(0));
            match (body.read(&mut chunk).map_err(|cause| interrupted(self.what, cause))?, total) {
                (0, Some(total)) if partial.len < total => {
                    let cause = format!("after {} of {total} bytes", partial.len);
                    return Err(Error::Interrupted { what: self.what.to_owned(), cause });
                }
                (0, _) => return Ok(()),
                (len, Some(total)) if partial.len + len as u64 > total => return Err(self.corrupt("size")),
                (len, _) => partial.append(&chunk[..len])?,
            }
        }
    }

    /// A response whose body continues `partial`, which is emptied if the server cannot continue it.
    fn request_rest(&self, partial: &mut Partial) -> Result<Response> {
        let client = &self.hub.client;
        let held = self.held_version();
        if partial.len > 0 && (self.listed.is_some() || held.is_some()) {
            let mut headers = vec![("Range", format!("bytes={}-", partial.len))];
            headers.extend(held.clone().map(|version| ("If-Range", version)));
            match client.get(self.what, self.url, &headers) {
                Ok(whole) if whole.status() == StatusCode::OK => return partial.clear().map(|()| whole),
                Ok(rest) => {
                    // Some servers honour Range but not If-Range.
                    let same_file = held.is_none() || version(&rest) == held.as_deref();
                    if same_file && content_range(&rest).is_some_and(|(start, _)| start == partial.len) {
                        return Ok(rest);
                    }
                }
                Err(Error::Status { status: StatusCode::RANGE_NOT_SATISFIABLE, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let whole = client.get(self.what, self.url, &[])?;
        partial.clear().map(|()| whole)
    }

    fn expect_gguf(&self, start: &[u8]) -> Result<()> {
        match start {
            b"GGUF" => Ok(()),
            _ if start.contains(&b'<') || start.trim_ascii().is_empty() && !start.is_empty() => {
                Err(Error::WebPage(self.what.to_owned()))
            }
            _ => Err(Error::NotGguf(self.what.to_owned())),
        }
    }

    fn verify(&self, partial: &Partial) -> Result<()> {
        let Some(listed) = self.listed else { return Ok(()) };
        if partial.len != listed.size {
            return Err(self.corrupt("size"));
        }
        let digest = disk::hex(partial.digest.clone().finish().as_ref());
        if listed.lfs_sha256.as_ref().is_some_and(|expected| *expected != digest) {
            return Err(self.corrupt("SHA-256"));
        }
        Ok(())
    }

    fn corrupt(&self, check: &'static str) -> Error {
        Error::Corrupt { what: self.what.to_owned(), check }
    }

    fn version_file(&self) -> PathBuf {
        self.target.with_added_extension("version")
    }

    fn held_version(&self) -> Option<String> {
        fs::read_to_string(self.version_file()).ok().filter(|version| !version.is_empty())
    }
}

/// What tells one content of a URL from the next. A weak ETag does not promise equal bytes.
fn version(response: &Response) -> Option<&str> {
    header(response, "etag").filter(|etag| !etag.starts_with("W/")).or_else(|| header(response, "last-modified"))
}

/// Where a partial response starts, and the size of the whole file if the server knows it.
fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let (range, total) = header(response, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, total.parse().ok()))
}

/// The start of a file, with the hash of the bytes so far.
struct Partial {
    path: PathBuf,
    file: File,
    len: u64,
    digest: Context,
}

impl Partial {
    fn open(path: PathBuf) -> Result<Self> {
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

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at(&self.path)?;
        self.digest.update(bytes);
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        if self.len > 0 {
            self.file.set_len(0).and_then(|()| self.file.rewind()).at(&self.path)?;
            (self.len, self.digest) = (0, Context::new(&SHA256));
        }
        Ok(())
    }

    fn finish(self, target: &Path) -> Result<()> {
        // Without this, a power cut could leave the final name on a file with holes.
        self.file.sync_all().at(&self.path)?;
        drop(self.file);
        fs::rename(&self.path, target).at(target)
    }
}
