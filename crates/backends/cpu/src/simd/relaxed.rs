//! Wasm's relaxed SIMD: the portable vectors, with dot products of bytes and fused multiply-adds.

use std::arch::wasm32::*;
use std::hint::black_box;

use bytemuck::cast;
use half::{bf16, f16};

use super::portable::I32x4;
use super::{Floats, Portable, Simd, operators};

/// Relaxed SIMD, which a module that runs at all is sure to have. `WIDE` sums four products at once, in 32 bits.
#[derive(Clone, Copy, Debug)]
pub struct Relaxed<const WIDE: bool>;

/// Whether the processor sums four products in one instruction, as with VNNI and on Arm. Elsewhere it takes twice
/// the multiplications of a sum of two, and betrays itself by saturating halfway. Both ways give the same results.
#[target_feature(enable = "relaxed-simd")]
pub fn prefers_wide_sums() -> bool {
    let sums = i32x4_relaxed_dot_i8x16_i7x16_add(black_box(i8x16_splat(127)), i8x16_splat(-1), i32x4_splat(0));
    i32x4_extract_lane::<0>(sums) != 2 * i32::from(i16::MAX)
}

#[derive(Clone, Copy)]
pub struct F32x4(<Portable as Simd>::Floats);

/// Evaluates intrinsics on the registers of some vectors.
macro_rules! raw {
    (|$($vector:ident),*| $register:expr) => {{
        $(let $vector: v128 = cast($vector.0);)*
        cast($register)
    }};
}

operators! { F32x4:
    Add<Self>::add = |a, b| Self(a.0 + b.0);
    Sub<Self>::sub = |a, b| Self(a.0 - b.0);
    Mul<Self>::mul = |a, b| Self(a.0 * b.0);
}

impl Floats for F32x4 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        let x = self;
        Self(raw!(|x, a, b| f32x4_relaxed_madd(x, a, b)))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(Floats::max(self.0, other.0))
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        out[..4].copy_from_slice(&cast::<_, [f32; 4]>(self.0));
    }
}

impl<const WIDE: bool> Simd for Relaxed<WIDE> {
    type Floats = F32x4;
    type Ints = I32x4;

    const LANES: usize = 4;
    const REGISTERS: usize = 16;
    const NARROW_SUMS: bool = !WIDE;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "relaxed-simd")]
        #[inline(never)]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        enabled(kernel)
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        Portable::mul_add(a, b, c)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x4 {
        F32x4(Portable.splat(value))
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x4 {
        F32x4(Portable.load(values))
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> F32x4 {
        F32x4(Portable.load_f16(values))
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16]) -> F32x4 {
        F32x4(Portable.load_bf16(values))
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x4 {
        Portable.splat_int(value)
    }

    #[inline(always)]
    fn load_ints(self, words: &[i32]) -> I32x4 {
        Portable.load_ints(words)
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x4) -> F32x4 {
        F32x4(Portable.to_floats(ints))
    }

    #[inline(always)]
    fn dot(self, partial: I32x4, weights: I32x4, inputs: I32x4) -> I32x4 {
        I32x4(match WIDE {
            true => raw!(|partial, weights, inputs| i32x4_relaxed_dot_i8x16_i7x16_add(inputs, weights, partial)),
            false => {
                raw!(|partial, weights, inputs| i16x8_add(partial, i16x8_relaxed_dot_i8x16_i7x16(inputs, weights)))
            }
        })
    }

    #[inline(always)]
    fn add_partial(self, total: I32x4, partial: I32x4) -> I32x4 {
        if WIDE { I32x4(total.0 + partial.0) } else { Portable.add_partial(total, partial) }
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x4, partial: I32x4, factor: I32x4) -> I32x4 {
        if WIDE { I32x4(total.0 + partial.0 * factor.0) } else { Portable.add_scaled_partial(total, partial, factor) }
    }

    #[inline(always)]
    fn factor(self, pairs: I32x4, high: bool) -> I32x4 {
        if WIDE { I32x4((if high { pairs } else { pairs << 16 }).0 >> 16u32) } else { Portable.factor(pairs, high) }
    }

    /// One operand has only 7 bits, so the inputs' signs move to the weights. Negating -128 would overflow, so a
    /// weight's bits are flipped instead, which leaves it one too low.
    #[inline(always)]
    fn dot_signed(self, total: I32x4, weights: I32x4, inputs: I32x4) -> I32x4 {
        let magnitudes = I32x4(raw!(|inputs| i8x16_abs(inputs)));
        // Comparing with zero would become a shift of bytes, which x86 lacks.
        let flipped = I32x4(raw!(|weights, inputs, magnitudes| v128_xor(weights, i8x16_gt(magnitudes, inputs))));
        match WIDE {
            true => self.dot(total, magnitudes, flipped),
            false => self.add_partial(total, self.dot(self.splat_int(0), magnitudes, flipped)),
        }
    }

    #[inline(always)]
    fn signed_excess(_sum: i32, negative_sum: i32) -> i32 {
        negative_sum
    }

    #[inline(always)]
    fn look_up(self, table: I32x4, codes: I32x4) -> I32x4 {
        I32x4(raw!(|table, codes| i8x16_relaxed_swizzle(table, codes)))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x4, a: I32x4, b: I32x4) -> I32x4 {
        Portable.dot_pairs(total, a, b)
    }
}
