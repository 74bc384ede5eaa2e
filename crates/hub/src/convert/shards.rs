//! Finds a folder's safetensors files, and reads their headers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use chaski_gguf::{BlockType, MappedFile, Source, Tensor, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use super::json::Object;
use super::{Error, Result};

pub const INDEX: &str = "model.safetensors.index.json";
const UNSHARDED: &str = "model.safetensors";
pub const ADVICE: &str = "check that config.json and the weights belong to the same model";

/// The names of the folder's safetensors files: `model.safetensors`, or else those that its index lists.
pub fn weight_files(folder: &Path) -> Result<Vec<String>> {
    weight_files_among(folder, |name| folder.join(name).exists())
}

/// The same before the weights have arrived: `exists` says which files the model has.
pub fn weight_files_among(folder: &Path, exists: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    // As in transformers, the single file wins: saving over a sharded model can leave the old index behind.
    if exists(UNSHARDED) || !exists(INDEX) {
        return Ok(vec![UNSHARDED.to_owned()]);
    }
    let index = Object::read(folder, INDEX)?;
    let names: BTreeSet<_> = index.get::<BTreeMap<String, String>>("weight_map")?.into_values().collect();
    let inside = |name: &str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    match names.iter().find(|name| !inside(name) || !name.ends_with(".safetensors")) {
        Some(name) => Err(index.damaged(format!("{name:?} is not a safetensors file inside the folder"))),
        None => Ok(names.into_iter().collect()),
    }
}

/// A tensor in a file.
#[derive(Clone)]
pub struct Stored {
    path: PathBuf,
    file: Arc<MappedFile>,
    pub name: String,
    pub dtype: Dtype,
    /// As in PyTorch, with the length of a row last.
    pub shape: Vec<usize>,
    offset: u64,
}

impl Stored {
    /// With `shape`, if it is stored with the shape `stored`. Both have the length of a row first.
    pub fn tensor(self, stored: &[usize], shape: Vec<usize>, block_type: BlockType) -> Result<Tensor> {
        let (Self { path, file, name, shape: found, offset, .. }, expected) = (self, stored.iter().rev());
        if !found.iter().eq(expected.clone()) {
            let expected = Vec::from_iter(expected);
            let cause = format!("tensor {name:?} has the shape {found:?} instead of {expected:?}; {ADVICE}");
            return Err(Error::new(&path, cause));
        }
        let tensor = TensorInfo::new(name, shape, block_type).and_then(|info| Tensor::new(info, file, offset));
        tensor.map_err(|cause| Error::new(&path, cause))
    }

    pub fn wrong_type(&self, wanted: impl Display) -> Error {
        Error::new(&self.path, format!("tensor {:?} is {}; use {wanted} weights", self.name, self.dtype))
    }
}

pub fn read_file(path: &Path) -> Result<Vec<Stored>> {
    let file = Arc::new(MappedFile::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(path, "is missing; get all of the model's weights, as safetensors"),
        _ => Error::new(path, error),
    })?);
    let bytes = file.read(0, file.size() as usize).map_err(|error| Error::new(path, error))?;
    Error::check_not_pointer(path, &bytes)?;
    let (header_len, header) = SafeTensors::read_metadata(&bytes)
        .map_err(|cause| Error::new(path, format!("is truncated or not safetensors ({cause}); download it again")))?;
    let data_start = size_of::<u64>() + header_len;
    let stored = header.tensors().into_iter().map(|(name, info)| Stored {
        path: path.to_owned(),
        file: file.clone(),
        name,
        dtype: info.dtype,
        shape: info.shape.clone(),
        offset: (data_start + info.data_offsets.0) as u64,
    });
    Ok(stored.collect())
}
