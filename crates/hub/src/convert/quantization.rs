//! The precisions that a model can be converted to.

use std::fmt;
use std::str::FromStr;

use chaski_gguf::{BlockType, Metadata};

/// The precision of a whole model: a main block type, with more bits for the tensors that need them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(non_camel_case_types, missing_docs, reason = "these are the names that everyone knows them by")]
pub enum Quantization {
    F32,
    F16,
    BF16,
    Q8_0,
    Q4_0,
    Q4_K_M,
    Q5_K_M,
    Q6_K,
}

impl Quantization {
    /// Every choice.
    pub const ALL: [Self; 8] = {
        use Quantization::*;
        [F32, F16, BF16, Q8_0, Q4_0, Q4_K_M, Q5_K_M, Q6_K]
    };

    /// The type of most matrices.
    pub(super) fn main_type(self) -> BlockType {
        match self {
            Self::F32 => BlockType::F32,
            Self::F16 => BlockType::F16,
            Self::BF16 => BlockType::BF16,
            Self::Q8_0 => BlockType::Q8_0,
            Self::Q4_0 => BlockType::Q4_0,
            Self::Q4_K_M => BlockType::Q4_K,
            Self::Q5_K_M => BlockType::Q5_K,
            Self::Q6_K => BlockType::Q6_K,
        }
    }

    /// Labels a file as being of this precision.
    pub(super) fn record(self, metadata: &mut Metadata) {
        let file_type: u32 = match self {
            Self::F32 => 0,
            Self::F16 => 1,
            Self::Q4_0 => 2,
            Self::Q8_0 => 7,
            Self::Q4_K_M => 15,
            Self::Q5_K_M => 17,
            Self::Q6_K => 18,
            Self::BF16 => 32,
        };
        metadata.set("general.file_type", file_type);
        metadata.set("general.quantization_version", 2u32);
    }
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// A name that is no [`Quantization`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot convert to the type {0:?}; choose one of {choices}", choices = choices())]
pub struct UnknownQuantization(String);

fn choices() -> String {
    Quantization::ALL.map(|choice| choice.to_string()).join(", ")
}

impl FromStr for Quantization {
    type Err = UnknownQuantization;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = |choice: &Self| choice.to_string().eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownQuantization(name.to_owned()))
    }
}
