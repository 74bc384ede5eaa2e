//! JSON, with errors that name the file and the field.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Error, Result, file};

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::damaged(path, format!("bad JSON: {cause}")))
}

/// Python writes and reads these numbers, which JSON lacks. As strings they are a fault only in a field that is used.
fn quote_non_finite(mut rest: &str) -> String {
    let (mut text, mut is_in_string, mut is_escaped) = (String::with_capacity(rest.len()), false, false);
    while let Some(next) = rest.chars().next() {
        let is_next = |word: &&str| !is_in_string && rest.starts_with(word);
        if let Some(word) = ["NaN", "Infinity", "-Infinity"].into_iter().find(is_next) {
            text.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
        } else {
            is_in_string ^= next == '"' && !is_escaped;
            is_escaped = next == '\\' && !is_escaped;
            text.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    text
}

/// A file of settings, or an object within one.
pub struct Object {
    pub path: PathBuf,
    pub fields: Map<String, Value>,
}

impl Object {
    /// An absent file gives an empty object.
    pub fn read(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let fields = file::text(&path)?.map(|text| parse(&path, &quote_non_finite(&text))).transpose()?;
        Ok(Self { path, fields: fields.unwrap_or_default() })
    }

    /// `None` if the field is absent or null.
    pub fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.fields.get(key).filter(|value| !value.is_null());
        value.map(T::deserialize).transpose().map_err(|cause| self.damaged(format!("{key:?} is wrong: {cause}")))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.required(key, self.optional(key)?)
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.optional(key)?.unwrap_or(false))
    }

    /// A number that F32 can hold, above zero.
    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        match self.optional::<f64>(key)? {
            Some(x) if x < 0.0 || !(x as f32).is_normal() => {
                Err(self.damaged(format!("{key:?} is {x:?}, which is not a usable positive number")))
            }
            x => Ok(x),
        }
    }

    /// A [`Self::positive`] number that must be present.
    pub fn number(&self, key: &str) -> Result<f64> {
        self.required(key, self.positive(key)?)
    }

    /// A count from 1 to `limit`.
    pub fn count(&self, key: &str, limit: u32) -> Result<Option<u32>> {
        match self.optional::<f64>(key)? {
            Some(x) if x.fract() != 0.0 || x < 1.0 || x > limit.into() => {
                Err(self.damaged(format!("{key:?} is {}, not a whole number from 1 to {limit}", self.fields[key])))
            }
            x => Ok(x.map(|x| x as u32)),
        }
    }

    /// A [`Self::count`] that must be present.
    pub fn size(&self, key: &str, limit: u32) -> Result<usize> {
        self.required(key, self.count(key, limit)?).map(|count| count as usize)
    }

    /// A count that may be zero, as it is when absent.
    pub fn size_or_zero(&self, key: &str, limit: u32) -> Result<usize> {
        if self.optional::<f64>(key)?.is_none_or(|x| x == 0.0) { Ok(0) } else { self.size(key, limit) }
    }

    /// Insists that a field had a value.
    pub fn required<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.damaged(format!("{key:?} has no value")))
    }

    /// A field that is an object with something in it.
    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        let fields = self.optional::<Map<_, _>>(key)?.filter(|fields| !fields.is_empty());
        Ok(fields.map(|fields| Self { path: self.path.clone(), fields }))
    }

    /// The object in a field, over `defaults`.
    pub fn section(&self, key: &str, defaults: &[&str]) -> Result<Self> {
        Ok(self.object(key)?.unwrap_or_else(|| self.empty()).over(defaults))
    }

    /// Fills in absent fields from JSON objects, of which the later count for more.
    pub fn over(self, defaults: &[&str]) -> Self {
        let parse = |json: &&str| serde_json::from_str::<Map<_, _>>(json).expect("the defaults are JSON objects");
        Self { path: self.path, fields: defaults.iter().map(parse).chain([self.fields]).flatten().collect() }
    }

    /// An object of the same file, with no fields.
    pub fn empty(&self) -> Self {
        Self { path: self.path.clone(), fields: Map::new() }
    }

    pub fn damaged(&self, cause: String) -> Error {
        Error::damaged(&self.path, cause)
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        Error::unsupported(&self.path, what)
    }
}
