//! How rows of weights lie on the device.
//!
//! Kernels read 16 bytes, a quad, at a time, and blocks are rarely whole quads. So a row holds the body of each block,
//! which is, and then what is left of each: its rest, with the scales. Nothing is decoded, and a row grows by less than a
//! quad. A dequantizer yields a run of 32 values, and rows of floats are filled up with zeros to whole runs.

use std::ops::Range;

use chaski_gguf::BlockType;

use crate::BufferId;

pub const QUAD: usize = 16;
pub const RUN_LEN: usize = 32;

/// The layout of a row.
#[derive(Clone, Copy, Debug)]
pub struct RowFormat {
    pub block_type: BlockType,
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
        Self { block_type, runs, rests: bodies / QUAD, quads: bytes.div_ceil(QUAD) }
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
        let rest = if body.start == 0 { body.end..block_bytes } else { 0..body.start };
        let (bodies, rests) = row.split_at_mut(self.rests * QUAD);
        let places = bodies.chunks_exact_mut(body.len()).zip(rests.chunks_exact_mut(rest.len()));
        for (block, (to_body, to_rest)) in stored.chunks_exact(block_bytes).zip(places) {
            to_body.copy_from_slice(&block[body.clone()]);
            to_rest.copy_from_slice(&block[rest.clone()]);
        }
    }
}

/// The bytes of a quantized block that make whole quads. The small blocks have their scales first.
fn body(block_type: BlockType) -> Range<usize> {
    let (bytes, rest) = (block_type.block_bytes(), block_type.block_bytes() % QUAD);
    if block_type.block_len() == RUN_LEN { rest..bytes } else { 0..bytes - rest }
}

/// A matrix on the device, in as many pieces as it takes for each to fit a binding.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub format: RowFormat,
    pub rows: usize,
    /// Each with the rows that it holds.
    pub pieces: Vec<(BufferId, Range<usize>)>,
}
