//! How the integers of each quantized type stand for values.

use std::sync::LazyLock;

use crate::{BlockType, code_books};

/// How a quantized type's integers stand for values; see [`Block`](crate::Block).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coding {
    /// The bits in a code.
    pub bits: usize,
    /// The code that stands for zero, in a type without `levels`.
    pub zero: u8,
    /// What each code stands for, in the types that look it up. These have no minimums.
    pub levels: Option<&'static [i8; 16]>,
    /// How many codes share a scale.
    pub group_len: usize,
    /// What a group's scale means.
    pub scaling: Scaling,
    /// Whether each group has a minimum.
    pub has_min: bool,
}

impl Coding {
    /// The number of steps that a code stands for.
    #[inline(always)]
    pub fn level(self, code: u8) -> i8 {
        self.levels.map_or(code.wrapping_sub(self.zero).cast_signed(), |levels| levels[usize::from(code % 16)])
    }
}

/// What a group's scale means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// So many parts of the block's scale, which has this many.
    Parts(u8),
    /// A power of two. The block has no scale.
    E8M0,
    /// An unsigned float of 7 bits. The block has no scale.
    E4M3,
}

impl Scaling {
    /// The value of level 1. The levels of FP4 are doubled to make them whole, so its scales count half.
    #[inline(always)]
    pub fn step(self, block_scale: f32, group_scale: i8) -> f32 {
        let bits = u32::from(group_scale.cast_unsigned());
        match self {
            Self::Parts(parts) => block_scale * f32::from(group_scale) * f32::from(parts).recip(),
            Self::E8M0 => f32::from_bits(if bits < 2 { (bits + 1) << 21 } else { (bits - 1) << 23 }),
            Self::E4M3 if bits == 0x7f => 0.0,
            Self::E4M3 => e4m3_magnitude(bits) * 0.5,
        }
    }
}

/// The value of an F8_E4M3.
pub(crate) fn e4m3(byte: u8) -> f32 {
    let magnitude = if byte & 0x7f == 0x7f { f32::NAN } else { e4m3_magnitude(byte.into()) };
    if byte < 0x80 { magnitude } else { -magnitude }
}

/// The low 7 bits as a float with an exponent of 4 bits, biased by 7.
#[inline(always)]
fn e4m3_magnitude(bits: u32) -> f32 {
    let bits = bits & 0x7f;
    if bits < 8 { bits as f32 / 512.0 } else { f32::from_bits((bits + ((127 - 7) << 3)) << 20) }
}

impl BlockType {
    /// `None` for the float types.
    pub const fn coding(self) -> Option<Coding> {
        use Scaling::*;
        use code_books::*;
        const fn even(bits: usize, zero: u8, group_len: usize, has_min: bool) -> Coding {
            Coding { bits, zero, levels: None, group_len, scaling: Parts(1), has_min }
        }
        const fn tabled(bits: usize, levels: &'static [i8; 16], group_len: usize, scaling: Scaling) -> Coding {
            Coding { bits, zero: 0, levels: Some(levels), group_len, scaling, has_min: false }
        }
        const SIGNS: [i8; 16] = [-1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        const TERNARY: [i8; 16] = [-1, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        // -1, 0 and 1, each an eighth higher. Where they are an eighth lower, codes and scale are mirrored.
        const IQ1_LEVELS: [i8; 16] = [-7, 1, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        Some(match self {
            Self::F32 | Self::F16 | Self::BF16 | Self::F8_E4M3 => return None,
            Self::Q4_0 => even(4, 8, 32, false),
            Self::Q5_0 => even(5, 16, 32, false),
            Self::Q8_0 => even(8, 128, 32, false),
            Self::Q4_1 | Self::Q4_K => even(4, 0, 32, true),
            Self::Q5_1 | Self::Q5_K => even(5, 0, 32, true),
            Self::Q2_K => even(2, 0, 16, true),
            Self::Q3_K => even(3, 4, 16, false),
            Self::Q6_K => even(6, 32, 16, false),
            Self::IQ4_NL | Self::IQ4_XS => tabled(4, &IQ4_LEVELS, 32, Parts(1)),
            Self::IQ3_S => tabled(4, &IQ3_S_LEVELS, 32, Parts(1)),
            Self::IQ3_XXS => tabled(4, &IQ3_XXS_LEVELS, 32, Parts(4)),
            Self::IQ2_S | Self::IQ2_XS => tabled(3, &IQ2_LEVELS, 16, Parts(8)),
            Self::IQ2_XXS => tabled(3, &IQ2_LEVELS, 32, Parts(8)),
            Self::IQ1_S => tabled(2, &IQ1_LEVELS, 32, Parts(8)),
            Self::IQ1_M => tabled(2, &IQ1_LEVELS, 8, Parts(8)),
            Self::TQ1_0 | Self::TQ2_0 | Self::Q2_0 => tabled(2, &TERNARY, self.block_len(), Parts(1)),
            Self::Q1_0 => tabled(1, &SIGNS, 128, Parts(1)),
            Self::MXFP4 => tabled(4, &FP4_LEVELS, 32, E8M0),
            Self::NVFP4 => tabled(4, &FP4_LEVELS, 16, E4M3),
        })
    }

    /// The runs of codes that a block of IQ1, IQ2 or IQ3 chooses from, without their signs; empty for other types. An
    /// entry holds eight codes of 2 bits, or for IQ3 four of 4 bits, with the first in its lowest bits.
    pub fn code_book(self) -> &'static [u16] {
        use code_books::*;
        static BOOKS: LazyLock<[Vec<u16>; 6]> =
            LazyLock::new(|| [&IQ1_S[..], &IQ2_XXS, &IQ2_XS, &IQ2_S, &IQ3_XXS, &IQ3_S].map(running_sums));
        &BOOKS[match self {
            Self::IQ1_S | Self::IQ1_M => 0,
            Self::IQ2_XXS => 1,
            Self::IQ2_XS => 2,
            Self::IQ2_S => 3,
            Self::IQ3_XXS => 4,
            Self::IQ3_S => 5,
            _ => return &[],
        }]
    }
}

fn running_sums(differences: &[u16]) -> Vec<u16> {
    let mut sums = differences.to_vec();
    (1..sums.len()).for_each(|index| sums[index] += sums[index - 1]);
    sums
}
