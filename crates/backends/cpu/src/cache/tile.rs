//! A page's keys and values for 32 dimensions of a head, in each cache type.
//!
//! A tile is a float panel of up to 32 columns. A quantized tile starts with a line of one scale for each token, and
//! has codes in place of floats. Each further line holds the codes of several half columns, in the bit fields of its
//! 16 words, so that one shift and one mask make a vector.

use chaski_gguf::{Block, BlockType, Coding};
use chaski_graph::{CacheType, PAGE_LEN};
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::simd::{Floats, Simd};

/// The most dimensions in a tile, which is also the length of a quantized block.
pub const TILE_LEN: usize = PANEL_ROWS;

/// One column of a panel, in f32.
pub type Column = [f32; PANEL_ROWS];

/// What a token is in a tile.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenIs {
    /// As in keys, where a column is a dimension.
    Lane,
    /// As in values, where a lane is a dimension.
    Column,
}

/// How tiles are stored.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub cache_type: CacheType,
    pub token_is: TokenIs,
}

impl Tiling {
    /// The size of the tiles for this many dimensions. Only keys can end in a smaller tile.
    #[inline(always)]
    pub fn lines(self, dimensions: usize) -> usize {
        let tiles = dimensions.div_ceil(TILE_LEN);
        let columns = if self.token_is == TokenIs::Lane { dimensions } else { tiles * PAGE_LEN };
        match self.cache_type {
            CacheType::F32 => 2 * columns,
            CacheType::F16 => columns,
            CacheType::Q8_0 => tiles + columns.div_ceil(2),
            CacheType::Q4_0 => tiles + columns.div_ceil(4),
        }
    }

    /// Stores one head of the token in `slot`. `rotated` is working space.
    pub fn store(self, tiles: &mut [Line], slot: usize, head: &[f32], rotated: &mut [f32]) {
        let head = if self.cache_type.is_quantized() {
            let rotated = &mut rotated[..head.len()];
            rotated.copy_from_slice(head);
            self.cache_type.rotate(rotated);
            rotated
        } else {
            head
        };
        for (tile, values) in tiles.chunks_mut(self.lines(TILE_LEN)).zip(head.chunks(TILE_LEN)) {
            let len = values.len();
            match self.cache_type {
                CacheType::F32 => self.scatter(tile, slot, values),
                CacheType::F16 => self.scatter(tile, slot, &to_f16(values)[..len]),
                CacheType::Q8_0 | CacheType::Q4_0 => {
                    let block = quantize(self.cache_type.block_type(), values);
                    tile[0].view_mut::<[f16; PAGE_LEN]>()[slot] = block.scale;
                    self.scatter_codes(&mut tile[1..], slot, &block.codes[..len]);
                }
            }
        }
    }

    /// Writes the panel that quantized tiles stand for.
    #[inline(always)]
    pub fn expand<S: Simd>(self, simd: S, tiles: &[Line], panel: &mut [Column]) {
        let coding = self.coding();
        let (bits, zero) = (coding.bits, simd.splat(coding.zero.into()));
        let mask = simd.splat_int((1 << bits) - 1);
        for (tile, columns) in tiles.chunks(self.lines(TILE_LEN)).zip(panel.chunks_mut(TILE_LEN)) {
            let mut scales: Column = [0.0; PANEL_ROWS];
            for lane in (0..PANEL_ROWS).step_by(S::LANES) {
                simd.load_f16(&tile[0].view::<[f16; PANEL_ROWS]>()[lane..]).store(&mut scales[lane..]);
            }
            for (index, column) in columns.iter_mut().enumerate() {
                for lane in (0..PANEL_ROWS).step_by(S::LANES) {
                    let scales = match self.token_is {
                        TokenIs::Lane => simd.load(&scales[lane..]),
                        TokenIs::Column => simd.splat(scales[index]),
                    };
                    let (line, shift) = field(bits, index, lane / Line::WORDS);
                    let words = &tile[1 + line].view::<[i32; Line::WORDS]>()[lane % Line::WORDS..];
                    let codes = simd.to_floats((simd.load_ints(words) >> shift) & mask);
                    ((codes - zero) * scales).store(&mut column[lane..]);
                }
            }
        }
    }

    #[inline(always)]
    fn coding(self) -> Coding {
        self.cache_type.block_type().coding().expect("only quantized tiles have codes")
    }

    fn scatter<T: bytemuck::Pod>(self, lines: &mut [Line], slot: usize, items: &[T]) {
        let (columns, _) = bytemuck::cast_slice_mut::<_, T>(lines).as_chunks_mut::<PANEL_ROWS>();
        match self.token_is {
            TokenIs::Lane => columns.iter_mut().zip(items).for_each(|(column, &item)| column[slot] = item),
            TokenIs::Column => columns[slot][..items.len()].copy_from_slice(items),
        }
    }

    fn scatter_codes(self, lines: &mut [Line], slot: usize, codes: &[u8]) {
        let bits = self.coding().bits;
        for (dimension, &code) in codes.iter().enumerate() {
            let (column, lane) = if self.token_is == TokenIs::Lane { (dimension, slot) } else { (slot, dimension) };
            let (line, shift) = field(bits, column, lane / Line::WORDS);
            let word = &mut lines[line].view_mut::<[u32; Line::WORDS]>()[lane % Line::WORDS];
            *word = *word & !(((1 << bits) - 1) << shift) | u32::from(code) << shift;
        }
    }
}

/// Writes a float tile of keys to the start of `space` as one of values.
#[inline(always)]
pub fn transpose<T: bytemuck::Pod>(keys: &[Line], space: &mut [Line]) {
    const LEN: usize = TILE_LEN * PAGE_LEN;
    let keys: &[T] = bytemuck::cast_slice(keys);
    let mut spare = [T::zeroed(); LEN];
    let (mut from, mut to) = (&mut spare[..], &mut bytemuck::cast_slice_mut(space)[..LEN]);
    from[..keys.len()].copy_from_slice(keys);
    // Interleaving the halves rotates each index by a bit, and unlike a scatter it is vectorised.
    for _ in 0..TILE_LEN.ilog2() {
        let (first, second) = from.split_at(LEN / 2);
        for ((pair, &a), &b) in to.as_chunks_mut().0.iter_mut().zip(first).zip(second) {
            *pair = [a, b];
        }
        std::mem::swap(&mut from, &mut to);
    }
}

/// The line of codes that has this half of a column, and how far up in each word.
#[inline(always)]
fn field(bits: usize, column: usize, half: usize) -> (usize, usize) {
    let offset = (2 * column + half) * bits;
    (offset / 32, offset % 32)
}

/// Up to 32 values. They saturate, because an infinity times a masked weight of zero is not zero.
fn to_f16(values: &[f32]) -> [f16; TILE_LEN] {
    let (mut bounded, mut halves) = ([0.0; TILE_LEN], [f16::ZERO; TILE_LEN]);
    let limit = f16::MAX.to_f32_const();
    bounded.iter_mut().zip(values).for_each(|(bounded, value)| *bounded = value.clamp(-limit, limit));
    halves.convert_from_f32_slice(&bounded);
    halves
}

/// Up to 32 values, filled up with zeros.
fn quantize(block_type: BlockType, values: &[f32]) -> Block {
    let (mut padded, mut bytes, mut block) = ([0.0; TILE_LEN], [0; size_of::<Line>()], Block::default());
    padded[..values.len()].copy_from_slice(values);
    block_type.quantize(&padded, &mut bytes[..block_type.block_bytes()]);
    block.decode(block_type, &bytes);
    block
}
