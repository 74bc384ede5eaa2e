//! Plain arrays, which the compiler vectorises for whatever the target always has.

use std::array::from_fn;

use bytemuck::cast;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Floats, Ints, LANES, Simd, operators};
use crate::memory::Line;

/// The instruction set that every processor has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct F32x16([f32; LANES]);

#[derive(Clone, Copy)]
pub struct I32x16([i32; LANES]);

operators! { F32x16:
    Add<Self>::add = |a, b| Self(from_fn(|i| a.0[i] + b.0[i]));
    Sub<Self>::sub = |a, b| Self(from_fn(|i| a.0[i] - b.0[i]));
    Mul<Self>::mul = |a, b| Self(from_fn(|i| a.0[i] * b.0[i]));
}

operators! { I32x16:
    Sub<Self>::sub = |a, b| Self(from_fn(|i| a.0[i] - b.0[i]));
    BitAnd<Self>::bitand = |a, b| Self(from_fn(|i| a.0[i] & b.0[i]));
    BitOr<Self>::bitor = |a, b| Self(from_fn(|i| a.0[i] | b.0[i]));
    Shl<usize>::shl = |a, bits| Self(from_fn(|i| a.0[i] << bits));
    Shr<usize>::shr = |a, bits| Self(from_fn(|i| (a.0[i].cast_unsigned() >> bits).cast_signed()));
}

impl Floats for F32x16 {
    #[inline]
    fn mul_add(self, a: Self, b: Self) -> Self {
        Self(from_fn(|i| Portable::mul_add(self.0[i], a.0[i], b.0[i])))
    }

    #[inline]
    fn max(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].max(other.0[i])))
    }

    #[inline]
    fn to_array(self) -> [f32; LANES] {
        self.0
    }
}

impl I32x16 {
    /// Combines the 16-bit halves of three vectors. Every target multiplies those quickly.
    #[inline]
    fn map_halves(self, a: Self, b: Self, function: impl Fn(i16, i16, i16) -> i16) -> Self {
        let [own, a, b]: [[i16; 2 * LANES]; 3] = cast([self.0, a.0, b.0]);
        Self(cast::<[i16; 2 * LANES], _>(from_fn(|i| function(own[i], a[i], b[i]))))
    }
}

impl Ints for I32x16 {
    #[inline]
    fn sub_pairs(self, other: Self) -> Self {
        self.map_halves(other, other, |a, b, _| a - b)
    }
}

#[inline]
fn low_byte(half: i16) -> i16 {
    half << 8 >> 8
}

impl Simd for Portable {
    type Floats = F32x16;
    type Ints = I32x16;

    const MANY_REGISTERS: bool = false;
    const NARROW_SUMS: bool = true;
    const SIGNED_BIAS: i32 = 0;

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a * b + c
    }

    #[inline]
    fn splat(self, value: f32) -> F32x16 {
        F32x16([value; LANES])
    }

    #[inline]
    fn load(self, values: &[f32; LANES]) -> F32x16 {
        F32x16(*values)
    }

    #[inline]
    fn load_f16(self, values: &[f16; LANES]) -> F32x16 {
        let mut floats = [0.0; LANES];
        values.convert_to_f32_slice(&mut floats);
        F32x16(floats)
    }

    #[inline]
    fn load_bf16(self, values: &[bf16; LANES]) -> F32x16 {
        F32x16(from_fn(|i| f32::from_bits(u32::from(values[i].to_bits()) << 16)))
    }

    #[inline]
    fn splat_int(self, value: i32) -> I32x16 {
        I32x16([value; LANES])
    }

    #[inline]
    fn load_ints(self, line: &Line) -> I32x16 {
        I32x16(*line.view())
    }

    #[inline]
    fn to_floats(self, ints: I32x16) -> F32x16 {
        F32x16(from_fn(|i| ints.0[i] as f32))
    }

    #[inline]
    fn dot(self, partial: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        partial.map_halves(weights, inputs, |sum, w, x| sum + low_byte(w) * low_byte(x) + (w >> 8) * (x >> 8))
    }

    #[inline]
    fn add_partial(self, total: I32x16, partial: I32x16) -> I32x16 {
        self.add_scaled_partial(total, partial, self.splat_int(1))
    }

    #[inline]
    fn add_scaled_partial(self, total: I32x16, partial: I32x16, factor: I32x16) -> I32x16 {
        let (low, high) = (self.factor(partial, false), self.factor(partial, true));
        I32x16(from_fn(|i| total.0[i] + (low.0[i] + high.0[i]) * factor.0[i]))
    }

    #[inline]
    fn factor(self, pairs: I32x16, high: bool) -> I32x16 {
        I32x16(from_fn(|i| if high { pairs.0[i] >> 16 } else { pairs.0[i] << 16 >> 16 }))
    }

    #[inline]
    fn dot_signed(self, total: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        self.add_partial(total, self.dot(self.splat_int(0), weights, inputs))
    }

    #[inline]
    fn dot_pairs(self, total: I32x16, a: I32x16, b: I32x16) -> I32x16 {
        let product = |high: bool, i: usize| self.factor(a, high).0[i] * self.factor(b, high).0[i];
        I32x16(from_fn(|i| total.0[i] + product(false, i) + product(true, i)))
    }
}
