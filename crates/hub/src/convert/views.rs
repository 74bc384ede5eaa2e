//! Tensors whose rows are made from those of others when they are read, so that no whole tensor is ever in memory.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use chaski_gguf::{BlockType, Result, Source, Tensor, TensorInfo};

/// Appends the bytes of some rows, which it makes from the parts.
type Make = dyn Fn(&[Tensor], Range<usize>, &mut Vec<u8>) -> Result<()> + Send + Sync;

struct View {
    info: TensorInfo,
    parts: Vec<Tensor>,
    make: Box<Make>,
}

impl Source for View {
    fn size(&self) -> u64 {
        self.info.bytes() as u64
    }

    /// A tensor only ever asks for whole rows.
    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        let (row_bytes, mut bytes) = (self.info.row_bytes(), Vec::with_capacity(len));
        let first = offset as usize / row_bytes;
        (self.make)(&self.parts, first..first + len / row_bytes, &mut bytes).map_err(io::Error::other)?;
        Ok(bytes.into())
    }

    /// Its rows may come from anywhere in the parts.
    fn release(&self, _: u64, _: usize) {
        self.parts.iter().for_each(|part| part.release_rows(0..part.rows()));
    }
}

/// A tensor with the name of its first part. The parts must have vouched for the shape.
pub fn view(parts: Vec<Tensor>, shape: Vec<usize>, block_type: BlockType, make: Box<Make>) -> Tensor {
    let info = TensorInfo::new(parts[0].name(), shape, block_type).expect("a view is about as large as its parts");
    Tensor::new(info.clone(), Arc::new(View { info, parts, make }), 0).expect("a view has all of its bytes")
}

/// The rows of some matrices of one shape and type, one after another.
pub fn stacked(matrices: Vec<Tensor>, shape: Vec<usize>) -> Tensor {
    let (block_type, each) = (matrices[0].block_type(), matrices[0].rows());
    let make = move |parts: &[Tensor], rows: Range<usize>, bytes: &mut Vec<u8>| {
        rows.into_iter().try_for_each(|row| append_row(&parts[row / each], row % each, bytes))
    };
    view(matrices, shape, block_type, Box::new(make))
}

/// Some rows in another order. `counts` is the new shape after the length of a row, and `origin` finds a new row.
pub fn rows(tensor: Tensor, counts: &[usize], origin: impl Fn(usize) -> usize + Send + Sync + 'static) -> Tensor {
    let (shape, block_type) = ([&[tensor.width()], counts].concat(), tensor.block_type());
    let make = move |parts: &[Tensor], rows: Range<usize>, bytes: &mut Vec<u8>| {
        rows.into_iter().try_for_each(|row| append_row(&parts[0], origin(row), bytes))
    };
    view(vec![tensor], shape, block_type, Box::new(make))
}

/// Parts rows that come in runs of two lengths by turns. Each run becomes a matrix.
pub fn halves(tensor: &Tensor, [first, second]: [usize; 2]) -> [Tensor; 2] {
    let period = first + second;
    [(0, first), (first, second)].map(|(start, len)| {
        rows(tensor.clone(), &[len, tensor.rows() / period], move |row| row / len * period + start + row % len)
    })
}

/// Some columns of floats in another order.
pub fn columns(tensor: Tensor, width: usize, origin: impl Fn(usize) -> usize) -> Tensor {
    let (shape, block_type) = ([&[width], &tensor.shape()[1..]].concat(), tensor.block_type());
    let size = block_type.block_bytes();
    let places = Vec::from_iter((0..width).flat_map(|column| origin(column) * size..(origin(column) + 1) * size));
    let make = move |parts: &[Tensor], rows: Range<usize>, bytes: &mut Vec<u8>| {
        for row in parts[0].read_rows(rows)?.chunks(parts[0].row_bytes()) {
            bytes.extend(places.iter().map(|&place| row[place]));
        }
        Ok(())
    };
    view(vec![tensor], shape, block_type, Box::new(make))
}

/// Each matrix of floats in a tensor, with its rows as columns.
pub fn transposed(tensor: Tensor) -> Tensor {
    let (mut shape, block_type) = (tensor.shape().to_vec(), tensor.block_type());
    shape.swap(0, 1);
    let (width, height, size) = (shape[0], shape[1], block_type.block_bytes());
    let make = move |parts: &[Tensor], mut rows: Range<usize>, bytes: &mut Vec<u8>| {
        while !rows.is_empty() {
            let (matrix, first) = (rows.start / height, rows.start % height);
            let (count, start) = (rows.len().min(height - first), bytes.len());
            bytes.resize(start + count * width * size, 0);
            let stored = parts[0].read_rows(matrix * width..(matrix + 1) * width)?;
            for (column, values) in stored.chunks(height * size).enumerate() {
                for (row, value) in values[first * size..][..count * size].chunks(size).enumerate() {
                    bytes[start + (row * width + column) * size..][..size].copy_from_slice(value);
                }
            }
            rows.start += count;
        }
        Ok(())
    };
    view(vec![tensor], shape, block_type, Box::new(make))
}

fn append_row(tensor: &Tensor, row: usize, bytes: &mut Vec<u8>) -> Result<()> {
    tensor.read_rows(row..row + 1).map(|row| bytes.extend_from_slice(&row))
}
