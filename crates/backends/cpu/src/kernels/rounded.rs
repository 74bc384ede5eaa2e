//! A projection's input rows, in each form that some weight needs.

use std::ops::Range;

use bytemuck::Zeroable;
use chaski_gguf::BlockType;
use chaski_graph::Result;

use super::quantized::{InputBlock, LongBlock, ShortBlock, WideBlock};
use super::rowwise::TASK_LEN;
use crate::disjoint::Disjoint;
use crate::memory::grown;
use crate::pool::Pool;
use crate::simd::Simd;

/// The most input rows that a task takes through a panel. They then stay in the second cache, and their sums in the
/// first.
pub const BAND_ROWS: usize = 72;
/// A multiple of the usual tiles' rows.
const TILE_ROWS: usize = 12;

/// Rows of inputs, cut into bands that are as even as whole tiles allow.
#[derive(Clone, Copy)]
pub struct Bands<'a> {
    pub values: &'a [f32],
    pub width: usize,
    pub rows: usize,
}

impl<'a> Bands<'a> {
    pub fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, width, rows: values.len() / width }
    }

    pub fn count(self) -> usize {
        self.rows.div_ceil(BAND_ROWS)
    }

    /// The rows of the `index`th.
    pub fn band(self, index: usize) -> Range<usize> {
        let start = |index: usize| index * self.rows.div_ceil(TILE_ROWS) / self.count() * TILE_ROWS;
        start(index)..self.rows.min(start(index + 1))
    }
}

/// Where a row is among bands.
#[derive(Clone, Copy, Zeroable)]
pub struct Seat {
    band_start: usize,
    band_len: usize,
    row: usize,
}

impl Seat {
    #[inline(always)]
    pub fn new(band: &Range<usize>, row: usize) -> Self {
        Self { band_start: band.start, band_len: band.len(), row: row - band.start }
    }
}

/// How inputs are given to a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Floats,
    Short,
    Wide,
    Long,
}

impl Form {
    pub const ROUNDED: [Self; 3] = [Self::Short, Self::Wide, Self::Long];

    /// For weights of this type, and few input rows or more.
    pub const fn of<S: Simd>(block_type: BlockType, has_few_rows: bool) -> Self {
        let Some(coding) = block_type.coding() else { return Self::Floats };
        let is_bytes = coding.bits == 8 || coding.levels.is_some();
        if is_bytes && S::NARROW_SUMS && !has_few_rows {
            Self::Wide
        } else if is_bytes || block_type.block_len() == ShortBlock::LEN {
            Self::Short
        } else {
            Self::Long
        }
    }
}

/// Inputs in 8 bits. A band has the first block of each of its rows, then the second, and so on, which is the order in
/// which the kernels read them.
#[derive(Default)]
pub struct Rounded {
    pub short: Vec<ShortBlock>,
    pub wide: Vec<WideBlock>,
    pub long: Vec<LongBlock>,
}

impl Rounded {
    /// Makes one form of the inputs. If there are `seats`, each row goes to as many of them, and not to its own band.
    pub fn round<S: Simd>(&mut self, simd: S, pool: &mut Pool, x: Bands, seats: &[Seat], form: Form) -> Result<()> {
        match form {
            Form::Floats => Ok(()),
            Form::Short => round(simd, pool, x, seats, &mut self.short),
            Form::Wide => round(simd, pool, x, seats, &mut self.wide),
            Form::Long => round(simd, pool, x, seats, &mut self.long),
        }
    }
}

fn round<S: Simd, B: InputBlock>(
    simd: S,
    pool: &mut Pool,
    x: Bands,
    seats: &[Seat],
    blocks: &mut Vec<B>,
) -> Result<()> {
    let (row_blocks, copies) = (x.width / B::LEN, seats.len() / x.rows.max(1));
    let blocks = Disjoint::new(grown(blocks, x.rows.max(seats.len()) * row_blocks)?);
    // With fewer rows, threads would write to the same lines.
    let task_rows = TASK_LEN.div_ceil(x.width).next_multiple_of(4);
    let band_tasks = x.rows.min(BAND_ROWS).div_ceil(task_rows);
    pool.run(x.count() * band_tasks, &|task, _| {
        let band = x.band(task / band_tasks);
        simd.vectorize(
            #[inline(always)]
            || {
                for row in band.clone().skip(task % band_tasks * task_rows).take(task_rows) {
                    let own = [Seat::new(&band, row)];
                    let seats = if copies == 0 { &own } else { &seats[row * copies..][..copies] };
                    for (index, values) in x.values[row * x.width..][..x.width].chunks_exact(B::LEN).enumerate() {
                        let block = B::new(simd, values);
                        for seat in seats {
                            let place = seat.band_start * row_blocks + index * seat.band_len + seat.row;
                            // SAFETY: each block of each seat has a place of its own, and its row is this task's alone.
                            unsafe { blocks.slice(place..place + 1)[0] = block };
                        }
                    }
                }
            },
        );
    });
    Ok(())
}
