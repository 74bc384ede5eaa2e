//! GGUF files at plain URLs.

use std::fs;
use std::path::{Path, PathBuf};

use chaski_gguf::{Gguf, split_names};
use url::Url;

use crate::download::Download;
use crate::error::At;
use crate::hub::Goal;
use crate::name::decode;
use crate::store::{Entry, URLS};
use crate::{Error, Hub, Result, disk};

/// The whole model. Parts gather in [`ARRIVING`], which takes this name in one step, so versions never mix.
const MODEL: &str = "model";
const ARRIVING: &str = "arriving";

/// One file of a model.
struct Part {
    url: Url,
    /// The URL without the credentials and signatures that it may carry.
    what: String,
    name: String,
}

impl Part {
    fn new(url: Url) -> Self {
        let name = Some(decode(last_segment(&url))).filter(|name| disk::stays_inside(name) && !name.contains('/'));
        let name = name.filter(|name| name.len() < 200).unwrap_or_else(|| "model.gguf".to_owned());
        Self { what: format!("{}{}", url.origin().ascii_serialization(), url.path()), name, url }
    }

    fn download<'a>(&'a self, hub: &'a Hub, target: &'a Path) -> Download<'a> {
        Download { hub, what: &self.what, name: &self.name, url: &self.url, target, listed: None }
    }

    fn is_current(&self, hub: &Hub, folder: &Path) -> Result<bool> {
        self.download(hub, &folder.join(&self.name)).is_current()
    }
}

fn last_segment(url: &Url) -> &str {
    url.path().rsplit('/').next().unwrap_or_default()
}

fn parts(url: &Url) -> Vec<Part> {
    let with_path = |path: &String| {
        let mut sibling = url.clone();
        sibling.set_path(path);
        Part::new(sibling)
    };
    split_names(url.path()).unwrap_or_else(|| vec![url.path().to_owned()]).iter().map(with_path).collect()
}

/// The same entry for the URL of any part.
pub fn entry(hub: &Hub, url: &Url) -> Entry {
    Entry::new(hub, URLS, parts(url)[0].url.to_string())
}

/// The model's files, if they are all in the cache.
pub fn cached(hub: &Hub, url: &Url) -> Option<Vec<PathBuf>> {
    let folder = entry(hub, url).folder.join(MODEL);
    parts(url).iter().map(|part| Some(folder.join(&part.name)).filter(|path| path.is_file())).collect()
}

/// What has come so far of a download that is not finished.
pub fn arriving(entry: &Entry) -> Vec<PathBuf> {
    disk::children(&entry.folder.join(ARRIVING))
}

pub fn find(hub: &Hub, url: &Url, goal: Goal) -> Result<PathBuf> {
    let (entry, parts) = (entry(hub, url), parts(url));
    let (model, arriving) = (entry.folder.join(MODEL), entry.folder.join(ARRIVING));
    let first = model.join(&parts[0].name);
    let cache_will_do = || goal != Goal::Newest && cached(hub, url).is_some();
    if cache_will_do() {
        return Ok(first);
    }
    hub.client.require_online(&parts[0].what)?;
    let _lock = entry.open_for_writing()?;
    // Another process may have done the work while this one waited.
    if cache_will_do() || all_current(hub, &parts, &model)? {
        return Ok(first);
    }
    for part in &parts {
        if !part.is_current(hub, &arriving)? {
            let target = arriving.join(&part.name);
            disk::remove(&target)?;
            part.download(hub, &target).run()?;
        }
    }
    // A server that sends no length can stop early without a sign.
    if Gguf::open(&arriving.join(&parts[0].name)).is_err_and(|error| is_cut_short(&error)) {
        disk::remove(&arriving)?;
        return Err(Error::Corrupt { what: parts[0].what.clone(), check: "size" });
    }
    disk::remove(&model)?;
    fs::rename(&arriving, &model).at(&model)?;
    Ok(first)
}

fn all_current(hub: &Hub, parts: &[Part], folder: &Path) -> Result<bool> {
    parts.iter().try_fold(true, |so_far, part| Ok(so_far && part.is_current(hub, folder)?))
}

fn is_cut_short(error: &chaski_gguf::Error) -> bool {
    match error {
        chaski_gguf::Error::InPart { cause, .. } => is_cut_short(cause),
        other => matches!(other, chaski_gguf::Error::PastEnd { .. }),
    }
}
