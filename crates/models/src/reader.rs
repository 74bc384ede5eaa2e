//! Checked access to a file's settings and weights.

use std::cell::RefCell;
use std::collections::HashSet;

use chaski_gguf::{FromValue, Gguf, Metadata, Tensor};
use chaski_graph::Linear;

use crate::{Error, Result};

/// Above any real size, and low enough for the product of two sizes to fit in 64 bits.
const MAX_SIZE: usize = 1 << 30;

/// The metadata under an architecture's prefix.
pub struct Settings<'a> {
    metadata: &'a Metadata,
    architecture: &'a str,
}

impl<'a> Settings<'a> {
    pub fn new(metadata: &'a Metadata, architecture: &'a str) -> Self {
        Self { metadata, architecture }
    }

    pub fn optional<T: FromValue<'a>>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.metadata.optional(&self.full(key))?)
    }

    /// A count or a length. Without a default, the key is required.
    pub fn size(&self, key: &str, default: Option<usize>) -> Result<usize> {
        // Some converters write a size once for each layer.
        let size = match self.optional::<Vec<usize>>(key) {
            Ok(Some(sizes)) if sizes.iter().any(|&size| size != sizes[0]) => {
                return Err(Error::Unsupported(format!("a model whose layers differ in {key}")));
            }
            Ok(Some(sizes)) => sizes.first().copied().unwrap_or(0),
            _ => self.or_default(key, default)?,
        };
        self.require(key, (1..=MAX_SIZE).contains(&size), &format!("between 1 and {MAX_SIZE}"))?;
        Ok(size)
    }

    /// A number above zero. Without a default, the key is required.
    pub fn positive(&self, key: &str, default: Option<f32>) -> Result<f32> {
        let number = self.or_default(key, default)?;
        self.require(key, number > 0.0 && number.is_finite(), "above zero")?;
        Ok(number)
    }

    /// A number above zero that writers turn off by leaving it out, or by writing zero.
    pub fn enabled(&self, key: &str) -> Result<Option<f32>> {
        self.optional(key)?.filter(|&number: &f32| number != 0.0).map(|_| self.positive(key, None)).transpose()
    }

    /// Blames `key` unless `holds`.
    pub fn require(&self, key: &str, holds: bool, rule: &str) -> Result<()> {
        if holds {
            return Ok(());
        }
        let key = self.full(key);
        let value = self.metadata.value(&key).map_or("absent".to_owned(), ToString::to_string);
        Err(Error::Setting { key, value, rule: rule.to_owned() })
    }

    fn or_default<T: FromValue<'a>>(&self, key: &str, default: Option<T>) -> Result<T> {
        Ok(self.optional(key)?.or(default).ok_or_else(|| chaski_gguf::Error::MissingKey(self.full(key)))?)
    }

    fn full(&self, key: &str) -> String {
        format!("{}.{key}", self.architecture)
    }
}

/// A file's tensors, and a record of which ones were asked for.
pub struct Weights<'a> {
    gguf: &'a Gguf,
    used: RefCell<HashSet<&'a str>>,
}

impl<'a> Weights<'a> {
    pub fn new(gguf: &'a Gguf) -> Self {
        Self { gguf, used: RefCell::default() }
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
        self.ignore(tensor.name());
        Ok(tensor.dequantize()?)
    }

    pub fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        Ok(Linear {
            weight: self.matrix(&format!("{name}.weight"), outputs, inputs)?,
            bias: self.optional_vector(&format!("{name}.bias"), outputs)?,
        })
    }

    /// The projections to queries, keys and values of these widths. Some files hold them as one matrix.
    pub fn qkv(&self, name: &str, inputs: usize, [q, k, v]: [usize; 3]) -> Result<[Linear; 3]> {
        let part = |part, outputs| self.linear(&format!("{name}_{part}"), inputs, outputs);
        if !self.has(&format!("{name}_qkv.weight")) {
            return Ok([part("q", q)?, part("k", k)?, part("v", v)?]);
        }
        let Linear { weight, bias } = part("qkv", q.saturating_add(k).saturating_add(v))?;
        Ok([0..q, q..q + k, q + k..q + k + v].map(|rows| Linear {
            bias: bias.as_ref().map(|bias| bias[rows.clone()].to_vec()),
            weight: weight.slice_rows(rows),
        }))
    }

    pub fn matrix(&self, name: &str, rows: usize, width: usize) -> Result<Tensor> {
        let tensor = self.find(name)?;
        if (tensor.rows(), tensor.width()) != (rows, width) {
            let expected = if rows == 1 { vec![width] } else { vec![width, rows] };
            return Err(Error::Shape { name: name.to_owned(), expected, found: tensor.shape().to_vec() });
        }
        self.used.borrow_mut().insert(tensor.name());
        Ok(tensor.clone())
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        Ok(self.matrix(name, 1, len)?.dequantize()?)
    }

    pub fn optional_vector(&self, name: &str, len: usize) -> Result<Option<Vec<f32>>> {
        self.has(name).then(|| self.vector(name, len)).transpose()
    }

    /// Lets the file have a tensor that nothing reads.
    pub fn ignore(&self, name: &'a str) {
        self.used.borrow_mut().insert(name);
    }

    /// A tensor that nothing reads means a variant of the architecture, which would run but give wrong answers.
    pub fn check_all_used(&self) -> Result<()> {
        match self.gguf.tensors().find(|tensor| !self.used.borrow().contains(tensor.name())) {
            Some(unused) => Err(Error::Unsupported(format!("a variant with the tensor {:?}", unused.name()))),
            None => Ok(()),
        }
    }

    fn find(&self, name: &str) -> Result<&'a Tensor> {
        self.gguf.tensor(name).ok_or_else(|| Error::MissingTensor(name.to_owned()))
    }
}
