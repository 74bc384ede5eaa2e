//! Where the hub and the caches are, from the variables that `huggingface_hub` reads.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use ureq::Proxy;

use crate::{Error, Result};

/// Everything that a [`Hub`](crate::Hub) takes from its surroundings.
#[derive(Clone)]
pub struct Settings {
    /// The Hugging Face cache, shared with other programs.
    pub hub_cache: PathBuf,
    /// chaski's own folder: imports, downloads from other sites, and repo listings.
    pub own_cache: PathBuf,
    /// Whether snapshots may be made of links to blobs, where the system allows that.
    pub may_link: bool,
    /// The hub's address.
    pub endpoint: String,
    /// Sent to the endpoint, and to no other host.
    pub token: Option<String>,
    /// Never use the network.
    pub offline: bool,
    /// The way to every host but this machine.
    pub proxy: Option<Proxy>,
    /// How long a server may stay silent.
    pub stall_timeout: Duration,
    /// The pause before the first retry. It doubles with each further one.
    pub retry_pause: Duration,
}

impl Settings {
    /// The defaults, with both caches under `hf_home`, no token and no proxy.
    pub fn new(hf_home: impl Into<PathBuf>) -> Self {
        let hf_home = hf_home.into();
        Self {
            hub_cache: hf_home.join("hub"),
            own_cache: hf_home.join("assets").join("chaski"),
            may_link: true,
            endpoint: "https://huggingface.co".to_owned(),
            token: None,
            offline: false,
            proxy: None,
            stall_timeout: Duration::from_secs(30),
            retry_pause: Duration::from_secs(1),
        }
    }

    /// Reads environment variables, but for the proxy's, through `lookup`. An empty one counts as unset.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let text = |name| lookup(name).and_then(|value| trimmed(&value.to_string_lossy()));
        let path = |name| lookup(name).filter(|value| !value.is_empty()).map(|value| expand_home(value.into()));
        let hf_home = path("HF_HOME")
            .or_else(|| Some(path("XDG_CACHE_HOME")?.join("huggingface")))
            .or_else(|| Some(env::home_dir()?.join(".cache").join("huggingface")))
            .ok_or_else(|| Error::Settings("there is no home folder for the model cache; set HF_HOME".to_owned()))?;
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| hf_home.join("token"));
        let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&value.to_uppercase().as_str());
        let flag = |name| text(name).is_some_and(is_true);
        let token = || text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(|| read_token(&token_file));
        let assets = path("HF_ASSETS_CACHE").or_else(|| path("HUGGINGFACE_ASSETS_CACHE"));
        let hub_cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
        let seconds = |value: String| Duration::try_from_secs_f64(value.parse().ok()?).ok().filter(|d| !d.is_zero());
        let defaults = Self::new(hf_home);
        Ok(Self {
            hub_cache: hub_cache.unwrap_or(defaults.hub_cache),
            own_cache: assets.map_or(defaults.own_cache, |assets| assets.join("chaski")),
            may_link: !flag("HF_HUB_DISABLE_SYMLINKS"),
            endpoint: text("HF_ENDPOINT").unwrap_or(defaults.endpoint),
            token: if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") { None } else { token() },
            offline: text("HF_HUB_OFFLINE").or_else(|| text("TRANSFORMERS_OFFLINE")).is_some_and(is_true),
            proxy: Proxy::try_from_env(),
            stall_timeout: text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(seconds).unwrap_or(defaults.stall_timeout),
            ..defaults
        })
    }
}

/// A file that cannot be used is no reason to refuse public models.
fn read_token(path: &Path) -> Option<String> {
    match fs::read_to_string(path) {
        Ok(text) => trimmed(&text),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
        Err(cause) => {
            tracing::warn!("the token in {} is not used: {cause}", path.display());
            None
        }
    }
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}

/// No shell expands `~` in a Dockerfile or a service unit.
fn expand_home(path: PathBuf) -> PathBuf {
    path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(path)
}
