//! The tensors of a folder's safetensors files.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use chaski_gguf::{BlockType, MappedFile, Source, Tensor, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use super::json::Object;
use super::output::{Edit, Planned};
use super::{Error, Result};

pub const INDEX: &str = "model.safetensors.index.json";
const UNSHARDED: &str = "model.safetensors";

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

/// The tensors, by their names within the text model, such as `layers.0.mlp.up_proj.weight`.
pub struct Weights {
    /// The file to blame for a missing tensor.
    listing: PathBuf,
    tensors: BTreeMap<String, Stored>,
    used: BTreeSet<String>,
}

#[derive(Clone)]
struct Stored {
    path: PathBuf,
    file: Arc<MappedFile>,
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    offset: u64,
}

impl Weights {
    pub fn open(folder: &Path) -> Result<Self> {
        let paths: Vec<_> = weight_files(folder)?.iter().map(|name| folder.join(name)).collect();
        let listing = if let [only] = &paths[..] { only.clone() } else { folder.join(INDEX) };
        Self::of_files(&paths, listing)
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        Self::of_files(&[path.to_owned()], path.to_owned())
    }

    fn of_files(paths: &[PathBuf], listing: PathBuf) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for path in paths {
            tensors.extend(read_file(path)?.into_iter().map(|stored| (usual_name(&stored.name), stored)));
        }
        Ok(Self { listing, tensors, used: BTreeSet::new() })
    }

    pub fn names(&self) -> Vec<String> {
        self.tensors.keys().cloned().collect()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// A tensor under its GGUF name, at its own precision unless it is a vector. `shape` has the length of a row first.
    pub fn plan(&mut self, from: &str, to: &str, shape: Vec<usize>, edit: Edit) -> Result<Planned> {
        let mut planned = Planned::new(to, self.get(from, &shape)?, edit);
        if planned.info.shape().len() == 1 {
            planned.store_as(BlockType::F32);
        }
        Ok(planned)
    }

    /// The values of two rows of a matrix, with zeros for a row that is `None`.
    pub fn rows(&mut self, name: &str, shape: Vec<usize>, rows: [Option<u32>; 2]) -> Result<Vec<f32>> {
        let matrix = self.get(name, &shape)?;
        let mut values = Vec::new();
        for row in rows.map(|row| row.map(|row| row as usize)) {
            let row = row.map_or_else(|| Ok(vec![0.0; matrix.width()]), |row| matrix.dequantize_rows(row..row + 1));
            values.extend(row.map_err(|cause| Error::new(&self.listing, cause))?);
        }
        Ok(values)
    }

    /// All values of a small tensor, of any number of dimensions.
    pub fn values(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let len = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size));
        self.reshaped(name, shape, vec![len])?.dequantize().map_err(|cause| Error::new(&self.listing, cause))
    }

    /// A tensor of any shape.
    pub fn as_stored(&mut self, name: &str) -> Result<Tensor> {
        let stored = self.tensors.get(name).map_or(&[][..], |stored| &stored.shape);
        self.get(name, &Vec::from_iter(stored.iter().rev().copied()))
    }

    pub fn get(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.reshaped(name, shape, shape.to_vec())
    }

    /// A tensor that is stored with the shape `stored`, as one of `shape`, which has as many values.
    pub fn reshaped(&mut self, name: &str, stored: &[usize], shape: Vec<usize>) -> Result<Tensor> {
        const ADVICE: &str = "check that config.json and the weights belong to the same model";
        let missing = || Error::new(&self.listing, format!("tensor {name:?} is missing; {ADVICE}"));
        let Stored { path, file, name, dtype, shape: found, offset } =
            self.tensors.get(name).ok_or_else(missing)?.clone();
        self.used.insert(name.clone());
        let block_type = match dtype {
            Dtype::F32 => BlockType::F32,
            Dtype::F16 => BlockType::F16,
            Dtype::BF16 => BlockType::BF16,
            _ => return Err(Error::new(&path, format!("tensor {name:?} is {dtype}; use F32, F16 or BF16 weights"))),
        };
        let expected: Vec<_> = stored.iter().copied().rev().collect();
        if found != expected {
            let cause = format!("tensor {name:?} has the shape {found:?} instead of {expected:?}; {ADVICE}");
            return Err(Error::new(&path, cause));
        }
        let tensor = TensorInfo::new(name, shape, block_type).and_then(|info| Tensor::new(info, file, offset));
        tensor.map_err(|cause| Error::new(&path, cause))
    }

    /// The stored names of the tensors that were not asked for.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.tensors.values().map(|stored| stored.name.as_str()).filter(|&name| !self.used.contains(name))
    }
}

fn read_file(path: &Path) -> Result<Vec<Stored>> {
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

fn usual_name(mut name: &str) -> String {
    // Classes, PEFT and versions of transformers wrap the text model in these modules in different orders.
    const WRAPPERS: [&str; 7] = ["base_model", "model", "language_model", "text_model", "thinker", "bert", "roberta"];
    while let Some((_, inner)) = name.split_once('.').filter(|(outer, _)| WRAPPERS.contains(outer)) {
        name = inner;
    }
    // transformers 5 has one wrapper less here.
    if let Some(inner) = name.strip_prefix("vision_tower.vision_model.") {
        return format!("vision_tower.{inner}");
    }
    // Checkpoints that came from TensorFlow keep its names for the parts of a norm.
    match name.rsplit_once('.') {
        Some((norm, "gamma")) => format!("{norm}.weight"),
        Some((norm, "beta")) => format!("{norm}.bias"),
        _ => name.to_owned(),
    }
}
