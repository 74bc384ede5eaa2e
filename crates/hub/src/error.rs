//! What can go wrong on the way to a model file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ureq::http::StatusCode;

use crate::convert::{self, Quantization};

/// The result of finding, fetching or removing a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded as one line with the model or file, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("{0}: no such file or folder; give a GGUF file, a Hugging Face folder, a URL or owner/repo[:TYPE]")]
    Missing(String),
    #[error("{0}: {1}; give a GGUF file, a Hugging Face folder, a URL or owner/repo[:TYPE]")]
    BadName(String, &'static str),
    #[error("{0}: a GGUF file has its type already; leave out :TYPE, or make another file with `chaski convert`")]
    TypeOnFile(String),
    #[error("{0}: holds neither GGUF files nor safetensors with a config.json; use a GGUF or safetensors copy of it")]
    NoModel(String),
    #[error("{0}: has no projector; give an mmproj GGUF file, or the repo or folder of a model that sees or hears")]
    NoProjector(String),
    #[error("{0}: holds no adapter; give a GGUF adapter, or a PEFT folder or repo with its adapter_config.json")]
    NoAdapter(String),
    #[error("{0}: this is an adapter, not a model; give it with --lora, beside its base model")]
    OnlyAdapter(String),
    #[error("{0}: the safetensors that its projector is made from were deleted; `chaski pull` fetches them again")]
    NoWeights(String),
    #[error("{model}: has no {tag} file; after the colon, give one of {}", .choices.join(", "))]
    NoSuchType { model: String, tag: String, choices: Vec<String> },
    #[error("{model}: several files fit; after a colon, give one of {}", .choices.join(", "))]
    Ambiguous { model: String, choices: Vec<String> },
    #[error("{model}: cannot import as {tag}; give one of {}", Quantization::ALL.map(|q| q.to_string()).join(", "))]
    CannotImportAs { model: String, tag: String },
    #[error("{model}: {file} is missing from the repo; choose another type or another copy of the model")]
    Incomplete { model: String, file: String },

    #[error("{0}: not in the cache, and downloads are off (--offline or HF_HUB_OFFLINE); pull it while online")]
    Offline(String),
    #[error("{0}: no such repo, or it is private; check the spelling, or set HF_TOKEN to a token that can read it")]
    NoRepo(String),
    #[error("{0}: the repo has no such branch, tag or commit; check the spelling, or leave the revision out")]
    NoRevision(String),
    #[error("{0}: the repo is gated; ask for access on its Hugging Face page, then set HF_TOKEN to a token of yours")]
    Gated(String),
    #[error("{0}: the hub rejected the token; set HF_TOKEN to one from https://huggingface.co/settings/tokens")]
    BadToken(String),
    #[error("{what}: {host} answered {status}{}; {}", quoted(.said), advice_for(*.status, *.retry_after))]
    Status { what: String, host: String, status: StatusCode, said: Option<String>, retry_after: Option<Duration> },
    #[error("{what}: cannot reach {host} ({cause}); check the network and any proxy, then try again")]
    Unreachable { what: String, host: String, cause: String },
    #[error("{what}: the transfer broke off ({cause}); run the command again to resume it")]
    Interrupted { what: String, cause: String },
    #[error("{what}: the server {fault}; check the address, HF_ENDPOINT and any proxy or network sign-in page")]
    BadAnswer { what: String, fault: String },
    #[error("{0}: this is a web page, not a model; give the link that downloads the .gguf file itself")]
    WebPage(String),
    #[error("{0}: this is not a GGUF file; give the link of a .gguf file, or owner/repo for safetensors")]
    NotGguf(String),
    #[error("{what}: the download has the wrong {check} and was discarded; try again, and check any proxy or mirror")]
    Corrupt { what: String, check: &'static str },

    #[error("{0}: not in the cache; `chaski list` shows what is")]
    NotCached(String),
    #[error("{0}: chaski removes only what it cached, by the names in `chaski list`; delete your own files yourself")]
    OwnFile(String),
    #[error("{0}")]
    Settings(String),
    #[error("{}: the disk is full; free some space (`chaski list`, `chaski rm`) or set HF_HOME to a larger disk", .0.display())]
    DiskFull(PathBuf),
    #[error("{}: {cause}; check the path and its permissions (HF_HOME moves the cache)", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Import(#[from] convert::Error),
}

fn quoted(said: &Option<String>) -> String {
    said.as_ref().map(|said| format!(" ({said:?})")).unwrap_or_default()
}

fn advice_for(status: StatusCode, retry_after: Option<Duration>) -> String {
    let time = |usual: &str| retry_after.map_or(usual.to_owned(), |time| format!("{} s", time.as_secs()));
    match status.as_u16() {
        401 | 403 => "check the spelling and any proxy; a gated or private repo needs HF_TOKEN".to_owned(),
        429 => format!("wait {} and try again (on the hub, HF_TOKEN raises the limit)", time("a few minutes")),
        500.. => format!("try again in {}", time("a while")),
        _ => "check the spelling of the name or address".to_owned(),
    }
}

impl Error {
    /// How long the server asked to be left alone.
    pub(crate) fn asked_wait(&self) -> Duration {
        if let Self::Status { retry_after: Some(time), .. } = self { *time } else { Duration::ZERO }
    }

    /// Whether the same request may well succeed a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 429 | 500..),
            other => matches!(other, Self::Interrupted { .. }),
        }
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| match cause.kind() {
            kind if is_full(kind) => Error::DiskFull(path.to_owned()),
            _ => Error::Io { path: path.to_owned(), cause },
        })
    }
}

pub(crate) fn is_full(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
