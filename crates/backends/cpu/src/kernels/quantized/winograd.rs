//! Q8_0 for many rows, where products of bytes are summed in 16 bits. Two of them fill such a sum, so each
//! multiplication needs a second one to widen it. Winograd's inner product needs a quarter as many:
//!
//! ```text
//! w₀x₀ + w₁x₁ = (w₀ + x₁)(w₁ + x₀) − w₀w₁ − x₀x₁
//! ```
//!
//! The last two terms are summed once for a block of weights and once for a block of inputs. All of it is exact, so the
//! bits are those of the plain product.

use bytemuck::{Zeroable, cast};

use super::blocks::{Codes, Multiplier, Tile, each_quad};
use super::inputs::{InputBlock, round};
use super::record::{Packed, Unpacked};
use crate::kernels::Products;
use crate::matrix::{Format, PANEL_ROWS};
use crate::simd::{Ints, Simd, TOP_BITS, unroll};

/// The weights' even and odd bytes are unpacked into these chunks.
const EVEN: usize = 0;
const ODD: usize = 1;

/// 32 inputs, rounded to 8 bits and held in 16.
#[derive(Clone, Copy, Zeroable)]
pub struct WideBlock {
    /// Codes 0 and 2 of each quad.
    even: [i32; 8],
    /// Codes 1 and 3.
    odd: [i32; 8],
    scale: f32,
    /// Takes out the inputs' own term, and the 128 by which the weights are raised.
    start: i32,
}

impl InputBlock for WideBlock {
    const LEN: usize = 32;

    #[inline(always)]
    fn new<S: Simd>(values: &[f32]) -> Self {
        let (scale, codes) = round::<32>(values);
        let pairs: [i16; 16] = cast(codes);
        let (mut even, mut odd, mut start) = ([0; 16], [0; 16], 0);
        for (index, pair) in pairs.into_iter().enumerate() {
            (even[index], odd[index]) = (pair << 8 >> 8, pair >> 8);
            start -= i32::from(even[index]) * i32::from(odd[index]) + 128 * i32::from(even[index] + odd[index]);
        }
        Self { even: cast(even), odd: cast(odd), scale, start }
    }
}

impl Multiplier for WideBlock {
    #[inline(always)]
    fn unpack<S: Simd, F: Format>(simd: S, record: &Packed<F>, out: &mut Unpacked) {
        let low_bytes = simd.splat_int(0x00ff_00ff);
        unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
            let (lane, mut own_term) = (vector * S::LANES, simd.splat_int(0));
            unroll!(for quad in 0..8 {
                let raised = record.codes(simd, 0, quad, lane) ^ simd.splat_int(TOP_BITS);
                let (even, odd) = (raised & low_bytes, (raised >> 8) & low_bytes);
                even.store(&mut out.codes[EVEN][quad][lane..]);
                odd.store(&mut out.codes[ODD][quad][lane..]);
                own_term = simd.dot_pairs(own_term, even, odd);
            });
            own_term.store(&mut out.factors.corrections[0][lane..]);
        });
    }

    #[inline(always)]
    fn add<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        tile: &Tile<S, impl Codes<S>, VECTORS>,
        blocks: &[Self; ROWS],
        sums: &mut [Products; ROWS],
    ) {
        let (simd, factors) = (tile.simd, tile.factors);
        let mut totals = [[simd.splat_int(0); VECTORS]; ROWS];
        unroll!(for row in 0..ROWS {
            unroll!(for vector in 0..VECTORS {
                totals[row][vector] = simd.splat_int(blocks[row].start) - tile.ints(&factors.corrections[0], vector);
            });
        });
        each_quad!(for quad in 0..8, rolled if S::LANES == 4, {
            let (even, odd) = (tile.weights(EVEN, quad), tile.weights(ODD, quad));
            unroll!(for row in 0..ROWS {
                let inputs = [simd.splat_int(blocks[row].even[quad]), simd.splat_int(blocks[row].odd[quad])];
                for (vector, total) in totals[row].iter_mut().enumerate() {
                    *total =
                        simd.dot_pairs(*total, even[vector].add_pairs(inputs[1]), odd[vector].add_pairs(inputs[0]));
                }
            });
        });
        unroll!(for vector in 0..VECTORS {
            let scales = tile.floats(&factors.scales, vector);
            unroll!(for row in 0..ROWS {
                tile.add_to(
                    &mut sums[row],
                    vector,
                    simd.to_floats(totals[row][vector]),
                    scales * simd.splat(blocks[row].scale),
                );
            });
        });
    }
}
