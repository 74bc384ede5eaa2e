//! Lists and removes cached models.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use crate::listing::Listing;
use crate::name::{Name, Repo, with_tag};
use crate::pick::{self, Choice, Ggufs};
use crate::repo::as_stored;
use crate::repo_cache::RepoCache;
use crate::store::{Entry, IMPORTS, URLS};
use crate::{Error, Hub, Result, convert, disk, folder, web};

/// A model that needs no download.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedModel {
    /// What to give as MODEL.
    pub name: String,
    /// The size of its files, with those of its projector, which other types may share.
    pub bytes: u64,
    /// Its first GGUF file, or the folder of safetensors that have not been imported at their own precision.
    pub path: PathBuf,
}

impl CachedModel {
    /// Nothing if one of the files is missing.
    fn of(name: String, files: &[PathBuf]) -> Option<Self> {
        let bytes = files.iter().map(|file| disk::size(file)).sum::<Option<u64>>()?;
        Some(Self { name, bytes, path: files.first()?.clone() })
    }
}

impl Hub {
    /// Every whole model in the caches, sorted by name. Those that other programs downloaded count too.
    pub fn list(&self) -> Result<Vec<CachedModel>> {
        let mut found = Vec::new();
        for entry in Entry::all(self, IMPORTS) {
            for import in entry.imports() {
                let projector = entry.projector_of(&import.state).map(|projector| projector.path);
                let files = Vec::from_iter([import.path].into_iter().chain(projector));
                found.extend(CachedModel::of(with_tag(&entry.source, import.tag.as_deref()), &files));
            }
        }
        for entry in Entry::all(self, URLS) {
            let files = entry.source.parse().ok().and_then(|url| web::cached(self, &url));
            found.extend(files.and_then(|files| CachedModel::of(entry.source, &files)));
        }
        found.extend(RepoCache::ids(self).iter().flat_map(|id| self.models_in(id)));

        // A repo's safetensors share their name with the import at their own precision.
        let mut by_name = BTreeMap::<_, CachedModel>::new();
        for model in found {
            by_name.entry(model.name.clone()).and_modify(|same| same.bytes += model.bytes).or_insert(model);
        }
        Ok(by_name.into_values().collect())
    }

    /// The repos and URLs with downloads that are not finished, and the bytes that those take.
    pub fn unfinished(&self) -> Vec<(String, u64)> {
        let repos = RepoCache::ids(self).into_iter().filter_map(|id| {
            let partials = RepoCache::new(self, &id).partials().into_iter().map(|(_, path)| path);
            Some((Repo::parse(&id)?.to_string(), partials.collect()))
        });
        let urls = Entry::all(self, URLS).into_iter().map(|entry| (entry.source.clone(), web::arriving(&entry)));
        let size = |files: Vec<PathBuf>| files.iter().filter_map(|file| disk::size(file)).sum::<u64>();
        repos.chain(urls).map(|(name, files)| (name, size(files))).filter(|&(_, bytes)| bytes > 0).collect()
    }

    fn models_in(&self, id: &str) -> Vec<CachedModel> {
        let cache = RepoCache::new(self, id);
        let (mut models, mut seen) = (Vec::new(), HashSet::new());
        // A file that several revisions share is listed under the first.
        let mut is_new =
            |files: &Vec<PathBuf>| seen.insert(Vec::from_iter(files.iter().map(|f| f.canonicalize().ok())));
        for (revision, commit) in cache.revisions() {
            let Some(repo) = Repo::parse(&format!("{id}@{revision}")) else { continue };
            let (folder, files) = (cache.snapshot(&commit), cache.files(&commit));
            let paths = |names: &[String]| names.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
            let ggufs = Ggufs::among(&cache.listing(&commit).map_or_else(|| files.clone(), |listing| listing.names()));
            for model in ggufs.models() {
                let name = with_tag(&repo, Some(&ggufs.tag_of(model)));
                let projector = paths(&Ggufs::among(&files).projector_of(&model.parts[0]).unwrap_or_default());
                let parts = Some(paths(&model.parts)).filter(&mut is_new);
                models.extend(parts.and_then(|parts| CachedModel::of(name, &[parts, projector].concat())));
            }
            if pick::has_safetensors(&files) && convert::check_supported(&folder).is_ok() {
                let weights = convert::weight_files(&folder).ok().map(|names| paths(&names)).filter(&mut is_new);
                let model = weights.and_then(|weights| CachedModel::of(repo.to_string(), &weights));
                models.extend(model.map(|model| CachedModel { path: folder, ..model }));
            }
        }
        models
    }

    /// Removes one type of a model, or without a type all that is cached for it. Returns the bytes freed.
    pub fn remove(&self, model: impl AsRef<OsStr>) -> Result<u64> {
        let name = model.as_ref().display().to_string();
        let freed = match Name::parse(model.as_ref())? {
            Name::File(_) => return Err(Error::OwnFile(name)),
            Name::Folder { path, tag } => folder::imports(self, &path).remove(tag.as_deref())?,
            Name::Repo { repo, tag } => self.remove_from_repo(&as_stored(self, &repo), tag.as_deref())?,
            Name::Url(url) => web::entry(self, &url).remove(None)?,
        };
        freed.ok_or(Error::NotCached(name))
    }

    /// Without a revision, all revisions are meant.
    fn remove_from_repo(&self, repo: &Repo, tag: Option<&str>) -> Result<Option<u64>> {
        let cache = RepoCache::new(self, &repo.id);
        let _lock = cache.lock_for_removal()?;
        let mut freed = Vec::new();
        if tag.is_some() {
            let wanted = Vec::from_iter(cache.own_listings().iter().flat_map(|listing| blobs_of(listing, tag)));
            freed.extend(cache.remove_partials(|blob| wanted.iter().any(|wanted| wanted == blob))?);
        }
        for entry in Entry::all(self, IMPORTS) {
            let name = repo.to_string();
            if entry.source.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('@')) {
                freed.extend(entry.remove(tag)?);
            }
        }
        let commits = match (&repo.revision, tag) {
            (None, None) => {
                freed.extend(cache.remove()?);
                Vec::new()
            }
            (None, Some(_)) => cache.revisions().into_iter().map(|(_, commit)| commit).collect(),
            (Some(revision), _) => Vec::from_iter(cache.commit(revision)),
        };
        for commit in commits {
            let mut files = cache.files(&commit);
            if tag.is_some() {
                let known = cache.listing(&commit).map_or_else(|| files.clone(), |listing| listing.names());
                files = match Ggufs::among(&known).pick(&repo.to_string(), tag) {
                    Err(error @ Error::Ambiguous { .. }) => return Err(error),
                    picked => with_own_projector(picked.unwrap_or_default(), &files),
                };
            }
            if !files.is_empty() {
                freed.push(cache.remove_files(&commit, &files)?);
            }
        }
        Ok(freed.into_iter().reduce(|sum, bytes| sum + bytes))
    }
}

/// The blobs of the weights that `tag` is got from.
fn blobs_of(listing: &Listing, tag: Option<&str>) -> Vec<String> {
    let names = match pick::choose("", &listing.names(), tag) {
        Ok(Choice::Gguf(parts)) => parts,
        Ok(Choice::Import(_)) => listing.names().into_iter().filter(|name| name.ends_with(".safetensors")).collect(),
        Err(_) => Vec::new(),
    };
    names.iter().filter_map(|name| Some(listing.files.get(name)?.blob().to_owned())).collect()
}

/// Those of a model's `parts` that are among `files`, and its projector unless another model there uses that too.
fn with_own_projector(mut parts: Vec<String>, files: &[String]) -> Vec<String> {
    let ggufs = Ggufs::among(files);
    let is_shared = |projector: &Vec<String>| {
        let mut others = ggufs.models().filter(|other| other.parts != parts);
        others.any(|other| ggufs.projector_of(&other.parts[0]).as_ref() == Some(projector))
    };
    let projector = parts.first().and_then(|first| ggufs.projector_of(first)).filter(|parts| !is_shared(parts));
    parts.extend(projector.into_iter().flatten());
    parts.retain(|part| files.contains(part));
    parts
}
