//! The ways in which a tensor's values are stored.

use std::fmt;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::Block;
use crate::coding::e4m3;

/// A storage type. The discriminant is its number in a GGUF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(non_camel_case_types, missing_docs, reason = "these are the names that everyone knows them by")]
pub enum BlockType {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q2_K = 10,
    Q3_K = 11,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
    IQ2_XXS = 16,
    IQ2_XS = 17,
    IQ3_XXS = 18,
    IQ1_S = 19,
    IQ4_NL = 20,
    IQ3_S = 21,
    IQ2_S = 22,
    IQ4_XS = 23,
    IQ1_M = 29,
    BF16 = 30,
    TQ1_0 = 34,
    TQ2_0 = 35,
    MXFP4 = 39,
    NVFP4 = 40,
    Q1_0 = 41,
    Q2_0 = 42,
    F8_E4M3 = 43,
}

/// Types that GGUF defines and chaski cannot read, so that an error can name them.
const UNSUPPORTED: [(u32, &str); 7] =
    [(9, "Q8_1"), (15, "Q8_K"), (24, "I8"), (25, "I16"), (26, "I32"), (27, "I64"), (28, "F64")];

impl BlockType {
    /// Every supported type.
    #[rustfmt::skip]
    pub const ALL: [Self; 29] = {
        use BlockType::*;
        [
            F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
            IQ4_NL, IQ4_XS, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, IQ1_S, IQ1_M,
            TQ1_0, TQ2_0, Q1_0, Q2_0, MXFP4, NVFP4, F8_E4M3,
        ]
    };

    /// The types that [`quantize`](Self::quantize) can make. The others are only read.
    pub const WRITABLE: [Self; 13] = *Self::ALL.first_chunk().expect("they come first");

    /// The number of values in a block.
    #[inline]
    pub const fn block_len(self) -> usize {
        use BlockType::*;
        match self {
            F32 | F16 | BF16 | F8_E4M3 => 1,
            Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q8_0 | IQ4_NL | MXFP4 => 32,
            Q2_0 | NVFP4 => 64,
            Q1_0 => 128,
            Q2_K | Q3_K | Q4_K | Q5_K | Q6_K | TQ1_0 | TQ2_0 => 256,
            IQ4_XS | IQ3_S | IQ3_XXS | IQ2_S | IQ2_XS | IQ2_XXS | IQ1_S | IQ1_M => 256,
        }
    }

    /// The size of a block.
    #[inline]
    pub const fn block_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::Q4_0 | Self::IQ4_NL | Self::Q1_0 | Self::Q2_0 => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q8_0 => 34,
            Self::Q2_K => 84,
            Self::Q3_K | Self::IQ3_S => 110,
            Self::Q4_K => 144,
            Self::Q5_K => 176,
            Self::Q6_K => 210,
            Self::IQ4_XS => 136,
            Self::IQ3_XXS => 98,
            Self::IQ2_S => 82,
            Self::IQ2_XS => 74,
            Self::IQ2_XXS | Self::TQ2_0 => 66,
            Self::IQ1_S => 50,
            Self::IQ1_M => 56,
            Self::TQ1_0 => 54,
            Self::MXFP4 => 17,
            Self::NVFP4 => 36,
            Self::F8_E4M3 => 1,
        }
    }

    /// The size of `len` values, which make whole blocks.
    #[inline]
    pub const fn bytes_for(self, len: usize) -> usize {
        len / self.block_len() * self.block_bytes()
    }

    /// Turns whole blocks into their values.
    pub fn dequantize(self, bytes: &[u8], values: &mut [f32]) {
        assert!(values.len().is_multiple_of(self.block_len()) && bytes.len() == self.bytes_for(values.len()));
        let halves = bytes.as_chunks().0;
        match self {
            Self::F32 => values.iter_mut().zip(bytes.as_chunks().0).for_each(|(x, b)| *x = f32::from_le_bytes(*b)),
            Self::BF16 => values.iter_mut().zip(halves).for_each(|(x, b)| *x = bf16::from_le_bytes(*b).to_f32()),
            Self::F8_E4M3 => values.iter_mut().zip(bytes).for_each(|(x, &byte)| *x = e4m3(byte)),
            Self::F16 => {
                // The bytes may be unaligned, and only the conversion of whole slices uses vector instructions.
                let mut aligned = [f16::ZERO; 256];
                for (values, halves) in values.chunks_mut(256).zip(halves.chunks(256)) {
                    aligned.iter_mut().zip(halves).for_each(|(x, b)| *x = f16::from_le_bytes(*b));
                    aligned[..values.len()].convert_to_f32_slice(values);
                }
            }
            _ => {
                let mut block = Block::default();
                for (values, bytes) in values.chunks_mut(self.block_len()).zip(bytes.chunks(self.block_bytes())) {
                    block.decode(self, bytes);
                    block.dequantize(self, values);
                }
            }
        }
    }

    /// Turns values into whole blocks of a [writable](Self::WRITABLE) type. A quantized type takes NaN as zero, and
    /// clips to the range of F16.
    pub fn quantize(self, values: &[f32], bytes: &mut [u8]) {
        assert!(values.len().is_multiple_of(self.block_len()) && bytes.len() == self.bytes_for(values.len()));
        match self {
            Self::F32 => bytes.as_chunks_mut().0.iter_mut().zip(values).for_each(|(b, x)| *b = x.to_le_bytes()),
            Self::BF16 => {
                bytes.as_chunks_mut().0.iter_mut().zip(values).for_each(|(b, &x)| *b = bf16::from_f32(x).to_le_bytes());
            }
            Self::F16 => {
                let mut aligned = [f16::ZERO; 256];
                for (values, halves) in values.chunks(256).zip(bytes.as_chunks_mut().0.chunks_mut(256)) {
                    aligned[..values.len()].convert_from_f32_slice(values);
                    halves.iter_mut().zip(&aligned).for_each(|(b, x)| *b = x.to_le_bytes());
                }
            }
            _ => {
                let mut block = Block::default();
                for (values, bytes) in values.chunks(self.block_len()).zip(bytes.chunks_mut(self.block_bytes())) {
                    block.quantize(self, values);
                    block.encode(self, bytes);
                }
            }
        }
    }

    /// The type with this number, or else what to call it.
    pub(crate) fn from_id(id: u32) -> Result<Self, String> {
        Self::ALL.into_iter().find(|&known| known as u32 == id).ok_or_else(|| {
            let named = UNSUPPORTED.iter().find(|(number, _)| *number == id);
            named.map_or_else(|| format!("number {id}"), |(_, name)| (*name).to_owned())
        })
    }

    pub(crate) fn names() -> String {
        Self::ALL.map(|known| known.to_string()).join(", ")
    }
}

impl fmt::Display for BlockType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
