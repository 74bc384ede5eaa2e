//! Checked access to a file's weights.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;

use chaski_gguf::{Gguf, Tensor};
use chaski_graph::Linear;

use crate::{Error, Result};

/// A file's tensors, and a record of which ones were asked for.
pub struct Weights<'a> {
    gguf: &'a Gguf,
    used: RefCell<HashSet<&'a str>>,
    /// Those that have no part in the result.
    ignored: RefCell<HashSet<&'a str>>,
}

impl<'a> Weights<'a> {
    pub fn new(gguf: &'a Gguf) -> Self {
        Self { gguf, used: RefCell::default(), ignored: RefCell::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.gguf.tensor(name).is_some()
    }

    /// The number of rows of a tensor.
    pub fn rows(&self, name: &str) -> Result<usize> {
        Ok(self.find(name)?.rows())
    }

    /// The length of a tensor's rows.
    pub fn width(&self, name: &str) -> Result<usize> {
        Ok(self.find(name)?.width())
    }

    /// All values of a tensor that has this shape, but for any dimensions of one.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.find(name)?;
        if !tensor.shape().iter().filter(|&&len| len != 1).eq(shape.iter().filter(|&&len| len != 1)) {
            return Err(Error::Shape { name: name.to_owned(), expected: shape.into(), found: tensor.shape().into() });
        }
        self.waive(name);
        Ok(tensor.dequantize()?)
    }

    pub fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        Ok(Linear {
            weight: self.matrix(&format!("{name}.weight"), outputs, inputs)?,
            bias: self.optional_vector(&format!("{name}.bias"), outputs)?,
        })
    }

    /// An encoder's projections to queries, keys and values of these widths. Some files hold them as one matrix.
    pub fn qkv(&self, name: &str, inputs: usize, [q, k, v]: [usize; 3]) -> Result<[Linear; 3]> {
        let part = |part, outputs| self.linear(&format!("{name}_{part}"), inputs, outputs);
        if !self.has(&format!("{name}_qkv.weight")) {
            return Ok([part("q", q)?, part("k", k)?, part("v", v)?]);
        }
        let whole = part("qkv", q.saturating_add(k).saturating_add(v))?;
        Ok([0..q, q..q + k, q + k..q + k + v].map(|rows| outputs_of(&whole, rows)))
    }

    pub fn matrix(&self, name: &str, rows: usize, width: usize) -> Result<Tensor> {
        let tensor = self.find(name)?;
        if (tensor.rows(), tensor.width()) != (rows, width) {
            let expected = if rows == 1 { vec![width] } else { vec![width, rows] };
            return Err(Error::Shape { name: name.to_owned(), expected, found: tensor.shape().to_vec() });
        }
        self.waive(name);
        Ok(tensor.clone())
    }

    /// `count` matrices, one after the other.
    pub fn matrices(&self, name: &str, count: usize, rows: usize, width: usize) -> Result<Tensor> {
        let found = self.find(name)?.shape().to_vec();
        let misshapen = |_| Error::Shape { name: name.to_owned(), expected: vec![width, rows, count], found };
        self.matrix(name, count.saturating_mul(rows), width).map_err(misshapen)
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        Ok(self.matrix(name, 1, len)?.dequantize()?)
    }

    pub fn optional_vector(&self, name: &str, len: usize) -> Result<Option<Vec<f32>>> {
        self.has(name).then(|| self.vector(name, len)).transpose()
    }

    /// Counts a tensor as read, if the file has it.
    pub fn waive(&self, name: &str) {
        self.used.borrow_mut().extend(self.gguf.tensor(name).map(|tensor| tensor.name()));
    }

    /// Lets the file have a tensor that has no part in the result.
    pub fn ignore(&self, name: &str) {
        self.ignored.borrow_mut().extend(self.gguf.tensor(name).map(|tensor| tensor.name()));
    }

    /// The same for all tensors of these layers.
    pub fn ignore_layers(&self, layers: Range<usize>) {
        let layer = |name: &str| name.strip_prefix("blk.")?.split_once('.')?.0.parse().ok();
        let names = self.gguf.tensors().map(|tensor| tensor.name());
        self.ignored.borrow_mut().extend(names.filter(|name| layer(name).is_some_and(|index| layers.contains(&index))));
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.ignored.borrow().contains(name)
    }

    /// A tensor that nothing reads means a variant of the architecture, which would run but give wrong answers.
    pub fn check_all_used(&self) -> Result<()> {
        match self
            .gguf
            .tensors()
            .find(|tensor| !self.used.borrow().contains(tensor.name()) && !self.ignores(tensor.name()))
        {
            Some(unused) => Err(Error::Unsupported(format!("a variant with the tensor {:?}", unused.name()))),
            None => Ok(()),
        }
    }

    fn find(&self, name: &str) -> Result<&'a Tensor> {
        self.gguf.tensor(name).ok_or_else(|| Error::MissingTensor(name.to_owned()))
    }
}

/// A projection to only some of the outputs of another.
pub fn outputs_of(Linear { weight, bias }: &Linear, rows: Range<usize>) -> Linear {
    Linear { bias: bias.as_ref().map(|bias| bias[rows.clone()].to_vec()), weight: weight.slice_rows(rows) }
}
