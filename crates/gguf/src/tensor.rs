//! Tensors: their description, and access to their data.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{BlockType, Error, Result, Source};

/// A tensor's name, shape and type. The shape is known to fit the type, and its size not to overflow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    name: String,
    shape: Vec<usize>,
    block_type: BlockType,
}

impl TensorInfo {
    /// The most dimensions that GGUF allows.
    pub const MAX_DIMENSIONS: usize = 4;

    /// `shape` is in GGUF's order, with the length of a row first.
    pub fn new(name: impl Into<String>, shape: Vec<usize>, block_type: BlockType) -> Result<Self> {
        let info = Self { name: name.into(), shape, block_type };
        let damaged =
            |why: &str| Error::Damaged(format!("tensor {:?} has the shape {:?}, {why}", info.name, info.shape));
        if info.shape.len() > Self::MAX_DIMENSIONS {
            return Err(damaged("with too many dimensions"));
        }
        let floats =
            info.shape.iter().try_fold(size_of::<f32>() as u64, |bytes, &len| bytes.checked_mul(len.max(1) as u64));
        if usize::try_from(floats.ok_or_else(|| damaged("which is impossibly large"))?).is_err() {
            return Err(Error::TooLarge(info.name));
        }
        if !info.width().is_multiple_of(block_type.block_len()) {
            return Err(damaged(&format!("whose rows are not whole {block_type} blocks")));
        }
        Ok(info)
    }

    /// The name, such as `blk.0.attn_q.weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dimensions, with the length of a row first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How the values are stored.
    pub fn block_type(&self) -> BlockType {
        self.block_type
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// The number of values.
    pub fn elements(&self) -> usize {
        self.width() * self.rows()
    }

    /// The size of a row.
    pub fn row_bytes(&self) -> usize {
        self.block_type.bytes_for(self.width())
    }

    /// The size of the data.
    pub fn bytes(&self) -> usize {
        self.row_bytes() * self.rows()
    }
}

/// A tensor whose data has not been read yet. It keeps its file open.
#[derive(Clone)]
pub struct Tensor {
    info: TensorInfo,
    source: Arc<dyn Source>,
    offset: u64,
    /// For a slice, the name of the whole and the row of that at which it starts.
    part_of: Option<(String, usize)>,
}

impl Tensor {
    /// A tensor whose data is at `offset` in `source`.
    pub fn new(info: TensorInfo, source: Arc<dyn Source>, offset: u64) -> Result<Self> {
        let size = source.size();
        match offset.checked_add(info.bytes() as u64) {
            Some(end) if end <= size => Ok(Self { info, source, offset, part_of: None }),
            _ => Err(Error::PastEnd { what: format!("tensor {:?}", info.name), size }),
        }
    }

    /// An F32 tensor in memory. The values must fill the shape.
    pub fn of_values(name: &str, shape: &[usize], values: &[f32]) -> Self {
        let info = TensorInfo { name: name.to_owned(), shape: shape.to_vec(), block_type: BlockType::F32 };
        assert_eq!(info.elements(), values.len());
        let source = Arc::new(Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes())));
        Self { info, source, offset: 0, part_of: None }
    }

    /// Some rows, as a matrix with a name of its own.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let (name, shape) = (format!("{}[{rows:?}]", self.name), vec![self.width(), rows.len()]);
        let (info, (whole, held)) = (TensorInfo { name, shape, ..self.info }, self.origin());
        let part_of = Some((whole.to_owned(), held.start + rows.start));
        Self { info, source: self.source.clone(), offset: self.span(rows).0, part_of }
    }

    /// The name of the tensor that it was sliced from, or else its own, and the rows of that which it has.
    pub fn origin(&self) -> (&str, Range<usize>) {
        let (name, first) = self.part_of.as_ref().map_or((&self.name, 0), |(name, first)| (name, *first));
        (name, first..first + self.rows())
    }

    /// The same data under another name. Back ends tell tensors apart by their names.
    pub fn renamed(mut self, name: String) -> Self {
        self.info.name = name;
        self
    }

    /// The stored bytes of some rows.
    pub fn read_rows(&self, rows: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let (offset, len) = self.span(rows);
        Ok(self.source.read(offset, len)?)
    }

    /// Says that these rows need not stay in memory.
    pub fn release_rows(&self, rows: Range<usize>) {
        let (offset, len) = self.span(rows);
        self.source.release(offset, len);
    }

    /// The values of some rows.
    pub fn dequantize_rows(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * self.width()];
        self.block_type.dequantize(&self.read_rows(rows)?, &mut values);
        Ok(values)
    }

    /// All values.
    pub fn dequantize(&self) -> Result<Vec<f32>> {
        self.dequantize_rows(0..self.rows())
    }

    fn span(&self, rows: Range<usize>) -> (u64, usize) {
        assert!(rows.end <= self.rows(), "rows {rows:?} are outside {:?}", self.info);
        (self.offset + (rows.start * self.row_bytes()) as u64, rows.len() * self.row_bytes())
    }
}

impl std::ops::Deref for Tensor {
    type Target = TensorInfo;

    fn deref(&self) -> &TensorInfo {
        &self.info
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}
