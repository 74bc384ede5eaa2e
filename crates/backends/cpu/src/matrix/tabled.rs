//! Where the blocks of a type with a table of levels go in a panel. One layout, chosen at run time, serves them all.
//!
//! The halves hold chunks of codes of 1 to 4 bits, as [`layout`](super::layout) describes. The first part holds the scales
//! of one block after another, in *strips* of a byte for each row:
//!
//! ```text
//! two strips of scales (f16), if the type has them | a strip for each group's scales, or for two groups'
//! ```
//!
//! An entry of a code book is spelled out as its codes, so the types that have a book grow.

use bytemuck::{cast_slice, cast_slice_mut};
use chaski_gguf::{Block, BlockType, Coding, Scaling};
use half::f16;

use super::{CHUNK_LEN, PANEL_ROWS, Planes};
use crate::memory::Line;
use crate::simd::Simd;

type Strip = [u8; PANEL_ROWS];

#[derive(Clone, Copy)]
pub struct Tabled {
    block_type: BlockType,
    pub coding: Coding,
    pub block_len: usize,
    /// The strips of the blocks' scales, and of the groups'.
    strips: [usize; 2],
    /// If the groups' scales are 16 odd numbers, the least. They then take half a byte.
    least_odd: Option<i8>,
}

impl Tabled {
    #[inline(always)]
    pub fn of(block_type: BlockType) -> Self {
        use BlockType::*;
        let (coding, block_len) = (block_type.coding().expect("a quantized type"), block_type.block_len());
        let least_odd = match block_type {
            IQ1_S | IQ1_M => Some(-15),
            IQ2_XXS | IQ2_XS | IQ2_S | IQ3_XXS | IQ3_S => Some(1),
            _ => None,
        };
        let groups = block_len / coding.group_len;
        let strips = match coding.scaling {
            Scaling::Parts(_) if groups == 1 => [2, 0],
            Scaling::Parts(_) => [2, if least_odd.is_some() { groups / 2 } else { groups }],
            Scaling::E8M0 | Scaling::E4M3 => [0, groups],
        };
        Self { block_type, coding, block_len, strips, least_odd }
    }

    /// The sizes of a panel's parts.
    pub fn part_lines(self, width: usize) -> [usize; 3] {
        let half = width / CHUNK_LEN * self.coding.bits;
        [self.first_strip(width / self.block_len).div_ceil(2), half, half]
    }

    #[inline(always)]
    pub fn first_strip(self, block: usize) -> usize {
        block * (self.strips[0] + self.strips[1])
    }

    /// Runs `body` with the planes of a chunk as a constant.
    #[inline(always)]
    pub fn with_planes(self, mut body: impl FnMut(Planes)) {
        let planes = |bits| Planes { bits, quads: CHUNK_LEN / 4 };
        match self.coding.bits {
            4 => body(planes(4)),
            3 => body(planes(3)),
            2 => body(planes(2)),
            _ => body(planes(1)),
        }
    }

    /// Each row's scale for a block, if the type has one.
    #[inline(always)]
    pub fn scales(self, header: &[Line], block: usize) -> Option<&[f16; PANEL_ROWS]> {
        let halves: &[f16] = cast_slice(header);
        halves[self.first_strip(block) * PANEL_ROWS / 2..].first_chunk().filter(|_| self.strips[0] > 0)
    }

    /// Each row's scale for a group of a block, if the type has one.
    #[inline(always)]
    pub fn group_scales(self, header: &[Line], block: usize, group: usize) -> Option<[i8; PANEL_ROWS]> {
        if self.strips[1] == 0 {
            return None;
        }
        let (strip, shift) = self.place(block, group);
        let mut scales = cast_slice::<_, [i8; PANEL_ROWS]>(header)[strip];
        if let Some(least) = self.least_odd {
            scales.iter_mut().for_each(|scale| *scale = least + 2 * (*scale >> shift & 15));
        }
        Some(scales)
    }

    /// The strip of a group's scales, and their first bit.
    #[inline(always)]
    fn place(self, block: usize, group: usize) -> (usize, usize) {
        let first = self.first_strip(block) + self.strips[0];
        if self.least_odd.is_some() { (first + group / 2, group % 2 * 4) } else { (first + group, 0) }
    }

    /// Fills a panel from up to 32 rows as the file has them.
    pub fn pack<S: Simd>(self, simd: S, rows: &[u8], width: usize, panel: &mut [&mut [Line]; 3]) {
        simd.vectorize(
            #[inline(always)]
            || match self.block_type {
                // Models that run from their file are packed at every step, and often have these types.
                #[cfg(not(target_family = "wasm"))]
                BlockType::MXFP4 => Self::of(BlockType::MXFP4).pack_blocks(rows, width, panel),
                #[cfg(not(target_family = "wasm"))]
                BlockType::IQ4_XS => Self::of(BlockType::IQ4_XS).pack_blocks(rows, width, panel),
                _ => self.pack_blocks(rows, width, panel),
            },
        );
    }

    #[inline(always)]
    fn pack_blocks(self, rows: &[u8], width: usize, [header, halves @ ..]: &mut [&mut [Line]; 3]) {
        let (block_type, chunks, mut block) = (self.block_type, self.block_len / CHUNK_LEN, Block::default());
        let groups = if self.strips[1] == 0 { 0 } else { self.block_len / self.coding.group_len };
        for index in 0..width / self.block_len {
            for (row, bytes) in rows.chunks_exact(block_type.bytes_for(width)).enumerate() {
                block.decode(block_type, &bytes[index * block_type.block_bytes()..]);
                if self.strips[0] > 0 {
                    cast_slice_mut(header)[self.first_strip(index) * PANEL_ROWS / 2 + row] = block.scale;
                }
                for (group, &scale) in block.group_scales[..groups].iter().enumerate() {
                    let (strip, shift) = self.place(index, group);
                    let stored = self.least_odd.map_or(scale, |least| (scale - least) / 2).cast_unsigned();
                    let byte = &mut cast_slice_mut::<_, Strip>(header)[strip][row];
                    *byte = if shift == 0 { stored } else { *byte | stored << shift };
                }
                let half = &mut *halves[row / Line::WORDS];
                self.with_planes(
                    #[inline(always)]
                    |planes| {
                        for (chunk, codes) in (index * chunks..).zip(&block.codes.as_chunks::<CHUNK_LEN>().0[..chunks])
                        {
                            planes.pack(codes, &mut half[chunk * planes.lines()..], row % Line::WORDS);
                        }
                    },
                );
            }
        }
    }

    /// Writes the values of one row of a panel.
    pub fn read_row(self, [header, halves @ ..]: [&[Line]; 3], row: usize, values: &mut [f32]) {
        let (chunks, mut block) = (self.block_len / CHUNK_LEN, Block::default());
        let (planes, half) = (Planes { bits: self.coding.bits, quads: CHUNK_LEN / 4 }, halves[row / Line::WORDS]);
        for (index, values) in values.chunks_mut(self.block_len).enumerate() {
            block.scale = self.scales(header, index).map_or(f16::ZERO, |scales| scales[row]);
            for group in 0..self.block_len / self.coding.group_len {
                block.group_scales[group] = self.group_scales(header, index, group).map_or(1, |scales| scales[row]);
            }
            for (chunk, codes) in (index * chunks..).zip(&mut block.codes.as_chunks_mut::<CHUNK_LEN>().0[..chunks]) {
                planes.unpack(&half[chunk * planes.lines()..], row % Line::WORDS, codes);
            }
            block.dequantize(self.block_type, values);
        }
    }
}
