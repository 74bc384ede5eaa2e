//! The product of a quantized panel with 8-bit inputs: exact integer sums within a block, then one fixed sequence of
//! float operations from block to block.

use std::hint::black_box;
use std::marker::PhantomData;

use half::f16;

use super::quantize::{LongBlock, ShortBlock};
use super::tiles::{Product, Sums, input_rows, prefetch_after};
use crate::matrix::{CHUNK_LEN, Format, PANEL_ROWS, Planes};
use crate::memory::Line;
use crate::simd::{Floats, Ints, Simd, unroll};

/// A panel in the format `F`, and input rows in blocks `B` of the same length.
pub struct QuantizedProduct<'a, F, B> {
    panel: &'a [Line],
    inputs: &'a [B],
    format: PhantomData<F>,
}

impl<'a, F: Format, B> QuantizedProduct<'a, F, B> {
    pub fn new(panel: &'a [Line], inputs: &'a [B]) -> Self {
        Self { panel, inputs, format: PhantomData }
    }

    #[inline(always)]
    fn rows<const ROWS: usize>(&self, first_row: usize) -> [&'a [B]; ROWS] {
        let blocks = self.panel.len() / F::LAYOUT.record_lines();
        input_rows(&self.inputs[first_row * blocks..], blocks, blocks)
    }
}

/// The part of a record that a tile reads.
pub struct Record<'a, S, F, const VECTORS: usize> {
    simd: S,
    header: &'a [Line],
    halves: &'a [Line],
    first_lane: usize,
    /// The whole record, if no earlier tile has read it.
    unread: Option<&'a [Line]>,
    format: PhantomData<F>,
}

impl<'a, S: Simd, F: Format, const VECTORS: usize> Record<'a, S, F, VECTORS> {
    const WIDTH: usize = VECTORS * S::LANES;

    /// `first_lane` is a multiple of the tile's width.
    #[inline(always)]
    fn new(simd: S, lines: &'a [Line], first_lane: usize, unread: Option<&'a [Line]>) -> Self {
        // Said this way, the compiler knows it too, and drops the bounds checks.
        let first_lane = first_lane % PANEL_ROWS / Self::WIDTH * Self::WIDTH;
        let (header, start) = (&lines[..F::LAYOUT.half_start(0)], F::LAYOUT.half_start(first_lane / Line::WORDS));
        let halves = &lines[start..][..Self::WIDTH.div_ceil(Line::WORDS) * F::LAYOUT.half_lines()];
        Self { simd, header, halves, first_lane, unread, format: PhantomData }
    }

    /// Asks for later lines, a share with each chunk.
    #[inline(always)]
    fn prefetch_share(&self, chunk: usize) {
        let (len, share) = (F::LAYOUT.record_lines(), F::LAYOUT.record_lines().div_ceil(F::LAYOUT.chunks()));
        if let Some(lines) = self.unread {
            prefetch_after(self.simd, &lines[(chunk * share).min(len - share)..][..share]);
        }
    }

    /// The blocks' scales from line 0, or their minimums from line 1.
    #[inline(always)]
    fn floats(&self, line: usize, vector: usize) -> S::Floats {
        self.simd.load_f16(&self.header[line].view::<[f16; PANEL_ROWS]>()[self.first_lane + vector * S::LANES..])
    }

    /// A quad from planes that start at this line of a half.
    #[inline(always)]
    fn quad(&self, planes: Planes, start: usize, vector: usize, quad: usize) -> S::Ints {
        let lines = &self.halves[vector * S::LANES / Line::WORDS * F::LAYOUT.half_lines() + start..][..planes.lines()];
        planes.load(self.simd, lines, self.first_lane % Line::WORDS + vector * S::LANES % Line::WORDS, quad)
    }

    /// Two stored factors in the 16-bit halves of each lane, paired as a [`LongBlock`]'s sums are.
    #[inline(always)]
    fn factor_pair(&self, vector: usize, pair: usize) -> S::Ints {
        (self.quad(F::LAYOUT.factors, 0, vector, pair / 2) >> (pair % 2 * 8)) & self.simd.splat_int(0x00ff_00ff)
    }

    #[inline(always)]
    fn scale_pair(&self, vector: usize, pair: usize) -> S::Ints {
        self.factor_pair(vector, pair).sub_pairs(self.simd.splat_int(i32::from(F::LAYOUT.scale_bias) * 0x0001_0001))
    }

    /// Adds a block of Q8_0's products to `totals`.
    #[inline(always)]
    fn add_signed<const ROWS: usize>(&self, inputs: [&[i32; 8]; ROWS], totals: &mut [[S::Ints; VECTORS]; ROWS]) {
        if const { S::LANES == 4 } {
            // Unrolled, wasm's compiler reorders it: lines are read backwards, and the sums leave the registers.
            for quad in 0..black_box(8).min(8) {
                self.add_signed_quad(quad, inputs, totals);
            }
        } else {
            unroll!(for quad in 0..8 {
                self.add_signed_quad(quad, inputs, totals);
            });
        }
    }

    #[inline(always)]
    fn add_signed_quad<const ROWS: usize>(
        &self,
        quad: usize,
        inputs: [&[i32; 8]; ROWS],
        totals: &mut [[S::Ints; VECTORS]; ROWS],
    ) {
        unroll!(for vector in 0..VECTORS {
            let weights = self.quad(F::LAYOUT.codes, 0, vector, quad);
            unroll!(for row in 0..ROWS {
                let total = &mut totals[row][vector];
                *total = self.simd.dot_signed(*total, weights, self.simd.splat_int(inputs[row][quad]));
            });
        });
    }

    /// Adds a chunk's products to `totals`, for unsigned codes. The K types multiply each group's by its factor.
    #[inline(always)]
    fn add_chunk<const ROWS: usize>(
        &self,
        chunk: usize,
        inputs: [&[i32; 8]; ROWS],
        factors: Option<&[[S::Ints; VECTORS]]>,
        totals: &mut [[S::Ints; VECTORS]; ROWS],
    ) {
        let (simd, layout) = (self.simd, F::LAYOUT);
        let group_quads = layout.coding.group_len / 4;
        // A 16-bit sum holds 256 products of an input with 1, and each quad adds two products to it.
        let run = if S::NARROW_SUMS { group_quads.min(128 >> layout.coding.bits) } else { group_quads };
        let mut partials = [[simd.splat_int(0); VECTORS]; ROWS];
        unroll!(for quad in 0..8 {
            let mut weights = [simd.splat_int(0); VECTORS];
            unroll!(for vector in 0..VECTORS {
                weights[vector] = self.quad(layout.codes, layout.chunk_start(chunk), vector, quad);
            });
            unroll!(for row in 0..ROWS {
                let input = simd.splat_int(inputs[row][quad]);
                for vector in 0..VECTORS {
                    let (partial, total) = (&mut partials[row][vector], &mut totals[row][vector]);
                    *partial = simd.dot(*partial, weights[vector], input);
                    if (quad + 1).is_multiple_of(run) {
                        *total = match factors {
                            Some(factors) => {
                                simd.add_scaled_partial(*total, *partial, factors[quad / group_quads][vector])
                            }
                            None => simd.add_partial(*total, *partial),
                        };
                        *partial = simd.splat_int(0);
                    }
                }
            });
        });
    }
}

/// A block of inputs, as long as a record.
pub trait Multiplier: Sized {
    /// Adds the record's products with a block of each row to `sums`.
    fn add_record<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        record: &Record<S, F, VECTORS>,
        blocks: [&Self; ROWS],
        sums: &mut Sums<S, VECTORS, ROWS>,
    );
}

impl<S: Simd, F: Format, B: Multiplier> Product<S> for QuantizedProduct<'_, F, B> {
    const BITS: Option<usize> = Some(F::LAYOUT.coding.bits);

    #[inline(always)]
    fn tile<const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> Sums<S, VECTORS, ROWS> {
        self.tiles::<1, VECTORS, ROWS>(simd, first_lane, first_row)[0]
    }

    #[inline(always)]
    fn tiles<const PARTS: usize, const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> [Sums<S, VECTORS, ROWS>; PARTS] {
        let rows = self.rows::<ROWS>(first_row);
        let mut sums = [[[simd.splat(0.0); VECTORS]; ROWS]; PARTS];
        for (index, lines) in self.panel.chunks_exact(F::LAYOUT.record_lines()).enumerate() {
            let mut blocks = [&rows[0][index]; ROWS];
            unroll!(for row in 0..ROWS {
                blocks[row] = &rows[row][index];
            });
            let unread = if first_row == 0 && first_lane == 0 { Some(lines) } else { None };
            // Unrolled, the parts would be mixed, and their lines read out of order.
            for (part, sums) in sums.iter_mut().enumerate().take(if PARTS > 1 { black_box(PARTS) } else { 1 }) {
                let record = Record::<S, F, VECTORS>::new(simd, lines, first_lane + part * VECTORS * S::LANES, unread);
                B::add_record(&record, blocks, sums);
            }
        }
        sums
    }
}

impl Multiplier for ShortBlock {
    #[inline(always)]
    fn add_record<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        record: &Record<S, F, VECTORS>,
        blocks: [&Self; ROWS],
        sums: &mut Sums<S, VECTORS, ROWS>,
    ) {
        let (simd, coding) = (record.simd, F::LAYOUT.coding);
        record.prefetch_share(0);
        let mut inputs = [&[0; 8]; ROWS];
        let mut totals = [[simd.splat_int(0); VECTORS]; ROWS];
        unroll!(for row in 0..ROWS {
            inputs[row] = &blocks[row].quads;
        });
        if const { F::LAYOUT.coding.bits == 8 } {
            record.add_signed(inputs, &mut totals);
        } else {
            record.add_chunk(0, inputs, None, &mut totals);
        }
        unroll!(for vector in 0..VECTORS {
            let scales = record.floats(0, vector);
            unroll!(for row in 0..ROWS {
                let (input, sum) = (blocks[row], &mut sums[row][vector]);
                let excess = match coding.bits {
                    8 => S::signed_excess(input.sum, input.negative_sum),
                    _ => i32::from(coding.zero) * input.sum,
                };
                let total = simd.to_floats(totals[row][vector] - simd.splat_int(excess));
                let mut block = total * scales;
                if coding.has_min {
                    block = record.floats(1, vector).mul_add(simd.splat(-input.sum as f32), block);
                }
                *sum = block.mul_add(simd.splat(input.scale), *sum);
            });
        });
    }
}

impl Multiplier for LongBlock {
    #[inline(always)]
    fn add_record<S: Simd, F: Format, const VECTORS: usize, const ROWS: usize>(
        record: &Record<S, F, VECTORS>,
        blocks: [&Self; ROWS],
        sums: &mut Sums<S, VECTORS, ROWS>,
    ) {
        let (simd, layout, coding) = (record.simd, F::LAYOUT, F::LAYOUT.coding);
        let mut factors = [[simd.splat_int(0); VECTORS]; 16];
        unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
            let first_group = pair / 2 * 4 + pair % 2;
            unroll!(for vector in 0..VECTORS {
                let scales = record.scale_pair(vector, pair);
                factors[first_group][vector] = simd.factor(scales, false);
                factors[first_group + 2][vector] = simd.factor(scales, true);
            });
        });

        let mut totals = [[simd.splat_int(0); VECTORS]; ROWS];
        for chunk in 0..layout.chunks() {
            record.prefetch_share(chunk);
            let mut inputs = [&[0; 8]; ROWS];
            unroll!(for row in 0..ROWS {
                inputs[row] = &blocks[row].quads[chunk];
            });
            let factors = &factors[chunk * CHUNK_LEN / coding.group_len..];
            record.add_chunk(chunk, inputs, Some(factors), &mut totals);
        }

        unroll!(for vector in 0..VECTORS {
            // Each group's sum of inputs, times its minimum or, for a type with an offset, its scale.
            let mut corrections = [simd.splat_int(0); ROWS];
            unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
                let weights = match coding.has_min {
                    true => record.factor_pair(vector, layout.groups / 2 + pair),
                    false => record.scale_pair(vector, pair),
                };
                for (correction, input) in corrections.iter_mut().zip(blocks) {
                    let group_sums = if coding.group_len == 16 { &input.sums_of_16[..] } else { &input.sums_of_32 };
                    *correction = simd.dot_pairs(*correction, weights, simd.splat_int(group_sums[pair]));
                }
            });
            let scales = record.floats(0, vector);
            unroll!(for row in 0..ROWS {
                let (total, correction) = (totals[row][vector], corrections[row]);
                let block = match coding.has_min {
                    true => simd.to_floats(total) * scales - simd.to_floats(correction) * record.floats(1, vector),
                    false => simd.to_floats(total - (correction << (coding.bits - 1))) * scales,
                };
                sums[row][vector] = block.mul_add(simd.splat(blocks[row].scale), sums[row][vector]);
            });
        });
    }
}
