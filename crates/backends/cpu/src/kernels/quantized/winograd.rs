//! Q8_0 for many rows, where products of bytes are summed in 16 bits. Two of them fill such a sum, so each
//! multiplication needs a second one to widen it. Winograd's inner product needs half as many:
//!
//! ```text
//! w₀x₀ + w₁x₁ = (w₀ + x₁)(w₁ + x₀) − w₀w₁ − x₀x₁
//! ```
//!
//! Each place in the first half of a block is paired with the same place in the second. The last two terms are summed
//! once for a block of weights and once for a block of inputs. All of it is exact, so the bits are those of the plain
//! product.

use bytemuck::{Zeroable, cast};

use super::blocks::{Codes, Multiplier, Tile, each_quad};
use super::inputs::{InputBlock, Rounding, total};
use super::record::{Packed, Unpacked};
use crate::kernels::Products;
use crate::matrix::{Format, PANEL_ROWS};
use crate::simd::{Floats, Ints, Simd, TOP_BITS, unroll};

/// 32 inputs, rounded to 8 bits and held in 16.
#[derive(Clone, Copy, Zeroable)]
pub struct WideBlock {
    /// For each quad, its codes 0 and 2, and then for each quad its codes 1 and 3. Weights are unpacked alike, into
    /// two chunks.
    pairs: [[i32; 8]; 2],
    scale: f32,
    /// Takes out the inputs' own term, and the 128 by which the weights are raised.
    start: i32,
}

impl InputBlock for WideBlock {
    const LEN: usize = 32;

    #[inline(always)]
    fn new<S: Simd>(simd: S, values: &[f32]) -> Self {
        let Rounding { scale, codes, whole } = Rounding::<32>::of(simd, values);
        let (mut even, mut odd) = (cast::<_, [i16; 16]>(codes), cast::<_, [i16; 16]>(codes));
        even.iter_mut().for_each(|codes| *codes = *codes << 8 >> 8);
        odd.iter_mut().for_each(|codes| *codes >>= 8);
        let mut excess = simd.splat(0.0);
        for (first, second) in whole[..16].chunks_exact(S::LANES).zip(whole[16..].chunks_exact(S::LANES)) {
            let (first, second) = (simd.load(first), simd.load(second));
            excess = first.mul_add(second, (first + second).mul_add(simd.splat(128.0), excess));
        }
        Self { pairs: cast([even, odd]), scale, start: -total(simd, excess) }
    }
}

/// Writes the weights as pairs, and their own term. `quads` gives their signed bytes for a quad and a first lane.
#[inline(always)]
fn widen<S: Simd>(simd: S, quads: impl Fn(&Unpacked, usize, usize) -> S::Ints, out: &mut Unpacked) {
    let low_bytes = simd.splat_int(0x00ff_00ff);
    unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
        let (lane, mut own_term) = (vector * S::LANES, simd.splat_int(0));
        for quad in 0..4 {
            let first = quads(out, quad, lane) ^ simd.splat_int(TOP_BITS);
            let second = quads(out, quad + 4, lane) ^ simd.splat_int(TOP_BITS);
            unroll!(for parity in 0..2 {
                let (first, second) = ((first >> (8 * parity)) & low_bytes, (second >> (8 * parity)) & low_bytes);
                first.store(&mut out.codes[parity][quad][lane..]);
                second.store(&mut out.codes[parity][quad + 4][lane..]);
                own_term = simd.dot_pairs(own_term, first, second);
            });
        }
        own_term.store(&mut out.factors.corrections[0][lane..]);
    });
}

impl Multiplier for WideBlock {
    #[inline(always)]
    fn unpack<S: Simd, F: Format>(simd: S, record: &Packed<F>, out: &mut Unpacked) {
        widen(
            simd,
            #[inline(always)]
            |_, quad, lane| record.codes(simd, 0, quad, lane),
            out,
        );
    }

    /// Where sums are narrow, signed weights are plain bytes.
    #[inline(always)]
    fn adopt<S: Simd>(simd: S, space: &mut Unpacked) {
        widen(
            simd,
            #[inline(always)]
            |space, quad, lane| simd.load_ints(&space.codes[0][quad][lane..]),
            space,
        );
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
        each_quad!(for step in 0..8, rolled if S::LANES == 4, {
            let (parity, quad) = (step / 4, step % 4);
            let (first, second) = (tile.weights(parity, quad), tile.weights(parity, quad + 4));
            unroll!(for row in 0..ROWS {
                let pairs = &blocks[row].pairs[parity];
                let inputs = [simd.splat_int(pairs[quad]), simd.splat_int(pairs[quad + 4])];
                for (vector, total) in totals[row].iter_mut().enumerate() {
                    *total = simd.dot_pairs(*total, first[vector].add_pairs(inputs[1]), second[vector].add_pairs(inputs[0]));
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
