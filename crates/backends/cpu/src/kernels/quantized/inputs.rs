//! Rounds a product's inputs to 8 bits. Each block depends on its own values alone.

use bytemuck::{Zeroable, cast};
use chaski_gguf::Coding;

use crate::kernels::math::ROUNDER;
use crate::simd::{Floats, Ints, Simd};

/// 32 inputs, for weights in blocks of 32.
#[derive(Clone, Copy, Zeroable)]
pub struct ShortBlock {
    /// Signed codes, four to a word.
    pub quads: [i32; 8],
    pub scale: f32,
    /// What takes the weights' offset out of a sum, for codes of 4, 5 and 8 bits.
    starts: [i32; 3],
}

impl ShortBlock {
    /// What a sum of products with these codes starts from.
    #[inline(always)]
    pub fn start(&self, coding: Coding) -> i32 {
        match coding.bits {
            _ if coding.has_min => 0,
            4 => self.starts[0],
            5 => self.starts[1],
            _ => self.starts[2],
        }
    }

    /// Minus the sum of the codes, which pays for the weights' minimum.
    #[inline(always)]
    pub fn negated_sum(&self) -> f32 {
        (self.starts[0] >> 3) as f32
    }
}

/// 256 inputs, for the K types.
#[derive(Clone, Copy, Zeroable)]
pub struct LongBlock {
    /// Signed codes, four to a word.
    pub quads: [[i32; 8]; 8],
    pub scale: f32,
    /// What takes the weights' offset out of the partial sum of each 16 codes, for weights of 3 and 6 bits.
    starts: [[i32; 16]; 2],
    /// The sums of each 16 codes, in 16-bit pairs: 0 with 2, 1 with 3, 4 with 6, and so on.
    pub sums_of_16: [i32; 8],
    /// The sums of each 32 codes, paired in the same way.
    pub sums_of_32: [i32; 4],
}

impl LongBlock {
    /// What a group's partial sum starts from.
    #[inline(always)]
    pub fn start(&self, coding: Coding, group: usize) -> i32 {
        if coding.has_min { 0 } else { self.starts[usize::from(coding.bits == 6)][group] }
    }
}

/// A block of inputs.
pub trait InputBlock: Copy + Zeroable + Send {
    const LEN: usize;
    fn new<S: Simd>(simd: S, values: &[f32]) -> Self;
}

impl InputBlock for ShortBlock {
    const LEN: usize = 32;

    #[inline(always)]
    fn new<S: Simd>(simd: S, values: &[f32]) -> Self {
        let Rounding { scale, codes, whole } = Rounding::<32>::of(simd, values);
        let (mut sums, mut magnitudes) = (simd.splat(0.0), simd.splat(0.0));
        for whole in whole.chunks_exact(S::LANES) {
            let codes = simd.load(whole);
            (sums, magnitudes) = (sums + codes, magnitudes + codes.max(simd.splat(0.0) - codes));
        }
        let sum = total(simd, sums);
        let negative_sum = (sum - total(simd, magnitudes)) / 2;
        Self { quads: cast(codes), scale, starts: [-8 * sum, -16 * sum, -S::signed_excess(sum, negative_sum)] }
    }
}

impl InputBlock for LongBlock {
    const LEN: usize = 256;

    #[inline(always)]
    fn new<S: Simd>(simd: S, values: &[f32]) -> Self {
        let Rounding { scale, codes, .. } = Rounding::<256>::of(simd, values);
        let (mut of_16, mut of_32) = ([0; 16], [0; 8]);
        let paired = |group: usize| group / 4 * 4 + [0, 2, 1, 3][group % 4];
        for (group, codes) in codes.as_chunks::<16>().0.iter().enumerate() {
            of_16[paired(group)] = sum(codes);
            of_32[paired(group / 2)] += sum(codes);
        }
        let starts = offset_products(simd, codes);
        Self { quads: cast(codes), scale, starts, sums_of_16: cast(of_16), sums_of_32: cast(of_32) }
    }
}

/// Each 16 codes times -4 and times -32, as partial sums, whose form only the instruction set knows.
#[inline(always)]
fn offset_products<S: Simd>(simd: S, mut codes: [i8; 256]) -> [[i32; 16]; 2] {
    codes.iter_mut().for_each(|code| *code = code.wrapping_neg());
    let (groups, mut by_quad, mut products) = (cast::<_, [[i32; 4]; 16]>(codes), [[0; 16]; 4], [[0; 16]; 2]);
    for (group, quads) in groups.iter().enumerate() {
        for (words, &quad) in by_quad.iter_mut().zip(quads) {
            words[group] = quad;
        }
    }
    for (offsets, products) in [0x0404_0404, 0x2020_2020].into_iter().zip(&mut products) {
        for first in (0..16 / S::LANES).map(|vector| vector * S::LANES) {
            let mut partial = simd.splat_int(0);
            for quads in &by_quad {
                partial = simd.dot(partial, simd.splat_int(offsets), simd.load_ints(&quads[first..]));
            }
            partial.store(&mut products[first..]);
        }
    }
    products
}

/// Values as multiples of a scale, from -127 to 127.
pub struct Rounding<const LEN: usize> {
    pub scale: f32,
    pub codes: [i8; LEN],
    /// The codes as floats, in which their sums are exact too.
    pub whole: [f32; LEN],
}

impl<const LEN: usize> Rounding<LEN> {
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, values: &[f32]) -> Self {
        let values = &values[..LEN];
        // Magnitudes order as their bits do, and a maximum of integers vectorises. A NaN wins, and so spreads.
        let mut largest = 0;
        for value in values {
            largest = largest.max(value.abs().to_bits());
        }
        let scale = f32::from_bits(largest) / 127.0;
        let inverse = simd.splat(if scale.is_normal() { scale.recip() } else { 0.0 });
        let mut rounding = Self { scale, codes: [0; LEN], whole: [0.0; LEN] };
        for start in (0..LEN / S::LANES).map(|vector| vector * S::LANES) {
            let rounded = simd.load(&values[start..]) * inverse + simd.splat(ROUNDER);
            simd.store_low_bytes(rounded, &mut rounding.codes[start..]);
            (rounded - simd.splat(ROUNDER)).store(&mut rounding.whole[start..]);
        }
        rounding
    }
}

/// The sum of lanes that hold whole numbers.
#[inline(always)]
pub fn total<S: Simd>(simd: S, lanes: S::Floats) -> i32 {
    simd.reduce(lanes, |a, b| a + b) as i32
}

#[inline(always)]
fn sum(codes: &[i8]) -> i16 {
    codes.iter().map(|&code| i16::from(code)).sum()
}
