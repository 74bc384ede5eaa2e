//! The tensors of a folder's safetensors files, in the shapes that an import asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use chaski_gguf::{BlockType, Tensor};
use safetensors::Dtype;

use super::output::{Edit, Planned};
use super::packed::{self, MXFP4_LEN, SCALE_ENDINGS};
use super::shards::{ADVICE, INDEX, Stored, read_file, weight_files};
use super::{Error, Result, views};

/// The tensors, by their names within the text model, such as `layers.0.mlp.up_proj.weight`.
pub struct Weights {
    /// The file to blame for a missing tensor.
    listing: PathBuf,
    tensors: BTreeMap<String, Stored>,
    used: BTreeSet<String>,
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

    /// With the length of a row first. It is empty for a missing tensor.
    pub fn shape(&self, name: &str) -> Vec<usize> {
        self.tensors.get(name).map_or_else(Vec::new, |stored| stored.shape.iter().rev().copied().collect())
    }

    /// A tensor of any shape.
    pub fn as_stored(&mut self, name: &str) -> Result<Tensor> {
        self.get(name, &self.shape(name))
    }

    pub fn get(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        if self.is_fp8(name) && (2..=3).contains(&shape.len()) {
            return self.scaled(name, shape, shape, |same| same);
        }
        self.reshaped(name, shape, shape.to_vec())
    }

    /// Matrices that are stored with their rows as columns.
    pub fn transposed(&mut self, name: &str, [width, rows, count]: [usize; 3]) -> Result<Tensor> {
        if self.is_fp8(name) {
            return self.scaled(name, &[rows, width, count], &[width, rows, count], views::transposed);
        }
        self.get(name, &[rows, width, count]).map(views::transposed)
    }

    /// Matrices of the shape `each`, as one tensor.
    pub fn stacked(&mut self, names: &[String], each: [usize; 2], shape: [usize; 3]) -> Result<Tensor> {
        let matrices: Vec<_> = names.iter().map(|name| self.get(name, &each)).collect::<Result<_>>()?;
        if let Some(odd) = matrices.iter().find(|matrix| matrix.block_type() != matrices[0].block_type()) {
            let cause = format!("tensor {:?} has another type than {:?}; {ADVICE}", odd.name(), matrices[0].name());
            return Err(Error::new(&self.listing, cause));
        }
        Ok(views::stacked(matrices, shape.to_vec()))
    }

    /// Matrices that are stored as MXFP4's `_blocks` and `_scales`.
    pub fn mxfp4(&mut self, name: &str, shape @ [width, rows, count]: [usize; 3]) -> Result<Tensor> {
        if !width.is_multiple_of(MXFP4_LEN) {
            return Err(self.missing(name));
        }
        let blocks = width / MXFP4_LEN;
        let (codes, exponents) = ([MXFP4_LEN / 2, blocks, rows, count], [blocks, rows, count]);
        let codes = self.bytes(&format!("{name}_blocks"), Dtype::U8, &codes, vec![width / 2, rows, count])?;
        let exponents = self.bytes(&format!("{name}_scales"), Dtype::U8, &exponents, exponents.to_vec())?;
        Ok(packed::mxfp4(codes, exponents, shape.to_vec()))
    }

    /// A tensor that is stored with the shape `stored`, as one of `shape`, which has as many values.
    pub fn reshaped(&mut self, name: &str, stored: &[usize], shape: Vec<usize>) -> Result<Tensor> {
        let found = self.take(name)?;
        let block_type = match found.dtype {
            Dtype::F32 => BlockType::F32,
            Dtype::F16 => BlockType::F16,
            Dtype::BF16 => BlockType::BF16,
            _ => return Err(found.wrong_type("F32, F16 or BF16")),
        };
        found.tensor(stored, shape, block_type)
    }

    /// Whether any tensor that was asked for is FP8, which comes as F32.
    pub fn has_given_fp8(&self) -> bool {
        self.tensors.values().any(|stored| stored.dtype == Dtype::F8_E4M3 && self.used.contains(&stored.name))
    }

    /// The stored names of the tensors that were not asked for.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.tensors.values().map(|stored| stored.name.as_str()).filter(|&name| !self.used.contains(name))
    }

    fn is_fp8(&self, name: &str) -> bool {
        self.tensors.get(name).is_some_and(|stored| stored.dtype == Dtype::F8_E4M3)
    }

    /// `arrange` turns `stored` into `shape`. It is given the codes and their scales alike.
    fn scaled(
        &mut self,
        name: &str,
        stored: &[usize],
        shape: &[usize],
        arrange: fn(Tensor) -> Tensor,
    ) -> Result<Tensor> {
        let names = SCALE_ENDINGS.map(|ending| format!("{name}{ending}"));
        let scales = names.iter().find(|name| self.contains(name)).unwrap_or(&names[0]);
        let (found, listing) = (self.shape(scales), self.listing.clone());
        let unfit = || Error::new(&listing, format!("the scales of tensor {name:?} do not fit it; {ADVICE}"));
        // As in broadcasting by the outer dimensions, a scale may be for all of the inner ones.
        let inner = stored.len().saturating_sub(found.len());
        let as_stack = |shape: &[usize]| [shape, &[1][..3 - stored.len()]].concat();
        let scales = self.reshaped(scales, &found, as_stack(&[&vec![1; inner], &found[..]].concat()))?;
        let codes = self.bytes(name, Dtype::F8_E4M3, stored, as_stack(stored))?;
        if scales.shape().len() != codes.shape().len() {
            return Err(unfit());
        }
        packed::scaled(arrange(codes), arrange(scales), shape.to_vec()).ok_or_else(unfit)
    }

    /// The one type whose values are single bytes stands for any such.
    fn bytes(&mut self, name: &str, dtype: Dtype, stored: &[usize], shape: Vec<usize>) -> Result<Tensor> {
        let found = self.take(name)?;
        if found.dtype != dtype {
            return Err(found.wrong_type(dtype));
        }
        found.tensor(stored, shape, BlockType::F8_E4M3)
    }

    fn take(&mut self, name: &str) -> Result<Stored> {
        let stored = self.tensors.get(name).ok_or_else(|| self.missing(name))?.clone();
        self.used.insert(stored.name.clone());
        Ok(stored)
    }

    fn missing(&self, name: &str) -> Error {
        Error::new(&self.listing, format!("tensor {name:?} is missing; {ADVICE}"))
    }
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
