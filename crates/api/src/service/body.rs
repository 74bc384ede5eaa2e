//! A request's JSON.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Fault, FaultKind, Result};

/// Parsed JSON can take a hundred times the room of its text, so the size of a body is no bound by itself.
const MAX_VALUES: usize = 1 << 21;
const MAX_FIELDS_AND_LISTS: usize = 1 << 18;

/// Several structs read their own fields from one body. Fields that none of them has are ignored.
#[derive(Default)]
pub struct Body {
    /// The fields.
    pub json: Value,
    /// Files that came beside the JSON, which has a file's name in place of its base64.
    enclosed: RefCell<BTreeMap<String, Vec<u8>>>,
}

impl From<Value> for Body {
    fn from(json: Value) -> Self {
        Self { json, ..Self::default() }
    }
}

impl Body {
    /// Reads an object.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_as(bytes, Value::is_object, "the body must be a JSON object")
    }

    pub(super) fn parse_list(bytes: &[u8]) -> Result<Self> {
        Self::parse_as(bytes, Value::is_array, "the body must be a JSON list")
    }

    /// `serde_json` limits the depth to 128.
    fn parse_as(bytes: &[u8], fits: fn(&Value) -> bool, complaint: &str) -> Result<Self> {
        check_size(&[bytes])?;
        match serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)) {
            Ok(json) if fits(&json) => Ok(json.into()),
            Ok(_) => Err(FaultKind::BadRequest.because(complaint)),
            Err(cause) => Err(FaultKind::BadRequest.because(format_args!("the body is not valid JSON: {cause}"))),
        }
    }

    /// Adds a file that the JSON may name once.
    pub fn enclose(&mut self, name: String, file: Vec<u8>) {
        self.enclosed.get_mut().insert(name, file);
    }

    pub(super) fn take_file(&self, name: &str) -> Option<Vec<u8>> {
        self.enclosed.borrow_mut().remove(name)
    }

    /// A copy without a large field that has been read.
    pub(super) fn without(&self, field: &str) -> Self {
        let others = self.json.as_object().into_iter().flatten().filter(|(name, _)| *name != field);
        Value::from_iter(others.map(|(name, value)| (name, value.clone()))).into()
    }

    pub(super) fn fields<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_path_to_error::deserialize(&self.json).map_err(|error| {
            // A value of the wrong type is quoted, and may be as long as the body.
            let cause = format!("{:.300}", error.inner().to_string());
            match error.path().iter().len() {
                0 => FaultKind::BadRequest.because(cause),
                _ => Fault::field(error.path(), cause),
            }
        })
    }
}

/// Refuses JSON texts that together would take too much memory.
pub fn check_size(texts: &[&[u8]]) -> Result<()> {
    let count = |marks: &[u8]| texts.iter().map(|json| count_marks(json, marks)).sum();
    Fault::at_most(count(b",[{"), MAX_VALUES, "JSON values")?;
    Fault::at_most(count(b":["), MAX_FIELDS_AND_LISTS, "JSON fields and lists")
}

/// How often these bytes come outside strings.
fn count_marks(json: &[u8], marks: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            _ => count += usize::from(!in_string && marks.contains(byte)),
        }
    }
    count
}
