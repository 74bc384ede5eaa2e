//! What a MODEL argument refers to.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::disk::stays_inside;
use crate::{Error, Result};

const HUB_HOSTS: [&str; 3] = ["huggingface.co", "www.huggingface.co", "hf.co"];
const HUB_PREFIX: &str = "hf.co/";

/// A parsed MODEL. A `tag` is what follows the colon: a type, or the path of a file or folder in a repo.
pub enum Name {
    File(PathBuf),
    /// A folder, or a path where nothing is (any more).
    Folder {
        path: PathBuf,
        tag: Option<String>,
    },
    Repo {
        repo: Repo,
        tag: Option<String>,
    },
    Url(Url),
}

/// A model repo on the hub. Both fields are safe to use in a path.
pub struct Repo {
    /// `owner/name`.
    pub id: String,
    /// A branch other than `main`, a tag or a commit.
    pub revision: Option<String>,
}

impl Name {
    /// Whatever exists on disk wins over a repo of the same name.
    pub fn parse(model: &OsStr) -> Result<Self> {
        let path = Path::new(model);
        if path.exists() && !path.is_dir() {
            return Ok(Self::File(path.to_owned()));
        }
        let whole_path = || Self::Folder { path: path.to_owned(), tag: None };
        let Some(text) = model.to_str().map(str::trim).filter(|_| !path.is_dir()) else { return Ok(whole_path()) };
        if text.is_empty() {
            return Err(Error::BadName("\"\"".to_owned(), "the model's name is empty"));
        }
        if text.contains("://") {
            return Self::parse_url(text, text);
        }
        if text.split_once('/').is_some_and(|(host, _)| HUB_HOSTS.contains(&host.to_lowercase().as_str())) {
            return Self::parse_url(&format!("https://{text}"), text);
        }
        let (base, tag) = split_tag(text);
        let local = Path::new(base);
        if local.is_file() {
            return if tag.is_some() { Err(Error::TypeOnFile(text.to_owned())) } else { Ok(Self::File(base.into())) };
        }
        let names_a_file = [".gguf", ".safetensors", ".bin"].iter().any(|end| base.to_lowercase().ends_with(end));
        Ok(match Repo::parse(base).filter(|_| !names_a_file && !local.is_dir()) {
            Some(repo) => Self::Repo { repo, tag },
            None => Self::Folder { path: base.into(), tag },
        })
    }

    fn parse_url(address: &str, given: &str) -> Result<Self> {
        let bad = |why| Error::BadName(given.to_owned(), why);
        let mut url = Url::parse(address).map_err(|_| bad("this is not a valid URL"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad("only http and https URLs can be downloaded"));
        }
        url.set_fragment(None);
        let on_hub = url.host_str().is_some_and(|host| HUB_HOSTS.contains(&host));
        if !on_hub || ["/datasets/", "/spaces/"].iter().any(|section| url.path().starts_with(section)) {
            return Ok(Self::Url(url));
        }
        let (page, tag) = split_tag(url.path());
        // A pull request is the one revision whose slashes the hub's links leave as they are.
        let page = page.replacen("/refs/pr/", "/refs%2Fpr%2F", 1);
        let parts: Vec<_> = page.split('/').filter(|part| !part.is_empty()).map(decode).collect();
        let parts: Vec<_> = parts.iter().map(String::as_str).collect();
        let (repo, inside) = match parts[..] {
            [owner, name, "tree", revision, ref folder @ ..] => {
                (format!("{owner}/{name}@{revision}"), folder.join("/"))
            }
            [owner, name, "blob" | "resolve" | "raw", revision, ref file @ ..] => {
                (format!("{owner}/{name}@{revision}"), gguf_path(file))
            }
            [owner, name, ref file @ ..] => (format!("{owner}/{name}"), gguf_path(file)),
            _ => Default::default(),
        };
        let repo = Repo::parse(&repo).ok_or_else(|| bad("this is not the address of a model repo"))?;
        let shown_file = url.query_pairs().find(|(key, _)| key == "show_file_info").map(|(_, file)| file.into_owned());
        let tag = tag.as_deref().map(decode).or(shown_file).or(Some(inside)).filter(|tag| !tag.is_empty());
        Ok(Self::Repo { repo, tag })
    }
}

fn split_tag(text: &str) -> (&str, Option<String>) {
    // A colon before a separator belongs to a Windows drive.
    let (base, tag) = text.rsplit_once(':').filter(|(_, tag)| !tag.starts_with(['/', '\\'])).unwrap_or((text, ""));
    (base, Some(tag.to_owned()).filter(|tag| !tag.is_empty()))
}

/// A link to any other file, such as `model.safetensors`, means the repo as a whole.
fn gguf_path(parts: &[&str]) -> String {
    Some(parts.join("/")).filter(|path| path.to_lowercase().ends_with(".gguf")).unwrap_or_default()
}

/// Undoes a URL's percent escapes.
pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Repo {
    /// Reads `owner/name[@revision]`, by the hub's rules for names.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, revision) = text.split_once('@').unwrap_or((text, "main"));
        // That is how the address to clone ends, and no name may.
        let id = id.strip_suffix(".git").unwrap_or(id);
        let (owner, name) = id.split_once('/')?;
        let is_valid = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && !part.contains("--")
        };
        (is_valid(owner) && is_valid(name) && stays_inside(revision))
            .then(|| Self { id: id.to_owned(), revision: (revision != "main").then(|| revision.to_owned()) })
    }

    /// Reads what a repo displays as.
    pub fn of_name(name: &str) -> Option<Self> {
        Self::parse(name.strip_prefix(HUB_PREFIX).unwrap_or(name))
    }

    /// The revision as the hub and the cache name it.
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }
}

impl fmt::Display for Repo {
    /// Writes what [`Name::parse`] reads back as this repo.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = if self.id.to_lowercase().ends_with(".gguf") { HUB_PREFIX } else { "" };
        write!(f, "{prefix}{}", self.id)?;
        self.revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
    }
}

/// `base:tag`, or `base` alone.
pub fn with_tag(base: impl fmt::Display, tag: Option<&str>) -> String {
    tag.map_or_else(|| base.to_string(), |tag| format!("{base}:{tag}"))
}
