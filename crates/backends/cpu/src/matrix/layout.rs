//! Where the blocks of a type with evenly spaced levels go in a panel.
//!
//! The 32 rows' blocks for the same columns make one *record*, as large as they are in the file. It has three parts:
//!
//! ```text
//! header       32 scales (f16) | 32 minimums (f16), if the type has them
//! first half   rows 0..16: factors | codes
//! second half  rows 16..32: factors | codes
//! ```
//!
//! A matrix holds all its headers, then all first halves, then all second halves, because a core reads several streams
//! of memory faster than one.
//!
//! The factors, which only the K types have, are the groups' scales and then their minimums. Codes come in chunks of 32.

use chaski_gguf::{Block, BlockType, Coding};
use half::f16;

use super::PANEL_ROWS;
use super::planes::Planes;
use crate::memory::Line;

/// The number of codes that are packed together.
pub const CHUNK_LEN: usize = 32;

#[derive(Clone, Copy)]
pub struct Layout {
    pub block_type: BlockType,
    pub coding: Coding,
    /// The number of groups in a block.
    pub groups: usize,
    pub factors: Planes,
    /// What is added to a group's scale to make it unsigned.
    pub scale_bias: u8,
    /// One chunk of codes. Codes of 8 bits are stored signed.
    pub codes: Planes,
}

impl Layout {
    pub const fn of(block_type: BlockType) -> Self {
        let coding = block_type.coding().expect("a quantized type");
        let groups = block_type.block_len() / coding.group_len;
        let (bits, scale_bias) = match block_type {
            BlockType::Q2_K => (4, 0),
            BlockType::Q3_K => (6, 32),
            BlockType::Q4_K | BlockType::Q5_K => (6, 0),
            _ => (8, 128),
        };
        let factors = Planes { bits, quads: groups / 4 * (1 + coding.has_min as usize) };
        Self {
            block_type,
            coding,
            groups,
            factors,
            scale_bias,
            codes: Planes { bits: coding.bits, quads: CHUNK_LEN / 4 },
        }
    }

    pub const fn chunks(self) -> usize {
        self.block_type.block_len() / CHUNK_LEN
    }

    /// The lines of factors and codes for 16 rows.
    pub const fn half_lines(self) -> usize {
        self.factors.lines() + self.chunks() * self.codes.lines()
    }

    /// The sizes of a record's header and halves.
    pub const fn part_lines(self) -> [usize; 3] {
        [1 + self.coding.has_min as usize, self.half_lines(), self.half_lines()]
    }

    /// Where in a half a chunk's codes start.
    pub const fn chunk_start(self, chunk: usize) -> usize {
        self.factors.lines() + chunk * self.codes.lines()
    }

    /// Turns 8-bit codes from offset into signed, or back.
    #[inline(always)]
    fn flip_signs(self, codes: &mut [u8; CHUNK_LEN]) {
        if self.coding.bits == 8 {
            codes.iter_mut().for_each(|code| *code ^= 0x80);
        }
    }

    /// Puts one row's block into a record.
    #[inline(always)]
    pub fn pack(self, block: &Block, [header, first, second]: &mut [&mut [Line]; 3], row: usize) {
        header[0].view_mut::<[f16; PANEL_ROWS]>()[row] = block.scale;
        if self.coding.has_min {
            header[1].view_mut::<[f16; PANEL_ROWS]>()[row] = block.min;
        }
        let (half, lane) = (if row < Line::WORDS { first } else { second }, row % Line::WORDS);
        let mut factors = [0; 32];
        for (factor, &scale) in factors.iter_mut().zip(&block.group_scales[..16]) {
            *factor = self.scale_bias.wrapping_add_signed(scale);
        }
        factors[self.groups..][..16].copy_from_slice(&block.group_mins[..16]);
        self.factors.pack(&factors, half, lane);
        for (chunk, codes) in block.codes.as_chunks::<CHUNK_LEN>().0[..self.chunks()].iter().enumerate() {
            let mut codes = *codes;
            self.flip_signs(&mut codes);
            self.codes.pack(&codes, &mut half[self.chunk_start(chunk)..], lane);
        }
    }

    /// Takes one row's block out of a record. `block` is new, or last held the same type.
    #[inline(always)]
    pub fn unpack(self, [header, halves @ ..]: [&[Line]; 3], row: usize, block: &mut Block) {
        block.scale = header[0].view::<[f16; PANEL_ROWS]>()[row];
        if self.coding.has_min {
            block.min = header[1].view::<[f16; PANEL_ROWS]>()[row];
        }
        let (half, lane) = (halves[row / Line::WORDS], row % Line::WORDS);
        if self.groups > 1 {
            let mut factors = [0; 32];
            self.factors.unpack(half, lane, &mut factors);
            for (scale, factor) in block.group_scales[..16].iter_mut().zip(factors) {
                *scale = factor.wrapping_sub(self.scale_bias).cast_signed();
            }
            block.group_mins[..16].copy_from_slice(&factors[self.groups..][..16]);
        }
        for (chunk, codes) in block.codes.as_chunks_mut::<CHUNK_LEN>().0[..self.chunks()].iter_mut().enumerate() {
            self.codes.unpack(&half[self.chunk_start(chunk)..], lane, codes);
            self.flip_signs(codes);
        }
    }
}

/// A quantized type as a compile-time constant, so that each gets its own code from one source.
pub trait Format {
    const LAYOUT: Layout;
}

/// Evaluates `$float` for a float type, `$tabled` for one with a table of levels, and otherwise `$quantized` with
/// `$format` as the type's [`Format`].
macro_rules! with_format {
    ($block_type:expr, float => $float:expr, tabled => $tabled:expr, $format:ident => $quantized:expr) => {
        with_format!($block_type, $float, $tabled, $format, $quantized, Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K)
    };
    ($block_type:expr, $float:expr, $tabled:expr, $format:ident, $quantized:expr, $($name:ident)*) => {
        match $block_type {
            BlockType::F32 | BlockType::F16 | BlockType::BF16 | BlockType::F8_E4M3 => $float,
            $(BlockType::$name => {
                struct $format;
                impl $crate::matrix::Format for $format {
                    const LAYOUT: $crate::matrix::Layout = $crate::matrix::Layout::of(BlockType::$name);
                }
                $quantized
            })*
            _ => $tabled,
        }
    };
}
pub(crate) use with_format;
