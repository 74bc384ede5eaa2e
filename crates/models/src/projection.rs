//! Projections as files hold them: with a factor beside the matrix, or several in one matrix.

use std::ops::Range;

use chaski_graph::{Builder, Linear, Unary, Value};

use crate::reader::{Weights, outputs_of};
use crate::{Error, Result};

/// `scale × linear(x)`. Block types with a small range, such as NVFP4 and FP8, keep the factor apart.
pub struct Projection {
    /// Its bias is divided by the scale.
    pub linear: Linear,
    pub scale: Option<f32>,
}

impl Projection {
    /// Only some of the outputs.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self { linear: outputs_of(&self.linear, rows), scale: self.scale }
    }
}

pub trait Project {
    fn project(&self, x: Value, projection: Projection) -> Value;
}

impl Project for Builder {
    fn project(&self, x: Value, Projection { linear, scale }: Projection) -> Value {
        let y = self.linear(x, linear);
        scale.map_or(y, |scale| self.unary(y, Unary::Scale(scale)))
    }
}

impl Weights<'_> {
    pub fn projection(&self, name: &str, inputs: usize, outputs: usize) -> Result<Projection> {
        self.scaled(name, self.linear(name, inputs, outputs)?)
    }

    /// Gives `linear` the scale that the file has for `name`.
    pub fn scaled(&self, name: &str, mut linear: Linear) -> Result<Projection> {
        let scale = self.scale(name)?;
        linear.bias.iter_mut().flatten().for_each(|bias| *bias /= scale.unwrap_or(1.0));
        Ok(Projection { linear, scale })
    }

    /// The factor on the matrix of `name`.
    pub fn scale(&self, name: &str) -> Result<Option<f32>> {
        match self.scales(name, 1)?.map(|scales| scales[0]) {
            Some(scale) if !scale.is_normal() => {
                Err(Error::Values { name: format!("{name}.scale"), rule: "a finite number other than zero" })
            }
            scale => Ok(scale),
        }
    }

    /// The factors on the `count` matrices of `name`.
    pub fn scales(&self, name: &str, count: usize) -> Result<Option<Vec<f32>>> {
        // Those are for hardware which rounds the inputs, or the cache, to the weights' type.
        ["input", "k", "v"].into_iter().for_each(|rounded| self.ignore(&format!("{name}.{rounded}_scale")));
        self.optional_vector(&format!("{name}.scale"), count)
    }

    /// Projections of one input, by their names and numbers of outputs, out of the matrix `whole`.
    pub fn split(&self, whole: &str, inputs: usize, parts: &[(String, usize)]) -> Result<Vec<Projection>> {
        let whole = self.projection(whole, inputs, parts.iter().fold(0, |sum, part| part.1.saturating_add(sum)))?;
        let mut end = 0;
        let part = |(name, outputs): &(String, usize)| {
            end += outputs;
            let mut part = whole.slice(end - outputs..end);
            // An adapter may know it by this name.
            part.linear.weight = part.linear.weight.renamed(format!("{name}.weight"));
            part
        };
        Ok(parts.iter().map(part).collect())
    }
}
