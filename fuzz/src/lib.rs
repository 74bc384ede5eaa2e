//! What the fuzz targets share. An input is mostly a *case*: JSON that describes a file or a request, and is mutated
//! value by value. Any other input is mutated as bytes, and goes to a parser as it is.

mod findings;
pub mod fixtures;
pub mod metadata;
mod mutator;

pub use findings::run;
pub use mutator::Mutator;
use serde_json::Value;

/// Declares a target: its first inputs, the source folders whose words a mutation may use, and what it checks.
#[macro_export]
macro_rules! target {
    ($seeds:expr, $sources:expr, $check:expr) => {
        static MUTATOR: std::sync::LazyLock<$crate::Mutator> =
            std::sync::LazyLock::new(|| $crate::Mutator::new($seeds(), &$sources));

        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::run(input, $check));
        libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, max_len: usize, seed: u32| {
            MUTATOR.mutate(buffer, len, max_len, seed)
        });
    };
}

/// The case that an input is, if it is one.
pub fn case(input: &[u8]) -> Option<Value> {
    serde_json::from_slice(input).ok().filter(Value::is_object)
}

/// The input that a case is.
pub fn input(case: Value) -> Vec<u8> {
    case.to_string().into_bytes()
}

/// A list's items. Any other value has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// An object's fields. Any other value has none.
pub fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A string. Any other value is empty.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// A whole number. Any other value is zero.
pub fn count(number: &Value) -> usize {
    number.as_u64().unwrap_or(0) as usize
}

/// Overwrites bytes as a list of `[offset, byte]` says.
pub fn patch(bytes: &mut [u8], patches: &Value) {
    for patch in items(patches) {
        if let Some(offset) = count(&patch[0]).checked_rem(bytes.len()) {
            bytes[offset] = count(&patch[1]) as u8;
        }
    }
}
