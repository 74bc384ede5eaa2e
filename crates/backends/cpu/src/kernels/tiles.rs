//! Cuts the product of one panel with some input rows into tiles that fit the registers.

use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::simd::{Floats, LANES, Simd, unroll};

/// One input row's products with a panel.
pub type Products = [f32; PANEL_ROWS];

/// The product of a panel with input rows.
pub trait Product<S: Simd> {
    /// `ROWS` input rows from `first_row` on, against `HALVES` halves of the panel from `first_half` on.
    fn tile<const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
    ) -> [[S::Floats; HALVES]; ROWS];
}

/// Writes the products of `rows` input rows to every `stride`th item of `out`.
pub fn multiply<S: Simd>(simd: S, product: &impl Product<S>, rows: usize, out: &mut [Products], stride: usize) {
    let mut tiles = Tiles { simd, product, rows, out, stride, done: 0 };
    if const { S::REGISTERS >= 32 } {
        tiles.take::<2, 6>();
        tiles.take::<2, 4>();
    } else if const { S::REGISTERS >= 8 } {
        tiles.take::<1, 4>();
    }
    if const { S::REGISTERS >= 8 } {
        tiles.take::<2, 2>();
        tiles.take::<2, 1>();
    } else {
        tiles.take::<1, 2>();
        tiles.take::<1, 1>();
    }
}

struct Tiles<'a, S, P> {
    simd: S,
    product: &'a P,
    rows: usize,
    out: &'a mut [Products],
    stride: usize,
    done: usize,
}

impl<S: Simd, P: Product<S>> Tiles<'_, S, P> {
    /// Computes as many tiles of this shape as the remaining rows fill.
    fn take<const HALVES: usize, const ROWS: usize>(&mut self) {
        let Self { simd, product, stride, .. } = *self;
        while self.done + ROWS <= self.rows {
            let (first_row, out) = (self.done, &mut self.out[self.done * stride..]);
            for first_half in (0..2).step_by(HALVES) {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let sums = product.tile::<HALVES, ROWS>(simd, first_half, first_row);
                        unroll!(for row in 0..ROWS {
                            for (half, sum) in sums[row].iter().enumerate() {
                                out[row * stride].as_chunks_mut::<LANES>().0[first_half + half] = sum.to_array();
                            }
                        });
                    },
                );
            }
            self.done += ROWS;
        }
    }
}

/// `ROWS` stretches of `len` items, `stride` apart.
#[inline(always)]
pub fn input_rows<T, const ROWS: usize>(items: &[T], stride: usize, len: usize) -> [&[T]; ROWS] {
    let mut rows = [&items[..len]; ROWS];
    unroll!(for row in 0..ROWS {
        rows[row] = &items[row * stride..][..len];
    });
    rows
}

/// Asks for the lines that the kernel will reach some time after these. Decoding reads each weight once, and without
/// this it waits for memory far more than it computes.
#[inline(always)]
pub fn prefetch_after<S: Simd>(simd: S, lines: &[Line]) {
    const LINES_AHEAD: usize = 80;
    for line in lines {
        simd.prefetch(std::ptr::from_ref(line).wrapping_add(LINES_AHEAD));
    }
}
