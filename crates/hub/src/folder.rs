//! Models in the user's own folders, which are only ever read.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::convert::{Base, PEFT_CONFIG, PEFT_WEIGHTS};
use crate::error::At;
use crate::hub::Goal;
use crate::name::with_tag;
use crate::pick::{self, Choice, Ggufs};
use crate::store::{ADAPTER, Entry, IMPORTS};
use crate::{Error, Hub, Result, convert, disk};

pub fn find(hub: &Hub, folder: &Path, tag: Option<&str>, goal: Goal) -> Result<PathBuf> {
    let name = folder.display().to_string();
    let imports = imports(hub, folder);
    let files = disk::files_under(folder, 1);
    // Safetensors come first here: a GGUF file beside them is likely to be an old conversion.
    let choice = if pick::has_safetensors(&files) {
        Choice::Import(pick::import_type(&name, tag)?)
    } else if let Some(import) = imports.import(tag).filter(|_| goal != Goal::Source) {
        return Ok(import.path);
    } else if folder.try_exists().at(folder)? {
        fs::read_dir(folder).at(folder)?;
        pick::choose(&name, &files, tag)?
    } else {
        return Err(Error::Missing(with_tag(name, tag)));
    };
    match choice {
        Choice::Gguf(parts) => Ok(folder.join(&parts[0])),
        Choice::Import(_) if goal == Goal::Source => Ok(folder.to_owned()),
        Choice::Import(quantization) => {
            let state = fingerprint(folder, &files, is_imported)?;
            imports.import_once(hub, quantization, &state, || Ok(folder.to_owned()))
        }
    }
}

/// The projector of `model`, which [`find`] gave for this folder.
pub fn projector_of(hub: &Hub, folder: &Path, model: &Path) -> Result<Option<PathBuf>> {
    let (imports, files) = (imports(hub, folder), disk::files_under(folder, 1));
    if pick::has_safetensors(&files) {
        return import_projector(hub, folder, &files);
    }
    if let Some(import) = imports.imports().find(|import| import.path == model) {
        return Ok(imports.projector_of(&import.state).map(|projector| projector.path));
    }
    let name = files.iter().find(|name| folder.join(name) == model);
    Ok(name.and_then(|name| Ggufs::among(&files).projector_of(name)).map(|parts| folder.join(&parts[0])))
}

/// The projector that `tag` names, or the default one.
pub fn projector(hub: &Hub, folder: &Path, tag: Option<&str>) -> Result<Option<PathBuf>> {
    let files = disk::files_under(folder, 1);
    if pick::has_safetensors(&files) {
        return import_projector(hub, folder, &files);
    }
    let published = Ggufs::among(&files).projector(tag).map(|parts| folder.join(&parts[0]));
    match published.or_else(|| imports(hub, folder).projectors().next().map(|import| import.path)) {
        None if !folder.exists() => Err(Error::Missing(with_tag(folder.display(), tag))),
        found => Ok(found),
    }
}

/// An adapter for the GGUF file `model`. Its import is used only while the folder has the files that it was made of.
pub fn adapter(hub: &Hub, folder: &Path, tag: Option<&str>, model: &Path) -> Result<PathBuf> {
    let (name, files) = (folder.display().to_string(), disk::files_under(folder, 1));
    if files.iter().any(|file| file == PEFT_CONFIG) && tag.is_none_or(|tag| tag == ADAPTER) {
        let state = adapter_digest(folder, &files)?;
        return imports(hub, folder).import_adapter_once(hub, &state, folder, &Base::of(model)?);
    }
    if !folder.try_exists().at(folder)? {
        return Err(Error::Missing(with_tag(name, tag)));
    }
    fs::read_dir(folder).at(folder)?;
    Ok(folder.join(&Ggufs::among(&files).pick_adapter(&name, tag)?[0]))
}

fn import_projector(hub: &Hub, folder: &Path, files: &[String]) -> Result<Option<PathBuf>> {
    if !convert::has_projector(folder) {
        return Ok(None);
    }
    let state = [fingerprint(folder, files, is_imported)?, fingerprint(folder, files, convert::is_processor_file)?];
    imports(hub, folder).import_projector_once(hub, &state.join("-"), folder).map(Some)
}

/// The same entry however the folder is spelt, and also once it is deleted.
pub fn imports(hub: &Hub, folder: &Path) -> Entry {
    let absolute = path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    let real = absolute.ancestors().find_map(|existing| {
        let mut real = existing.canonicalize().ok()?;
        real.extend(absolute.strip_prefix(existing).ok()?);
        Some(real)
    });
    Entry::new(hub, IMPORTS, real.unwrap_or(absolute).display().to_string())
}

fn is_imported(name: &str) -> bool {
    !name.contains('/') && name.ends_with(".safetensors") || convert::is_model_file(name)
}

/// Changes when one of the files that count is added, removed or written.
fn fingerprint(folder: &Path, files: &[String], counts: fn(&str) -> bool) -> Result<String> {
    let mut description = String::new();
    for name in files.iter().filter(|name| counts(name)) {
        let path = folder.join(name);
        let metadata = path.metadata().at(&path)?;
        let modified = metadata.modified().at(&path)?.duration_since(UNIX_EPOCH).unwrap_or_default();
        description += &format!("{name} {} {}\n", metadata.len(), modified.as_nanos());
    }
    Ok(disk::short_hash(&description))
}

/// Changes with the content of PEFT's files. Unlike a model's they are small, and all of one training have one size.
fn adapter_digest(folder: &Path, files: &[String]) -> Result<String> {
    let mut description = String::new();
    for name in files.iter().filter(|name| [PEFT_CONFIG, PEFT_WEIGHTS].contains(&name.as_str())) {
        let (path, mut hasher) = (folder.join(name), blake3::Hasher::new());
        hasher.update_reader(File::open(&path).at(&path)?).at(&path)?;
        description += &format!("{name} {}\n", hasher.finalize());
    }
    Ok(disk::short_hash(&description))
}
