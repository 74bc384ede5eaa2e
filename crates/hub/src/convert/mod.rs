//! Makes a GGUF file of a Hugging Face folder or of another GGUF file.

mod architecture;
mod audio;
mod bert;
mod config;
mod decoder;
mod encoder;
mod error;
mod experts;
mod families;
mod file;
mod head;
mod import;
mod json;
mod layers;
mod mix;
mod output;
mod packed;
mod peft;
mod pooling;
mod projector;
mod quantization;
mod rope;
mod shards;
mod t5;
mod tokenizer;
mod views;
mod weights;
mod whisper;

use std::fs;
use std::path::{Path, PathBuf};

use chaski_gguf::{Gguf, split_names};

pub use error::{Error, Result};
use output::{Edit, Model, Planned};
pub use peft::Base;
pub(crate) use peft::{
    CONFIG as PEFT_CONFIG, WEIGHTS as PEFT_WEIGHTS, check_fit as check_adapter_fit, check_supported as check_adapter,
};
pub use quantization::{Quantization, UnknownQuantization};
pub use shards::weight_files;
pub(crate) use shards::weight_files_among;

/// Goes up whenever the same source would convert to a different file, so that cached imports can be told apart.
pub const IMPORT_VERSION: u32 = 1;

/// Writes `source`, a Hugging Face folder or a GGUF file, as the GGUF file `target`.
///
/// Without a `quantization`, the source's own precision is kept. `progress` is told the bytes of tensor data written
/// so far, and their total. `target` appears only once it is whole, and may not be one of the source's files.
pub fn convert(
    source: &Path,
    target: &Path,
    quantization: Option<Quantization>,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<()> {
    check_target(source, target)?;
    let mut model = if source.is_dir() { import::folder(source)? } else { open_gguf(source)? };
    if let Some(quantization) = quantization {
        mix::apply(quantization, &mut model);
    }
    model.write(source, target, progress)
}

/// Writes the encoders of `folder`, for which [`has_projector`] holds, as the projector file `target`.
///
/// Its matrices keep their precision. The rest is as for [`convert`].
pub fn convert_projector(folder: &Path, target: &Path, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<()> {
    check_target(folder, target)?;
    projector::folder(folder)?.write(folder, target, progress)
}

/// Writes the PEFT adapter in `folder` as the GGUF file `target`. The rest is as for [`convert_projector`].
pub fn convert_adapter(folder: &Path, base: &Base, target: &Path, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<()> {
    check_target(folder, target)?;
    peft::folder(folder, base)?.write(folder, target, progress)
}

/// Whether this is the folder of a model that sees or hears, with the files that say how its input is prepared.
pub fn has_projector(folder: &Path) -> bool {
    is_multimodal(folder) && projector::PROCESSOR_FILES.iter().any(|name| folder.join(name).is_file())
}

pub(crate) fn is_multimodal(folder: &Path) -> bool {
    config::read(folder).and_then(|file| projector::Family::of(&file)).is_ok_and(|family| family.is_some())
}

/// Whether this file of a repository is read only for a multimodal model.
pub(crate) fn is_processor_file(name: &str) -> bool {
    projector::PROCESSOR_FILES.contains(&name)
}

/// Whether the folder, which has its [`is_model_file`]s, needs this one too. Tuned Whisper models often have only the
/// older tokenizer files.
pub(crate) fn is_stand_in(folder: &Path, name: &str) -> bool {
    let is_whisper = || config::read(folder).and_then(|file| config::class(&file)).is_ok_and(|c| whisper::is_class(&c));
    tokenizer::GPT2_FILES.contains(&name) && !folder.join(tokenizer::FILE).exists() && is_whisper()
}

/// As [`check_supported`], for the projector.
pub(crate) fn check_projector(folder: &Path) -> Result<()> {
    projector::Description::read(folder).map(drop)
}

/// Whether the importer may read this file of a repository. The weights are named by [`weight_files`] instead.
pub fn is_model_file(name: &str) -> bool {
    [config::FILE, shards::INDEX].contains(&name) || tokenizer::reads(name) || pooling::reads(name)
}

/// Checks what can be checked without the weights, so that they are not downloaded in vain.
pub fn check_supported(folder: &Path) -> Result<()> {
    import::Description::read(folder).map(drop)
}

fn open_gguf(path: &Path) -> Result<Model> {
    let gguf = Gguf::open(path).map_err(|cause| Error::new(path, cause))?;
    let tensors = gguf.tensors().map(|tensor| Planned::new(tensor.name(), tensor.clone(), Edit::None)).collect();
    let mut metadata = gguf.metadata;
    // The alignment describes the old file's layout, not the model.
    metadata.remove("general.alignment");
    Ok(Model { metadata, tensors })
}

/// Refuses a target whose replacement would lose something.
fn check_target(source: &Path, target: &Path) -> Result<()> {
    let Ok(existing) = fs::canonicalize(target) else { return Ok(()) };
    if !existing.is_file() {
        return Err(Error::new(target, "is not a regular file; give the name of the GGUF file to write"));
    }
    if source_files(source).iter().any(|file| fs::canonicalize(file).is_ok_and(|file| file == existing)) {
        return Err(Error::new(target, "is part of the model to be converted; write to another file"));
    }
    Ok(())
}

fn source_files(source: &Path) -> Vec<PathBuf> {
    if let Ok(entries) = fs::read_dir(source) {
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let names = names.filter(|name| is_model_file(name) || is_processor_file(name) || is_stand_in(source, name));
        let names = names.chain(weight_files(source).unwrap_or_default());
        let names = names.chain([PEFT_CONFIG, PEFT_WEIGHTS].map(str::to_owned));
        return names.map(|name| source.join(name)).collect();
    }
    let parts = source.file_name().and_then(|name| split_names(name.to_str()?)).unwrap_or_default();
    parts.iter().map(|name| source.with_file_name(name)).chain([source.to_owned()]).collect()
}
