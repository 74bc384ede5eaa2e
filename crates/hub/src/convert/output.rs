//! Streams a model into a GGUF file, a few rows at a time, on all cores.

use std::borrow::Cow;
use std::io::{self, BufWriter};
use std::ops::Range;
use std::path::Path;
use std::ptr;

use chaski_gguf::{BlockType, Metadata, Tensor, TensorInfo, Writer};
use rayon::prelude::*;

use super::{Error, Result};
use crate::pending::Pending;

/// About how many values one thread converts at a time: few enough to stay in its cache.
const CHUNK_VALUES: usize = 1 << 16;
/// How many chunks for each thread are held before they are written.
const CHUNKS_PER_THREAD: usize = 32;

/// A GGUF file that has not been written yet.
pub struct Model {
    pub metadata: Metadata,
    pub tensors: Vec<Planned>,
}

/// A tensor to be written, and where its values come from.
pub struct Planned {
    pub info: TensorInfo,
    source: Tensor,
    edit: Edit,
}

/// What happens to values on their way.
#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    None,
    AddOne,
    /// From `x` to `-exp(x)`.
    NegatedExp,
    /// Reorders each head's outputs from two halves into neighbouring pairs.
    Interleave {
        head_len: usize,
    },
}

impl Model {
    /// `source` is the name to blame for bad values.
    pub fn write(&self, source: &Path, target: &Path, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<()> {
        let unwritable = |cause| Error::unwritable(target, cause);
        let pending = Pending::beside(target).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::new(target, "its folder does not exist; create it, or choose another"),
            _ => unwritable(error.into()),
        })?;
        let infos: Vec<_> = self.tensors.iter().map(|tensor| tensor.info.clone()).collect();
        let mut writer = Writer::new(BufWriter::new(pending.file()), &self.metadata, &infos).map_err(unwritable)?;

        let (mut done, total) = (0, infos.iter().map(|info| info.bytes() as u64).sum());
        let mut chunks = self.tensors.iter().flat_map(|tensor| tensor.chunks().map(move |rows| (tensor, rows)));
        loop {
            progress(done, total);
            let batch: Vec<_> = chunks.by_ref().take(CHUNKS_PER_THREAD * rayon::current_num_threads()).collect();
            if batch.is_empty() {
                break;
            }
            let converted: Vec<_> = batch.par_iter().map(|(tensor, rows)| tensor.convert(rows.clone())).collect();
            for bytes in converted {
                let bytes = bytes.map_err(|cause| Error::new(source, cause))?;
                writer.write(&bytes).map_err(unwritable)?;
                done += bytes.len() as u64;
            }
            for (tensor, rows) in batch.chunk_by(|a, b| ptr::eq(a.0, b.0)).filter_map(<[_]>::last) {
                // From the tensor's start, because reading a page also maps its neighbours.
                tensor.source.release_rows(0..rows.end);
            }
        }
        writer.finish().map_err(unwritable)?;
        pending.finish(target).map_err(|error| unwritable(error.into()))
    }
}

impl Planned {
    /// A tensor with the shape and type of its source.
    pub fn new(name: &str, source: Tensor, edit: Edit) -> Self {
        let info = TensorInfo::new(name, source.shape().to_vec(), source.block_type());
        Self { info: info.expect("the source has this shape and type"), source, edit }
    }

    /// An F32 tensor that no file holds.
    pub fn computed(name: &str, shape: &[usize], values: &[f32]) -> Self {
        Self::new(name, Tensor::of_values(name, shape, values), Edit::None)
    }

    /// Whether F16 can hold every value exactly.
    pub fn holds_only_halves(&self) -> bool {
        let is_half = |&value: &f32| value.is_finite() && half::f16::from_f32(value).to_f32() == value;
        let is_exact = |rows| self.source.dequantize_rows(rows).is_ok_and(|values| values.iter().all(is_half));
        let is_exact = self.chunks().par_bridge().all(is_exact);
        self.source.release_rows(0..self.source.rows());
        is_exact
    }

    /// Rows must be whole blocks of the type.
    pub fn store_as(&mut self, block_type: BlockType) {
        let info = TensorInfo::new(self.info.name(), self.info.shape().to_vec(), block_type);
        self.info = info.expect("the type was chosen to fit the rows");
    }

    fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = if self.info.width() == 0 { 0 } else { self.info.rows() };
        let together = if let Edit::Interleave { head_len } = self.edit { head_len } else { 1 };
        let step = CHUNK_VALUES.div_ceil(self.info.width().max(1)).next_multiple_of(together);
        (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
    }

    /// The bytes to write for some rows, or why there are none.
    fn convert(&self, rows: Range<usize>) -> Result<Cow<'_, [u8]>, String> {
        let block_type = self.info.block_type();
        if self.edit == Edit::None && block_type == self.source.block_type() {
            return self.source.read_rows(rows).map_err(|cause| cause.to_string());
        }
        let mut values = self.source.dequantize_rows(rows).map_err(|cause| cause.to_string())?;
        match self.edit {
            Edit::None => {}
            Edit::AddOne => values.iter_mut().for_each(|value| *value += 1.0),
            Edit::NegatedExp => values.iter_mut().for_each(|value| *value = -value.exp()),
            Edit::Interleave { head_len } => {
                let output_len = if self.info.shape().len() == 1 { 1 } else { self.info.width() };
                values = interleave(&values, head_len, output_len);
            }
        }
        if let Some(value) = out_of_range(&values, block_type) {
            let name = self.source.name();
            return Err(format!("tensor {name:?} holds {value}, which {block_type} cannot; convert to BF16 or F32"));
        }
        let mut bytes = vec![0; block_type.bytes_for(values.len())];
        block_type.quantize(&values, &mut bytes);
        Ok(bytes.into())
    }
}

/// An output is a row of a matrix, or one value of a bias.
fn interleave(values: &[f32], head_len: usize, output_len: usize) -> Vec<f32> {
    let mut pairs = Vec::with_capacity(values.len());
    for head in values.chunks(head_len * output_len) {
        let (first, second) = head.split_at(head.len() / 2);
        for (first, second) in first.chunks(output_len).zip(second.chunks(output_len)) {
            pairs.extend_from_slice(first);
            pairs.extend_from_slice(second);
        }
    }
    pairs
}

/// A value that would not survive in this type.
fn out_of_range(values: &[f32], block_type: BlockType) -> Option<f32> {
    let fits = |value: &f32| value.abs() <= half::f16::MAX.to_f32_const();
    // Looking at all values without stopping early is what lets the compiler use vector instructions.
    let fine = matches!(block_type, BlockType::F32 | BlockType::BF16) || values.iter().fold(true, |ok, x| ok & fits(x));
    if fine { None } else { values.iter().copied().find(|value| !fits(value)) }
}
