//! Brings one file to disk: resumed, checked, and under its own name only when whole.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use ureq::http::StatusCode;
use url::Url;

use crate::http::{Response, header};
use crate::listing::FileInfo;
use crate::partial::{CHUNK_BYTES, Partial};
use crate::refusal::{bad_answer, interrupted};
use crate::{Error, Hub, Result, Stage, disk};

/// The hub's storage may refuse to send a larger file whole, or all the rest of it.
const MAX_WHOLE_BYTES: u64 = 50_000_000_000;
/// How much of such a file is asked for at once.
const PIECE_BYTES: u64 = 1 << 30;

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
        let mut partial = Partial::open(self.target)?;
        // Without a hash, nothing would show what a power cut did to it. The hub lacks one only for small files.
        if self.listed.is_some_and(|listed| listed.lfs_sha256.is_none()) {
            partial.clear()?;
        }
        let mut inherited = partial.bytes() > 0;
        loop {
            let outcome = self.transfer(&mut partial).and_then(|()| self.verify(&partial));
            match outcome {
                Ok(()) => return partial.finish(self.target),
                // The damage may lie in what an earlier run left.
                Err(Error::Corrupt { .. }) if std::mem::take(&mut inherited) => partial.clear()?,
                Err(error) => {
                    if partial.bytes() == 0 || matches!(error, Error::Corrupt { .. }) {
                        partial.discard()?;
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
        let (mut failures, mut furthest, mut has_advanced) = (0, partial.bytes(), false);
        while let Err(error) = self.attempt(partial) {
            if partial.bytes() > furthest {
                (failures, furthest, has_advanced) = (0, partial.bytes(), true);
            }
            if !(error.is_transient() || has_advanced && matches!(error, Error::Unreachable { .. })) {
                return Err(error);
            }
            self.hub.client.pause(error, &mut failures)?;
        }
        Ok(())
    }

    fn attempt(&self, partial: &mut Partial) -> Result<()> {
        let Some(listed) = self.listed else { return self.receive(self.request_rest(partial)?, partial) };
        while partial.bytes() < listed.size {
            self.receive(self.request_rest(partial)?, partial)?;
        }
        Ok(())
    }

    /// Appends the body, which is the rest of the file or, of a listed one, at least a byte.
    fn receive(&self, response: Response, partial: &mut Partial) -> Result<()> {
        let range = ContentRange::of(&response);
        let announced = range.map_or_else(|| response.body().content_length(), |range| range.total);
        let piece_end = range.map(|range| range.end).filter(|&end| self.listed.is_some() && end > partial.bytes());
        let total = self.listed.map(|listed| listed.size).or(announced);
        if self.listed.is_some() && announced.is_some() && announced != total {
            return Err(bad_answer(self.what, "sent something other than the file that it lists"));
        }
        let version = version(&response).unwrap_or_default().to_owned();
        let mut body = response.into_body().into_reader();
        if self.listed.is_none() && partial.bytes() == 0 {
            let mut magic = Vec::new();
            body.by_ref().take(4).read_to_end(&mut magic).map_err(|cause| interrupted(self.what, cause))?;
            self.expect_gguf(&magic)?;
            disk::write(&self.version_file(), &version)?;
            partial.append(&magic)?;
        }
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            self.hub.report(Stage::Download, self.name, partial.bytes(), total.unwrap_or(0));
            match (body.read(&mut chunk).map_err(|cause| interrupted(self.what, cause))?, total) {
                (0, Some(total)) if partial.bytes() < piece_end.unwrap_or(total) => {
                    let cause = format!("after {} of {total} bytes", partial.bytes());
                    return Err(Error::Interrupted { what: self.what.to_owned(), cause });
                }
                (0, _) => return Ok(()),
                (len, Some(total)) if partial.bytes() + len as u64 > total => return Err(self.corrupt("size")),
                (len, _) => partial.append(&chunk[..len])?,
            }
        }
    }

    /// A response whose body continues `partial`, which is emptied if the server cannot continue it.
    fn request_rest(&self, partial: &mut Partial) -> Result<Response> {
        let client = &self.hub.client;
        let held = self.held_version();
        let vast = self.listed.filter(|listed| listed.size > MAX_WHOLE_BYTES);
        if vast.is_some() || partial.bytes() > 0 && (self.listed.is_some() || held.is_some()) {
            let last = vast.map(|listed| (listed.size.min(partial.bytes() + PIECE_BYTES) - 1).to_string());
            let mut headers = vec![("Range", format!("bytes={}-{}", partial.bytes(), last.unwrap_or_default()))];
            headers.extend(held.clone().map(|version| ("If-Range", version)));
            match client.get(self.what, self.url, &headers) {
                Ok(whole) if whole.status() == StatusCode::OK => return partial.clear().map(|()| whole),
                Ok(rest) => {
                    // Some servers honour Range but not If-Range.
                    let same_file = held.is_none() || version(&rest) == held.as_deref();
                    if same_file && ContentRange::of(&rest).is_some_and(|range| range.start == partial.bytes()) {
                        return Ok(rest);
                    }
                }
                Err(Error::Status { status: StatusCode::RANGE_NOT_SATISFIABLE, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let whole = client.get(self.what, self.url, &[])?;
        if whole.status() == StatusCode::PARTIAL_CONTENT {
            return Err(bad_answer(self.what, "sent a part of the file when asked for all of it"));
        }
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
        if partial.bytes() != listed.size {
            return Err(self.corrupt("size"));
        }
        if listed.lfs_sha256.as_ref().is_some_and(|expected| *expected != partial.sha256()) {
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

/// What a partial response holds.
#[derive(Clone, Copy)]
struct ContentRange {
    start: u64,
    /// Just past its last byte.
    end: u64,
    /// The size of the whole file, if the server knows it.
    total: Option<u64>,
}

impl ContentRange {
    fn of(response: &Response) -> Option<Self> {
        let range = header(response, "content-range").filter(|_| response.status() == StatusCode::PARTIAL_CONTENT)?;
        let (range, total) = range.strip_prefix("bytes ")?.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        Some(Self {
            start: first.parse().ok()?,
            end: last.parse::<u64>().ok()?.checked_add(1)?,
            total: total.parse().ok(),
        })
    }
}
