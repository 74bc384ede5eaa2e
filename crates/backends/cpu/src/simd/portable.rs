//! The 128-bit vectors that a target always has (SSE2, NEON, wasm SIMD), or else scalars, through the `wide` crate.

use bytemuck::cast;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use wide::{f32x16, i16x32, i32x16, u32x16};

use super::{Floats, Ints, LANES, Simd, operators};
use crate::memory::Line;

/// The instruction set that every processor has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct I32x16(i32x16);

operators! { I32x16:
    Sub<Self>::sub = |a, b| Self(a.0 - b.0);
    BitAnd<Self>::bitand = |a, b| Self(a.0 & b.0);
    BitOr<Self>::bitor = |a, b| Self(a.0 | b.0);
    Shl<usize>::shl = |a, bits| Self(a.0 << bits as u32);
    Shr<usize>::shr = |a, bits| Self(cast(cast::<_, u32x16>(a.0) >> bits as u32));
}

impl Floats for f32x16 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        self * a + b
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.fast_max(other)
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        cast(self)
    }
}

impl I32x16 {
    #[inline(always)]
    fn halves(self) -> i16x32 {
        cast(self.0)
    }

    /// The signed low and high bytes of each 16-bit half.
    #[inline(always)]
    fn bytes(self) -> [i16x32; 2] {
        [(self.halves() << 8u32) >> 8u32, self.halves() >> 8u32]
    }
}

impl Ints for I32x16 {
    #[inline(always)]
    fn sub_pairs(self, other: Self) -> Self {
        Self(cast(self.halves() - other.halves()))
    }
}

impl Simd for Portable {
    type Floats = f32x16;
    type Ints = I32x16;

    const REGISTERS: usize = 4;
    const NARROW_SUMS: bool = true;
    const SIGNED_BIAS: i32 = 0;

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a * b + c
    }

    #[inline(always)]
    fn splat(self, value: f32) -> f32x16 {
        f32x16::splat(value)
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> f32x16 {
        cast(*values)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; LANES]) -> f32x16 {
        let mut floats = [0.0; LANES];
        values.convert_to_f32_slice(&mut floats);
        cast(floats)
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16; LANES]) -> f32x16 {
        let mut bits = [0; LANES];
        bits.iter_mut().zip(values).for_each(|(bits, value)| *bits = u32::from(value.to_bits()) << 16);
        cast(bits)
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x16 {
        I32x16(i32x16::splat(value))
    }

    #[inline(always)]
    fn load_ints(self, line: &Line) -> I32x16 {
        I32x16(*line.view())
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x16) -> f32x16 {
        ints.0.round_float()
    }

    #[inline(always)]
    fn dot(self, partial: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        let (weights, inputs) = (weights.bytes(), inputs.bytes());
        I32x16(cast(partial.halves() + weights[0] * inputs[0] + weights[1] * inputs[1]))
    }

    #[inline(always)]
    fn add_partial(self, total: I32x16, partial: I32x16) -> I32x16 {
        self.dot_pairs(total, partial, self.splat_int(0x0001_0001))
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x16, partial: I32x16, factor: I32x16) -> I32x16 {
        self.dot_pairs(total, partial, factor)
    }

    #[inline(always)]
    fn factor(self, pairs: I32x16, high: bool) -> I32x16 {
        let half = if high { pairs >> 16 } else { pairs & self.splat_int(0xffff) };
        half | half << 16
    }

    #[inline(always)]
    fn dot_signed(self, total: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        let (weights, inputs) = (weights.bytes(), inputs.bytes());
        I32x16(total.0 + weights[0].dot(inputs[0]) + weights[1].dot(inputs[1]))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x16, a: I32x16, b: I32x16) -> I32x16 {
        I32x16(total.0 + a.halves().dot(b.halves()))
    }
}
