//! The product of one record with a block of each of a few input rows: exact integer sums, then one fixed sequence of
//! float operations.

use super::inputs::{LongBlock, ShortBlock};
use super::record::{Factors, Lanes, Packed, Unpacked};
use crate::kernels::Products;
use crate::matrix::{CHUNK_LEN, Format};
use crate::simd::{Floats, Simd, unroll};

/// For each input row, some vectors of exact sums.
pub type Totals<S, const VECTORS: usize, const ROWS: usize> = [[<S as Simd>::Ints; VECTORS]; ROWS];

/// `VECTORS` vectors of a record's rows.
pub struct Tile<'a, S, C, const VECTORS: usize> {
    pub simd: S,
    pub first_lane: usize,
    pub factors: &'a Factors,
    /// Gives the weights for a chunk, a quad and a first lane.
    pub codes: C,
}

pub trait Codes<S: Simd>: Fn(usize, usize, usize) -> S::Ints {}

impl<S: Simd, C: Fn(usize, usize, usize) -> S::Ints> Codes<S> for C {}

/// Repeats the body for the first `count` quads, in a loop that stays rolled if `is_rolled`. Unrolled, wasm's compiler
/// finishes one sum after another, and their operands no longer fit the registers.
macro_rules! each_quad {
    (for $quad:ident in 0..$count:expr, rolled if $is_rolled:expr, $body:block) => {
        if const { $is_rolled } {
            #[allow(clippy::needless_range_loop, reason = "the body also takes a plain index")]
            for $quad in 0..std::hint::black_box($count).min($count) $body
        } else {
            unroll!(for $quad in 0..{ $count } $body)
        }
    };
}
pub(super) use each_quad;

/// A block of inputs, as long as a record.
pub trait Multiplier: Sized {
    /// Writes the codes in the form that [`add`](Self::add) reads.
    #[inline(always)]
    fn unpack<S: Simd, F: Format>(simd: S, record: &Packed<F>, out: &mut Unpacked) {
        record.unpack_codes(simd, out);
    }

    /// Brings the first chunk into that form from [signed weights](Simd::signed_weights), within the first two.
    #[inline(always)]
    fn adopt<S: Simd>(_simd: S, _space: &mut Unpacked) {}

    /// Adds the tile's products with each block to its sums.
    fn add<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        tile: &Tile<S, impl Codes<S>, VECTORS>,
        blocks: &[Self; ROWS],
        sums: &mut [Products; ROWS],
    );
}

impl<S: Simd, C: Codes<S>, const VECTORS: usize> Tile<'_, S, C, VECTORS> {
    #[inline(always)]
    fn lane(&self, vector: usize) -> usize {
        self.first_lane + vector * S::LANES
    }

    #[inline(always)]
    pub fn ints(&self, lanes: &Lanes<i32>, vector: usize) -> S::Ints {
        self.simd.load_ints(&lanes[self.lane(vector)..])
    }

    #[inline(always)]
    pub fn floats(&self, lanes: &Lanes<f32>, vector: usize) -> S::Floats {
        self.simd.load(&lanes[self.lane(vector)..])
    }

    #[inline(always)]
    pub fn weights(&self, chunk: usize, quad: usize) -> [S::Ints; VECTORS] {
        let mut weights = [self.simd.splat_int(0); VECTORS];
        unroll!(for vector in 0..VECTORS {
            weights[vector] = (self.codes)(chunk, quad, self.lane(vector));
        });
        weights
    }

    /// Adds `a × b` to a row's sums.
    #[inline(always)]
    pub fn add_to(&self, sums: &mut Products, vector: usize, a: S::Floats, b: S::Floats) {
        a.mul_add(b, self.floats(sums, vector)).store(&mut sums[self.lane(vector)..]);
    }

    /// Adds a block of Q8_0's products to `totals`.
    #[inline(always)]
    fn add_signed<const ROWS: usize>(&self, inputs: [&[i32; 8]; ROWS], totals: &mut Totals<S, VECTORS, ROWS>) {
        let simd = self.simd;
        each_quad!(for quad in 0..8, rolled if S::LANES == 4, {
            let weights = self.weights(0, quad);
            unroll!(for row in 0..ROWS {
                let input = simd.splat_int(inputs[row][quad]);
                for (total, weights) in totals[row].iter_mut().zip(weights) {
                    *total = simd.dot_signed(*total, weights, input);
                }
            });
        });
    }

    /// Adds a chunk's products to `totals`, for unsigned codes. The K types multiply each group's by its factor, and
    /// `start` gives what a row's sum for a group starts from.
    #[inline(always)]
    fn add_chunk<F: Format, const ROWS: usize>(
        &self,
        chunk: usize,
        inputs: [&[i32; 8]; ROWS],
        start: impl Fn(usize, usize) -> i32,
        totals: &mut Totals<S, VECTORS, ROWS>,
    ) {
        let (simd, coding, has_factors) = (self.simd, F::LAYOUT.coding, F::LAYOUT.groups > 1);
        let has_partials = has_factors || S::NARROW_SUMS;
        unroll!(for run in 0..{ 8 / run_quads::<S, F>() } {
            let first_quad = run * run_quads::<S, F>();
            let group = (chunk * CHUNK_LEN + 4 * first_quad) / coding.group_len;
            let mut partials = *totals;
            if has_partials {
                unroll!(for row in 0..ROWS {
                    partials[row] = [simd.splat_int(start(row, group)); VECTORS];
                });
            }
            each_quad!(for quad in 0..run_quads::<S, F>(), rolled if S::LANES == 4 && ROWS > 1 && run_quads::<S, F>() > 2, {
                let weights = self.weights(chunk, first_quad + quad);
                unroll!(for row in 0..ROWS {
                    let input = simd.splat_int(inputs[row][first_quad + quad]);
                    for (partial, weights) in partials[row].iter_mut().zip(weights) {
                        *partial = simd.dot(*partial, weights, input);
                    }
                });
            });
            unroll!(for vector in 0..VECTORS {
                let factor = self.ints(&self.factors.groups[group], vector);
                for (totals, partials) in totals.iter_mut().zip(&partials) {
                    totals[vector] = match (has_factors, has_partials) {
                        (true, _) => simd.add_scaled_partial(totals[vector], partials[vector], factor),
                        (false, true) => simd.add_partial(totals[vector], partials[vector]),
                        (false, false) => partials[vector],
                    };
                }
            });
        });
    }
}

/// How many quads go into a partial sum: a group's, unless that would overflow.
const fn run_quads<S: Simd, F: Format>() -> usize {
    let (coding, group_quads) = (F::LAYOUT.coding, F::LAYOUT.coding.group_len / 4);
    // A sum that starts without the offset ends as that of weights half as large, even if it wraps on the way.
    let bits = coding.bits - (F::LAYOUT.groups > 1 && !coding.has_min) as usize;
    // A 16-bit sum holds 256 products of an input with 1, and each quad adds two products to it.
    let most = 256usize.div_ceil(2 << bits);
    if S::NARROW_SUMS && most < group_quads { most } else { group_quads }
}

impl Multiplier for ShortBlock {
    #[inline(always)]
    fn add<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        tile: &Tile<S, impl Codes<S>, VECTORS>,
        blocks: &[Self; ROWS],
        sums: &mut [Products; ROWS],
    ) {
        let (simd, coding) = (tile.simd, F::LAYOUT.coding);
        let mut inputs = [&[0; 8]; ROWS];
        let mut totals = [[simd.splat_int(0); VECTORS]; ROWS];
        unroll!(for row in 0..ROWS {
            inputs[row] = &blocks[row].quads;
            totals[row] = [simd.splat_int(blocks[row].start(coding)); VECTORS];
        });
        if const { F::LAYOUT.coding.bits == 8 } {
            tile.add_signed(inputs, &mut totals);
        } else {
            tile.add_chunk::<F, ROWS>(0, inputs, |_, _| 0, &mut totals);
        }
        unroll!(for vector in 0..VECTORS {
            let scales = tile.floats(&tile.factors.scales, vector);
            unroll!(for row in 0..ROWS {
                let scale = simd.splat(blocks[row].scale);
                tile.add_to(&mut sums[row], vector, simd.to_floats(totals[row][vector]), scales * scale);
                if coding.has_min {
                    let minimums = tile.floats(&tile.factors.minimums, vector);
                    tile.add_to(&mut sums[row], vector, simd.splat(blocks[row].negated_sum()), minimums * scale);
                }
            });
        });
    }
}

impl Multiplier for LongBlock {
    #[inline(always)]
    fn add<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        tile: &Tile<S, impl Codes<S>, VECTORS>,
        blocks: &[Self; ROWS],
        sums: &mut [Products; ROWS],
    ) {
        let (simd, factors, coding) = (tile.simd, tile.factors, F::LAYOUT.coding);
        let mut totals = [[simd.splat_int(0); VECTORS]; ROWS];
        for chunk in 0..F::LAYOUT.chunks() {
            let mut inputs = [&[0; 8]; ROWS];
            unroll!(for row in 0..ROWS {
                inputs[row] = &blocks[row].quads[chunk];
            });
            tile.add_chunk::<F, ROWS>(chunk, inputs, |row, group| blocks[row].start(coding, group), &mut totals);
        }

        unroll!(for row in 0..ROWS {
            let block = &blocks[row];
            let group_sums = if coding.group_len == 16 { &block.sums_of_16[..] } else { &block.sums_of_32 };
            unroll!(for vector in 0..VECTORS {
                let mut products = simd.to_floats(totals[row][vector]) * tile.floats(&factors.scales, vector);
                if coding.has_min {
                    let mut excess = simd.splat_int(0);
                    unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
                        let minimums = tile.ints(&factors.corrections[pair], vector);
                        excess = simd.dot_pairs(excess, minimums, simd.splat_int(group_sums[pair]));
                    });
                    products = products - simd.to_floats(excess) * tile.floats(&factors.minimums, vector);
                }
                tile.add_to(&mut sums[row], vector, products, simd.splat(block.scale));
            });
        });
    }
}
