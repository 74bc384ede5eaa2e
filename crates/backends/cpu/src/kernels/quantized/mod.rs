//! The product of a quantized panel with inputs of 8 bits, record by record.

mod blocks;
mod inputs;
mod record;
mod tabled;
mod winograd;

pub use self::inputs::{InputBlock, LongBlock, ShortBlock};
pub use self::record::Unpacked;
pub use self::tabled::multiply_tabled;
pub use self::winograd::WideBlock;

use std::array::{from_mut, from_ref};
use std::cell::Cell;

use self::blocks::{Multiplier, Tile};
use self::record::Packed;
use super::Products;
use crate::matrix::{Format, PANEL_ROWS};
use crate::memory::Line;
use crate::simd::{Simd, unroll};

/// How far ahead in each half of a panel lines are asked for.
const LINES_AHEAD: usize = 32;

/// The most rows for [`multiply_few`], which the registers limit. For wasm, a second kernel is not worth its size.
pub const fn few_rows<S: Simd>() -> usize {
    match (S::LANES, S::REGISTERS) {
        (4, _) => 1,
        (_, ..32) => 2,
        _ => 8,
    }
}

/// Writes the products of so few input rows that they make one tile, for which weights are unpacked in the registers.
pub fn multiply_few<S: Simd, F: Format, B: Multiplier>(
    simd: S,
    panel: [&[Line]; 3],
    blocks: &[B],
    space: &mut Unpacked,
    sums: &mut [Products],
) {
    sums.fill([0.0; PANEL_ROWS]);
    if const { few_rows::<S>() == 1 } {
        add_few::<S, F, B, 4, 1>(simd, panel, blocks, space, sums);
    } else if sums.len() == 1 {
        add_few::<S, F, B, 2, 1>(simd, panel, blocks, space, sums);
    } else if const { few_rows::<S>() == 2 } {
        add_few::<S, F, B, 1, 2>(simd, panel, blocks, space, sums);
    } else {
        match sums.len() {
            2 => add_few::<S, F, B, 2, 2>(simd, panel, blocks, space, sums),
            3 => add_few::<S, F, B, 2, 3>(simd, panel, blocks, space, sums),
            4 => add_few::<S, F, B, 2, 4>(simd, panel, blocks, space, sums),
            5 => add_few::<S, F, B, 2, 5>(simd, panel, blocks, space, sums),
            6 => add_few::<S, F, B, 2, 6>(simd, panel, blocks, space, sums),
            7 => add_few::<S, F, B, 2, 7>(simd, panel, blocks, space, sums),
            _ => add_few::<S, F, B, 2, 8>(simd, panel, blocks, space, sums),
        }
    }
}

fn add_few<S: Simd, F: Format, B: Multiplier, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    panel: [&[Line]; 3],
    blocks: &[B],
    Unpacked { factors, .. }: &mut Unpacked,
    sums: &mut [Products],
) {
    let sums: &mut [Products; ROWS] = sums.try_into().expect("the rows make one tile");
    simd.vectorize(
        #[inline(always)]
        move || {
            // Measured: one or two rows gain nothing from asking earlier.
            let ahead = if ROWS > 2 { 2 * LINES_AHEAD } else { LINES_AHEAD };
            for (index, blocks) in blocks.as_chunks().0.iter().enumerate() {
                let record = Packed::<F>::new(panel, index);
                record.prefetch_header(simd, ahead);
                record.prefetch_halves(simd, 0..F::LAYOUT.factors.lines(), ahead);
                record.unpack_factors(simd, factors);
                let codes = inlined(
                    #[inline(always)]
                    |chunk, quad, lane| {
                        if (quad, lane) == (0, 0) {
                            record.prefetch_halves(
                                simd,
                                F::LAYOUT.chunk_start(chunk)..F::LAYOUT.chunk_start(chunk + 1),
                                ahead,
                            );
                        }
                        record.weights(simd, chunk, quad, lane)
                    },
                );
                unroll!(for part in 0..{ PANEL_ROWS / (VECTORS * S::LANES) } {
                    let tile = Tile::<_, _, VECTORS> { simd, first_lane: part * VECTORS * S::LANES, factors, codes };
                    B::add::<S, F, VECTORS, ROWS>(&tile, blocks, sums);
                });
            }
        },
    );
}

/// Writes the products of more input rows, whose blocks are in the order of the records. Each record is unpacked
/// once, and meets all rows while it is in the nearest cache.
pub fn multiply_rows<S: Simd, F: Format, B: Multiplier>(
    simd: S,
    panel: [&[Line]; 3],
    blocks: &[B],
    space: &mut Unpacked,
    sums: &mut [Products],
) {
    sums.fill([0.0; PANEL_ROWS]);
    if const { S::LANES == 4 } {
        add_rows::<S, F, B, 4, 2>(simd, panel, blocks, space, sums);
    } else if const { S::REGISTERS < 32 } {
        add_rows::<S, F, B, 1, 4>(simd, panel, blocks, space, sums);
    } else if sums.len() % 6 <= sums.len() % 4 || sums.len() > 24 {
        add_rows::<S, F, B, 2, 6>(simd, panel, blocks, space, sums);
    } else {
        add_rows::<S, F, B, 2, 4>(simd, panel, blocks, space, sums);
    }
}

/// Goes through the rows in tiles of this shape, and through the rest one by one.
fn add_rows<S: Simd, F: Format, B: Multiplier, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    panel: [&[Line]; 3],
    blocks: &[B],
    space: &mut Unpacked,
    sums: &mut [Products],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let half_lines = const { F::LAYOUT.half_lines() };
            let ahead = LINES_AHEAD.max(half_lines);
            // A later record is asked for in shares, since a core can wait for only so many lines at once.
            let (tiles, chunks) = (sums.len() / ROWS + sums.len() % ROWS, F::LAYOUT.chunks());
            let shares_of_tile = if chunks == 1 { 1 } else { chunks * PANEL_ROWS / (VECTORS * S::LANES) };
            let share = half_lines.div_ceil(tiles * shares_of_tile);
            for (index, blocks) in blocks.chunks_exact(sums.len()).enumerate() {
                let record = Packed::<F>::new(panel, index);
                record.prefetch_header(simd, ahead);
                record.unpack_factors(simd, &mut space.factors);
                B::unpack(simd, &record, space);
                let asked = Cell::new(0);
                let ask = inlined(
                    #[inline(always)]
                    || {
                        let first = asked.get();
                        if first < half_lines {
                            asked.set(half_lines.min(first + share));
                            record.prefetch_halves(simd, first..asked.get(), ahead);
                        }
                    },
                );
                add_tiles::<S, F, B, VECTORS, ROWS>(simd, space, ask, blocks, sums);
            }
        },
    );
}

/// Adds an unpacked record's products with a block of each row.
#[inline(always)]
fn add_tiles<S: Simd, F: Format, B: Multiplier, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    space: &Unpacked,
    ask: impl Fn() + Copy,
    blocks: &[B],
    sums: &mut [Products],
) {
    let ((tiles, other_blocks), (tile_sums, other_sums)) = (blocks.as_chunks(), sums.as_chunks_mut());
    for (blocks, sums) in tiles.iter().zip(tile_sums) {
        add_unpacked::<S, F, B, VECTORS, ROWS>(simd, space, ask, blocks, sums);
    }
    for (block, sums) in other_blocks.iter().zip(other_sums) {
        add_unpacked::<S, F, B, VECTORS, 1>(simd, space, ask, from_ref(block), from_mut(sums));
    }
}

/// Calls `ask` once for a short record, and with each chunk of each part for a long one.
#[inline(always)]
fn add_unpacked<S: Simd, F: Format, B: Multiplier, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    Unpacked { factors, codes }: &Unpacked,
    ask: impl Fn(),
    blocks: &[B; ROWS],
    sums: &mut [Products; ROWS],
) {
    if F::LAYOUT.chunks() == 1 {
        ask();
    }
    for first_lane in (0..PANEL_ROWS / (VECTORS * S::LANES)).map(|part| part * VECTORS * S::LANES) {
        let codes = inlined(
            #[inline(always)]
            |chunk: usize, quad: usize, lane: usize| {
                if F::LAYOUT.chunks() > 1 && (quad, lane) == (0, first_lane) {
                    ask();
                }
                simd.load_ints(&codes[chunk][quad][lane..])
            },
        );
        let tile = Tile::<_, _, VECTORS> { simd, first_lane, factors, codes };
        B::add::<S, F, VECTORS, ROWS>(&tile, blocks, sums);
    }
}

/// Only an argument can carry the attribute that a kernel's closure needs.
#[inline(always)]
fn inlined<C>(closure: C) -> C {
    closure
}
