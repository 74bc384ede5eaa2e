//! The flags that say where the server listens, and to whom.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use chaski_server::{Access, Options, Reach};

use crate::input;

#[derive(clap::Args)]
#[group(id = "network")]
#[command(next_help_heading = "Network")]
pub struct Flags {
    /// The address to listen on; 0.0.0.0 for all
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port; 0 for any free one
    #[arg(long, default_value_t = 9931)]
    port: u16,

    /// Require one of these keys, separated by commas
    #[arg(long, value_name = "KEY", value_delimiter = ',', allow_hyphen_values = true)]
    api_key: Vec<String>,

    /// The same, from a file with a key on each line
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,

    /// Let web pages from these origins use the server; localhost for all on this machine, * for all
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    cors_origins: Vec<String>,

    /// Names that a proxy on this machine passes on in the Host header; * for all
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allowed_hosts: Vec<String>,

    /// Fetch the images and audio that requests link to; any also allows local and private addresses
    #[arg(long, value_name = "public|any", num_args = 0..=1, default_missing_value = "public", value_parser = reach)]
    media_urls: Option<Reach>,

    /// --media-urls any
    #[arg(long, hide_short_help = true)]
    media_allow_private_urls: bool,

    /// How many requests may wait for their turn before the next gets 429
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_queue: usize,

    /// Serve everything under this path
    #[arg(long, value_name = "PATH", default_value = "", hide_default_value = true, value_parser = prefix)]
    api_prefix: String,

    /// Serve no chat page
    #[arg(long, alias = "no-webui")]
    no_ui: bool,
}

impl Flags {
    pub fn address(&self) -> (&str, u16) {
        (self.host.trim_matches(['[', ']']), self.port)
    }

    pub fn options(&self) -> Result<Options> {
        let trimmed = |items: &[String]| Vec::from_iter(items.iter().map(|item| item.trim().to_owned()));
        let mut keys = trimmed(&self.api_key);
        if let Some(path) = &self.api_key_file {
            let text = input::read_file(path, input::PROMPT_LIMIT)?;
            keys.extend(text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(str::to_owned));
        }
        keys.retain(|key| !key.is_empty());
        let wants_keys = !self.api_key.is_empty() || self.api_key_file.is_some();
        ensure!(!wants_keys || !keys.is_empty(), "the API key is empty; give one, or leave the flag out to need none");
        let (origins, mut hosts) = (trimmed(&self.cors_origins), trimmed(&self.allowed_hosts));
        // A page that may ask from elsewhere gains nothing by also being the server's name, as it is behind a proxy.
        let sites = origins.iter().filter_map(|origin| Some(origin.split_once("://")?.1.trim_end_matches('/')));
        hosts.extend(sites.filter(|site| *site != "*").map(str::to_owned));
        Ok(Options {
            access: Access { keys, origins, hosts },
            queue_len: self.max_queue,
            prefix: self.api_prefix.clone(),
            has_page: !self.no_ui,
            media_urls: self.media_urls.or(self.media_allow_private_urls.then_some(Reach::Any)),
        })
    }
}

fn reach(name: &str) -> Result<Reach, &'static str> {
    match name {
        "public" => Ok(Reach::Public),
        "any" => Ok(Reach::Any),
        _ => Err("write public or any"),
    }
}

fn prefix(path: &str) -> Result<String, &'static str> {
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
    let parts = path.split('/').filter(|part| !part.is_empty());
    is_plain.then(|| parts.map(|part| format!("/{part}")).collect()).ok_or("use letters, digits and / - _ . ~")
}
