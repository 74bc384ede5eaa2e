//! The product of a quantized panel with 8-bit inputs: exact integer sums within a block, then one fixed sequence of
//! float operations from block to block.

use std::marker::PhantomData;

use half::f16;

use super::quantize::{LongBlock, ShortBlock};
use super::tiles::{Product, input_rows, prefetch_after};
use crate::matrix::{CHUNK_LEN, Format};
use crate::memory::Line;
use crate::simd::{Floats, Ints, LANES, Simd, unroll};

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
struct Record<'a, F, const HALVES: usize> {
    header: &'a [Line],
    halves: &'a [Line],
    first_half: usize,
    format: PhantomData<F>,
}

impl<'a, F: Format, const HALVES: usize> Record<'a, F, HALVES> {
    #[inline(always)]
    fn new(lines: &'a [Line], first_half: usize) -> Self {
        let header = &lines[..F::LAYOUT.half_start(0)];
        let halves = &lines[F::LAYOUT.half_start(first_half)..][..HALVES * F::LAYOUT.half_lines()];
        Self { header, halves, first_half, format: PhantomData }
    }

    /// The blocks' scales from line 0, or their minimums from line 1.
    #[inline(always)]
    fn floats<S: Simd>(&self, simd: S, line: usize, half: usize) -> S::Floats {
        simd.load_f16(&self.header[line].view::<[[f16; LANES]; 2]>()[self.first_half + half])
    }

    #[inline(always)]
    fn factors(&self, half: usize) -> &'a [Line] {
        &self.halves[half * F::LAYOUT.half_lines()..][..F::LAYOUT.factors.lines()]
    }

    #[inline(always)]
    fn codes(&self, half: usize, chunk: usize) -> &'a [Line] {
        &self.halves[half * F::LAYOUT.half_lines() + F::LAYOUT.chunk_start(chunk)..][..F::LAYOUT.codes.lines()]
    }

    /// Adds a chunk's products to `totals`. The K types multiply each group's by its entry in `factors`.
    #[inline(always)]
    fn add_chunk<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        chunk: usize,
        inputs: [&[i32; 8]; ROWS],
        factors: Option<&[[S::Ints; HALVES]]>,
        totals: &mut [[S::Ints; HALVES]; ROWS],
    ) {
        let layout = F::LAYOUT;
        let group_quads = layout.coding.group_len / 4;
        // A 16-bit sum holds 256 products of an input with 1, and each quad adds two products to it.
        let run = if S::NARROW_SUMS { group_quads.min(128 >> layout.coding.bits) } else { group_quads };
        let mut partials = [[simd.splat_int(0); HALVES]; ROWS];
        unroll!(for quad in 0..8 {
            let mut weights = [simd.splat_int(0); HALVES];
            for (half, weights) in weights.iter_mut().enumerate() {
                *weights = layout.codes.load(simd, self.codes(half, chunk), quad);
            }
            unroll!(for row in 0..ROWS {
                let input = simd.splat_int(inputs[row][quad]);
                for half in 0..HALVES {
                    let (partial, total) = (&mut partials[row][half], &mut totals[row][half]);
                    if const { F::LAYOUT.coding.bits == 8 } {
                        *total = simd.dot_signed(*total, weights[half], input);
                        continue;
                    }
                    *partial = simd.dot(*partial, weights[half], input);
                    if (quad + 1).is_multiple_of(run) {
                        *total = match factors {
                            Some(factors) => {
                                simd.add_scaled_partial(*total, *partial, factors[quad / group_quads][half])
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

impl<S: Simd, F: Format> Product<S> for QuantizedProduct<'_, F, ShortBlock> {
    #[inline(always)]
    fn tile<const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
    ) -> [[S::Floats; HALVES]; ROWS] {
        assert!(first_half <= 2 - HALVES);
        let coding = F::LAYOUT.coding;
        let zero = if coding.bits == 8 { S::SIGNED_BIAS } else { coding.zero.into() };
        let rows = self.rows::<ROWS>(first_row);
        let mut sums = [[simd.splat(0.0); HALVES]; ROWS];
        for (index, lines) in self.panel.chunks_exact(F::LAYOUT.record_lines()).enumerate() {
            let record = Record::<F, HALVES>::new(lines, first_half);
            if first_row == 0 && first_half == 0 {
                prefetch_after(simd, lines);
            }
            let mut inputs = [&[0; 8]; ROWS];
            let mut totals = [[simd.splat_int(0); HALVES]; ROWS];
            unroll!(for row in 0..ROWS {
                inputs[row] = &rows[row][index].quads;
            });
            record.add_chunk(simd, 0, inputs, None, &mut totals);
            unroll!(for half in 0..HALVES {
                let scales = record.floats(simd, 0, half);
                unroll!(for row in 0..ROWS {
                    let (input, sum) = (&rows[row][index], &mut sums[row][half]);
                    let total = simd.to_floats(totals[row][half] - simd.splat_int(zero * input.sum));
                    let mut block = total * scales;
                    if coding.has_min {
                        block = record.floats(simd, 1, half).mul_add(simd.splat(-input.sum as f32), block);
                    }
                    *sum = block.mul_add(simd.splat(input.scale), *sum);
                });
            });
        }
        sums
    }
}

impl<S: Simd, F: Format> Product<S> for QuantizedProduct<'_, F, LongBlock> {
    #[inline(always)]
    fn tile<const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
    ) -> [[S::Floats; HALVES]; ROWS] {
        assert!(first_half <= 2 - HALVES);
        let (layout, coding) = (F::LAYOUT, F::LAYOUT.coding);
        let rows = self.rows::<ROWS>(first_row);
        let mut sums = [[simd.splat(0.0); HALVES]; ROWS];
        let mut factors = [[simd.splat_int(0); HALVES]; 16];
        for (index, lines) in self.panel.chunks_exact(layout.record_lines()).enumerate() {
            let record = Record::<F, HALVES>::new(lines, first_half);
            unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
                let first_group = pair / 2 * 4 + pair % 2;
                unroll!(for half in 0..HALVES {
                    let scales = scale_pair::<S, F>(simd, record.factors(half), pair);
                    factors[first_group][half] = simd.factor(scales, false);
                    factors[first_group + 2][half] = simd.factor(scales, true);
                });
            });

            let mut totals = [[simd.splat_int(0); HALVES]; ROWS];
            for chunk in 0..layout.chunks() {
                if first_row == 0 && first_half == 0 {
                    let share = lines.len().div_ceil(layout.chunks());
                    prefetch_after(simd, &lines[(chunk * share).min(lines.len() - share)..][..share]);
                }
                let mut inputs = [&[0; 8]; ROWS];
                unroll!(for row in 0..ROWS {
                    inputs[row] = &rows[row][index].quads[chunk];
                });
                let factors = &factors[chunk * CHUNK_LEN / coding.group_len..];
                record.add_chunk(simd, chunk, inputs, Some(factors), &mut totals);
            }

            unroll!(for half in 0..HALVES {
                // Each group's sum of inputs, times its minimum or, for a type with an offset, its scale.
                let mut corrections = [simd.splat_int(0); ROWS];
                unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
                    let weights = match coding.has_min {
                        true => factor_pair::<S, F>(simd, record.factors(half), layout.groups / 2 + pair),
                        false => scale_pair::<S, F>(simd, record.factors(half), pair),
                    };
                    for (correction, row) in corrections.iter_mut().zip(&rows) {
                        let input = &row[index];
                        let group_sums = if coding.group_len == 16 { &input.sums_of_16[..] } else { &input.sums_of_32 };
                        *correction = simd.dot_pairs(*correction, weights, simd.splat_int(group_sums[pair]));
                    }
                });
                let scales = record.floats(simd, 0, half);
                unroll!(for row in 0..ROWS {
                    let (total, correction) = (totals[row][half], corrections[row]);
                    let block = match coding.has_min {
                        true => {
                            simd.to_floats(total) * scales - simd.to_floats(correction) * record.floats(simd, 1, half)
                        }
                        false => simd.to_floats(total - (correction << (coding.bits - 1))) * scales,
                    };
                    sums[row][half] = block.mul_add(simd.splat(rows[row][index].scale), sums[row][half]);
                });
            });
        }
        sums
    }
}

/// Two stored factors in the 16-bit halves of each lane, paired as a [`LongBlock`]'s sums are.
#[inline(always)]
fn factor_pair<S: Simd, F: Format>(simd: S, factors: &[Line], pair: usize) -> S::Ints {
    (F::LAYOUT.factors.load(simd, factors, pair / 2) >> (pair % 2 * 8)) & simd.splat_int(0x00ff_00ff)
}

#[inline(always)]
fn scale_pair<S: Simd, F: Format>(simd: S, factors: &[Line], pair: usize) -> S::Ints {
    factor_pair::<S, F>(simd, factors, pair).sub_pairs(simd.splat_int(i32::from(F::LAYOUT.scale_bias) * 0x0001_0001))
}
