//! Checked access to a file's settings.

use chaski_gguf::{FromValue, Metadata};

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
        self.check_size(key, size)
    }

    /// A size that writers turn off by leaving it out, or by writing zero.
    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.optional(key)?.filter(|&size| size != 0).map(|size| self.check_size(key, size)).transpose()
    }

    /// Numbers that the file may give layer by layer. They are not checked. Without a default, the key is required.
    pub fn by_layer(&self, key: &str, default: Option<&ByLayer>, layer_count: usize) -> Result<ByLayer> {
        match (self.optional::<Vec<usize>>(key), default) {
            (Ok(Some(mut numbers)), _) => {
                self.require(key, numbers.len() >= layer_count, "one number for each layer")?;
                numbers.truncate(layer_count);
                Ok(ByLayer(numbers))
            }
            (Ok(None), Some(default)) => Ok(default.clone()),
            _ => Ok(ByLayer(vec![self.or_default(key, None)?])),
        }
    }

    /// Blames `key` unless `size` can be a count or a length.
    pub fn check_size(&self, key: &str, size: usize) -> Result<usize> {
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
        if holds { Ok(()) } else { Err(self.fault(key, rule)) }
    }

    pub fn fault(&self, key: &str, rule: &str) -> Error {
        let key = self.full(key);
        let value = self.metadata.value(&key).map_or("absent".to_owned(), ToString::to_string);
        Error::Setting { key, value, rule: rule.to_owned() }
    }

    fn or_default<T: FromValue<'a>>(&self, key: &str, default: Option<T>) -> Result<T> {
        Ok(self.optional(key)?.or(default).ok_or_else(|| chaski_gguf::Error::MissingKey(self.full(key)))?)
    }

    fn full(&self, key: &str) -> String {
        format!("{}.{key}", self.architecture)
    }
}

/// A number for each layer, or one for all.
#[derive(Clone)]
pub struct ByLayer(Vec<usize>);

impl ByLayer {
    pub fn of(&self, layer: usize) -> usize {
        self.0[layer.min(self.0.len() - 1)]
    }

    /// How many layers the file lists.
    pub fn listed(&self) -> usize {
        self.0.len()
    }
}
