//! A record's weights as vectors: read where they are packed, or written out once for many input rows.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use half::f16;

use crate::matrix::{Format, PANEL_ROWS, Planes, record};
use crate::memory::Line;
use crate::simd::{Floats, Ints, Simd, unroll};

/// A number for each row of a panel.
pub type Lanes<T> = [T; PANEL_ROWS];

/// A record where it lies in its matrix.
pub struct Packed<'a, F> {
    header: &'a [Line],
    halves: [&'a [Line]; 2],
    format: PhantomData<F>,
}

/// A record with nothing left to unpack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Unpacked {
    pub factors: Factors,
    /// By chunk and quad.
    pub codes: [[Lanes<i32>; 8]; 8],
}

/// Everything in a record but its codes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Factors {
    pub scales: Lanes<f32>,
    pub minimums: Lanes<f32>,
    /// Each group's scale, as a [`factor`](Simd::factor).
    pub groups: [Lanes<i32>; 16],
    /// The groups' minimums, paired as the sums of a [`LongBlock`](super::LongBlock) are, which they multiply. For a
    /// [`WideBlock`](super::WideBlock), the first holds the weights' own term.
    pub corrections: [Lanes<i32>; 8],
}

impl<'a, F: Format> Packed<'a, F> {
    #[inline(always)]
    pub fn new(panel: [&'a [Line]; 3], index: usize) -> Self {
        let [header, halves @ ..] = record::<F>(panel, index);
        Self { header, halves, format: PhantomData }
    }

    /// A quad of codes for a vector of rows, from `lane` on.
    #[inline(always)]
    pub fn codes<S: Simd>(&self, simd: S, chunk: usize, quad: usize, lane: usize) -> S::Ints {
        self.quad(simd, F::LAYOUT.codes, F::LAYOUT.chunk_start(chunk), quad, lane)
    }

    /// The same, in the form that the instruction set multiplies.
    #[inline(always)]
    pub fn weights<S: Simd>(&self, simd: S, chunk: usize, quad: usize, lane: usize) -> S::Ints {
        let codes = self.codes(simd, chunk, quad, lane);
        if const { F::LAYOUT.coding.bits == 8 } { simd.signed_weights(codes) } else { codes }
    }

    #[inline(always)]
    pub fn unpack_codes<S: Simd>(&self, simd: S, out: &mut Unpacked) {
        for chunk in 0..F::LAYOUT.chunks() {
            unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
                let lane = vector * S::LANES;
                unroll!(for quad in 0..8 {
                    self.weights(simd, chunk, quad, lane).store(&mut out.codes[chunk][quad][lane..]);
                });
            });
        }
    }

    #[inline(always)]
    pub fn unpack_factors<S: Simd>(&self, simd: S, out: &mut Factors) {
        let layout = const { F::LAYOUT };
        unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
            let lane = vector * S::LANES;
            simd.load_f16(&self.header[0].view::<Lanes<f16>>()[lane..]).store(&mut out.scales[lane..]);
            if layout.coding.has_min {
                simd.load_f16(&self.header[1].view::<Lanes<f16>>()[lane..]).store(&mut out.minimums[lane..]);
            }
            unroll!(for pair in 0..{ F::LAYOUT.groups / 2 } {
                let bias = simd.splat_int(i32::from((-i16::from(layout.scale_bias)).cast_unsigned()).wrapping_mul(0x1_0001));
                let (scales, first_group) = (self.factor_pair(simd, pair, lane).add_pairs(bias), pair / 2 * 4 + pair % 2);
                simd.factor(scales, false).store(&mut out.groups[first_group][lane..]);
                simd.factor(scales, true).store(&mut out.groups[first_group + 2][lane..]);
                if layout.coding.has_min {
                    self.factor_pair(simd, layout.groups / 2 + pair, lane).store(&mut out.corrections[pair][lane..]);
                }
            });
        });
    }

    /// Asks for the lines that lie `ahead` of these in each half.
    #[inline(always)]
    pub fn prefetch_halves<S: Simd>(&self, simd: S, lines: Range<usize>, ahead: usize) {
        for line in lines {
            simd.prefetch(self.halves[0].as_ptr().wrapping_add(line + ahead));
            simd.prefetch(self.halves[1].as_ptr().wrapping_add(line + ahead));
        }
    }

    /// Asks for a later header.
    #[inline(always)]
    pub fn prefetch_header<S: Simd>(&self, simd: S, ahead: usize) {
        let records = ahead.div_ceil(F::LAYOUT.half_lines());
        for line in self.header {
            simd.prefetch(std::ptr::from_ref(line).wrapping_add(records * self.header.len()));
        }
    }

    /// Two stored factors in the 16-bit halves of each lane.
    #[inline(always)]
    fn factor_pair<S: Simd>(&self, simd: S, pair: usize, lane: usize) -> S::Ints {
        (self.quad(simd, F::LAYOUT.factors, 0, pair / 2, lane) >> (pair % 2 * 8)) & simd.splat_int(0x00ff_00ff)
    }

    /// A quad from planes that start at this line of a half.
    #[inline(always)]
    fn quad<S: Simd>(&self, simd: S, planes: Planes, start: usize, quad: usize, lane: usize) -> S::Ints {
        planes.load(simd, &self.halves[lane / Line::WORDS][start..][..planes.lines()], lane % Line::WORDS, quad)
    }
}
