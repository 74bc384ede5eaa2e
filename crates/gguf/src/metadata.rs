//! A file's keys and values.

use indexmap::IndexMap;

use crate::{Error, FromValue, Result, Value};

const DEFAULT_ALIGNMENT: u32 = 32;

/// Keys and values, in the file's order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata(IndexMap<String, Value>);

impl Metadata {
    /// The value of a key that must be present.
    pub fn get<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| Error::MissingKey(key.to_owned()))
    }

    /// The value of a key that may be absent. A value of the wrong type is still an error.
    pub fn optional<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let wrong_type = || Error::WrongType { key: key.to_owned(), expected: T::EXPECTED, found: value.to_string() };
        T::from_value(value).ok_or_else(wrong_type).map(Some)
    }

    /// The value as it is stored.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// Adds a key, or replaces its value.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    /// Removes a key, if it is there.
    pub fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    /// Every key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// What the offset of each tensor is a multiple of.
    pub(crate) fn alignment(&self) -> Result<u64> {
        match self.optional("general.alignment")?.unwrap_or(DEFAULT_ALIGNMENT) {
            alignment if alignment.is_power_of_two() => Ok(alignment.into()),
            alignment => Err(Error::Damaged(format!("the alignment {alignment} is not a power of two"))),
        }
    }
}
