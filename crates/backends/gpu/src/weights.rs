//! How rows of weights lie on the device.
//!
//! Kernels read 16 bytes, a quad, at a time, and blocks are rarely whole quads. So a row holds the body of each block,
//! which is, and then what is left of each: its rest, with the scales. Nothing is decoded, and a row grows by less than a
//! quad. A dequantizer yields a run of 32 values, and rows of floats are filled up with zeros to whole runs.
//!
//! A type that looks its levels up has its [`table`] ahead of the rows, in each buffer.

use std::ops::Range;

use chaski_gguf::BlockType;

use crate::BufferId;

pub const QUAD: usize = 16;
pub const RUN_LEN: usize = 32;

/// The layout of a row.
#[derive(Clone, Copy, Debug)]
pub struct RowFormat {
    pub block_type: BlockType,
    /// The size of the [`table`].
    pub table_bytes: usize,
    pub runs: usize,
    /// The quad at which the rests start.
    pub rests: usize,
    pub quads: usize,
}

impl RowFormat {
    pub fn new(block_type: BlockType, len: usize) -> Self {
        let runs = len.div_ceil(RUN_LEN);
        let (bytes, blocks) = (block_type.bytes_for(runs * RUN_LEN), runs * RUN_LEN / block_type.block_len());
        let bodies = if block_type.coding().is_some() { blocks * body(block_type).len() } else { bytes };
        Self {
            block_type,
            table_bytes: table(block_type).len(),
            runs,
            rests: bodies / QUAD,
            quads: bytes.div_ceil(QUAD),
        }
    }

    pub fn bytes(&self) -> usize {
        self.quads * QUAD
    }

    /// Fills a row of zeros from one as a file has it.
    pub fn repack(&self, stored: &[u8], row: &mut [u8]) {
        let (body, block_bytes) = (body(self.block_type), self.block_type.block_bytes());
        if self.block_type.coding().is_none() || body.len() == block_bytes {
            return row[..stored.len()].copy_from_slice(stored);
        }
        let (bodies, rests) = row.split_at_mut(self.rests * QUAD);
        let places = bodies.chunks_exact_mut(body.len()).zip(rests.chunks_exact_mut(block_bytes - body.len()));
        for (block, (to_body, to_rest)) in stored.chunks_exact(block_bytes).zip(places) {
            let (before, after) = to_rest.split_at_mut(body.start);
            before.copy_from_slice(&block[..body.start]);
            to_body.copy_from_slice(&block[body.clone()]);
            after.copy_from_slice(&block[body.end..]);
        }
    }
}

/// The bytes of a quantized block that make whole quads, and start where a field does.
fn body(block_type: BlockType) -> Range<usize> {
    use BlockType::*;
    let (bytes, rest) = (block_type.block_bytes(), block_type.block_bytes() % QUAD);
    match block_type {
        Q2_K | Q3_K | Q6_K | IQ1_M | TQ1_0 | TQ2_0 => 0..bytes - rest,
        IQ2_XS | IQ3_S => 2..66,
        _ => rest..bytes,
    }
}

/// Each entry of a type's code book, or else each of its 16 codes, as levels of a byte that are raised by 128. It is empty
/// for the types whose levels are evenly spaced.
pub fn table(block_type: BlockType) -> Vec<u8> {
    let Some(coding) = block_type.coding().filter(|coding| coding.levels.is_some()) else { return vec![] };
    let level = |code: u16| coding.level(code as u8).cast_unsigned() ^ 128;
    let (book, bits) = (block_type.code_book(), if coding.bits == 4 { 4 } else { 2 });
    if book.is_empty() && bits == 4 {
        return (0..16).map(level).collect();
    }
    let (mut table, mask) = (Vec::new(), (1 << bits) - 1);
    for entry in book {
        table.extend((0..16).step_by(bits).map(|shift| level(entry >> shift & mask)));
    }
    table
}

/// A matrix on the device, in as many pieces as it takes for each to fit a binding.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub format: RowFormat,
    pub rows: usize,
    /// Each with the rows that it holds.
    pub pieces: Vec<(BufferId, Range<usize>)>,
}
