//! Cuts the product of one panel with some input rows into tiles that fit the registers.

use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::simd::{Floats, Simd, unroll};

/// One input row's products with a panel.
pub type Products = [f32; PANEL_ROWS];

/// The product of a panel with input rows.
pub trait Product<S: Simd> {
    /// The bits of a weight, or `None` for floats.
    const BITS: Option<usize> = None;

    /// `ROWS` input rows from `first_row` on, against `VECTORS` vectors of the panel's rows from `first_lane` on.
    fn tile<const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> Sums<S, VECTORS, ROWS>;

    /// Tiles that lie side by side. Where they can take turns block by block, the panel is read in the order of its lines.
    #[inline(always)]
    fn tiles<const PARTS: usize, const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> [Sums<S, VECTORS, ROWS>; PARTS] {
        let mut sums = [[[simd.splat(0.0); VECTORS]; ROWS]; PARTS];
        for (part, sums) in sums.iter_mut().enumerate() {
            *sums = self.tile(simd, first_lane + part * VECTORS * S::LANES, first_row);
        }
        sums
    }
}

/// For each input row, some vectors of products.
pub type Sums<S, const VECTORS: usize, const ROWS: usize> = [[<S as Simd>::Floats; VECTORS]; ROWS];

/// Writes the products of `rows` input rows to every `stride`th item of `out`.
pub fn multiply<S: Simd, P: Product<S>>(simd: S, product: &P, rows: usize, out: &mut [Products], stride: usize) {
    let mut tiles = Tiles { simd, product, rows, out, stride, done: 0 };
    if const { S::LANES == 4 } {
        // The shapes that V8 keeps in x86's 16 registers.
        if const { P::BITS.is_none() } {
            tiles.take::<1, 2, 4>();
        }
        if const { matches!(P::BITS, Some(..8)) && !S::WIDENS_BYTES } {
            tiles.take::<1, 1, 8>();
        } else {
            tiles.take::<1, 4, 2>();
        }
        // Wasm cannot prefetch, and the processor does it well only for lines that are read in order.
        if const { P::BITS.is_some() } { tiles.take::<2, 4, 1>() } else { tiles.take::<1, 8, 1>() }
    } else {
        if const { S::REGISTERS >= 32 } {
            tiles.take::<1, 2, 6>();
            tiles.take::<1, 2, 4>();
        } else {
            tiles.take::<1, 1, 4>();
        }
        tiles.take::<1, 2, 2>();
        tiles.take::<1, 2, 1>();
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
    fn take<const PARTS: usize, const VECTORS: usize, const ROWS: usize>(&mut self) {
        let Self { simd, product, stride, .. } = *self;
        while self.done + ROWS <= self.rows {
            let (first_row, out) = (self.done, &mut self.out[self.done * stride..]);
            for first_lane in (0..PANEL_ROWS).step_by(PARTS * VECTORS * S::LANES) {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let sums = product.tiles::<PARTS, VECTORS, ROWS>(simd, first_lane, first_row);
                        unroll!(for row in 0..ROWS {
                            for (vector, sum) in sums.iter().flat_map(|part| &part[row]).enumerate() {
                                sum.store(&mut out[row * stride][first_lane + vector * S::LANES..]);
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
