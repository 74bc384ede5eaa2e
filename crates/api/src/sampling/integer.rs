//! Whole numbers, as loosely as llama-server reads them.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Number;

/// A whole number. Some clients write 40 as 40.0, so a fraction is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Integer(#[schemars(with = "i64")] pub i128);

impl Integer {
    /// The number as a count, unless it is negative.
    pub(crate) fn count(self) -> Option<usize> {
        (self.0 >= 0).then(|| self.0.try_into().unwrap_or(usize::MAX))
    }
}

impl From<usize> for Integer {
    fn from(count: usize) -> Self {
        Self(count as i128)
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        Ok(Self(number.as_i128().unwrap_or_else(|| (number.as_f64().unwrap_or_default() as i64).into())))
    }
}
