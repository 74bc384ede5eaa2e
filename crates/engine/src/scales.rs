//! How much of each adapter a task takes.

use crate::{Error, Result};

/// Finite scales without zeros at the end, so that those with the same effect are equal.
#[derive(Clone, Default, PartialEq)]
pub struct Scales(Vec<f32>);

impl Scales {
    pub fn check(scales: &[f32]) -> Result<()> {
        let unfit = scales.iter().find(|scale| !scale.is_finite());
        let (field, name, rule) = ("lora", "an adapter's scale", "a finite number");
        unfit.map_or(Ok(()), |&value| Err(Error::Setting { field, name, value, rule }))
    }

    pub fn new(scales: &[f32]) -> Self {
        let len = scales.iter().rposition(|&scale| scale != 0.0).map_or(0, |last| last + 1);
        // The sum turns -0 into 0.
        Self(scales[..len].iter().map(|scale| scale + 0.0).collect())
    }

    pub fn values(&self) -> &[f32] {
        &self.0
    }
}
