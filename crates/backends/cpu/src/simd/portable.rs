//! The 128-bit vectors that a target always has (SSE2, NEON, wasm SIMD), or else scalars, through the `wide` crate.

use bytemuck::cast;
use half::{bf16, f16};
use wide::{f32x4, i16x8, i32x4, u8x16, u32x4};

use super::{Floats, Ints, Simd, first, operators};

/// The instruction set that every processor has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct I32x4(pub(super) i32x4);

operators! { I32x4:
    Sub<Self>::sub = |a, b| Self(a.0 - b.0);
    BitAnd<Self>::bitand = |a, b| Self(a.0 & b.0);
    BitOr<Self>::bitor = |a, b| Self(a.0 | b.0);
    BitXor<Self>::bitxor = |a, b| Self(a.0 ^ b.0);
    Shl<usize>::shl = |a, bits| Self(a.0 << bits as u32);
    Shr<usize>::shr = |a, bits| Self(cast(cast::<_, u32x4>(a.0) >> bits as u32));
}

impl Floats for f32x4 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        self * a + b
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.fast_max(other)
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        out[..4].copy_from_slice(&cast::<_, [f32; 4]>(self));
    }
}

impl I32x4 {
    #[inline(always)]
    fn halves(self) -> i16x8 {
        cast(self.0)
    }

    /// The signed low and high bytes of each 16-bit half.
    #[inline(always)]
    fn bytes(self) -> [i16x8; 2] {
        [(self.halves() << 8u32) >> 8u32, self.halves() >> 8u32]
    }
}

impl Ints for I32x4 {
    #[inline(always)]
    fn add_pairs(self, other: Self) -> Self {
        Self(cast(self.halves() + other.halves()))
    }

    #[inline(always)]
    fn store(self, out: &mut [i32]) {
        out[..4].copy_from_slice(&cast::<_, [i32; 4]>(self.0));
    }
}

impl Simd for Portable {
    type Floats = f32x4;
    type Ints = I32x4;

    const LANES: usize = 4;
    const REGISTERS: usize = 16;
    const NARROW_SUMS: bool = true;

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a * b + c
    }

    #[inline(always)]
    fn splat(self, value: f32) -> f32x4 {
        f32x4::splat(value)
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> f32x4 {
        cast(first::<4, _>(values))
    }

    #[cfg(not(target_arch = "wasm32"))]
    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> f32x4 {
        let mut floats = [0.0; 4];
        half::slice::HalfFloatSliceExt::convert_to_f32_slice(&values[..4], &mut floats);
        cast(floats)
    }

    /// Wasm has no instruction for it. The bits move to their places, and a product corrects the exponent, which is
    /// exact for every finite value.
    #[cfg(target_arch = "wasm32")]
    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> f32x4 {
        let halves = cast([cast::<_, u64>(first::<4, _>(values)), 0]);
        let bits: i32x4 = cast(std::arch::wasm32::i32x4_extend_low_i16x8(halves));
        let placed = (bits << 13u32) & i32x4::splat(0x8fff_e000_u32.cast_signed());
        cast::<_, f32x4>(placed) * f32x4::splat(const { (1u128 << 112) as f32 })
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16]) -> f32x4 {
        cast(first::<4, _>(values).map(|value| u32::from(value.to_bits()) << 16))
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x4 {
        I32x4(i32x4::splat(value))
    }

    #[inline(always)]
    fn load_ints(self, words: &[i32]) -> I32x4 {
        I32x4(cast(first::<4, _>(words)))
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x4) -> f32x4 {
        ints.0.round_float()
    }

    #[inline(always)]
    fn dot(self, partial: I32x4, weights: I32x4, inputs: I32x4) -> I32x4 {
        let (weights, inputs) = (weights.bytes(), inputs.bytes());
        I32x4(cast(partial.halves() + weights[0] * inputs[0] + weights[1] * inputs[1]))
    }

    #[inline(always)]
    fn add_partial(self, total: I32x4, partial: I32x4) -> I32x4 {
        self.dot_pairs(total, partial, self.splat_int(0x0001_0001))
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x4, partial: I32x4, factor: I32x4) -> I32x4 {
        self.dot_pairs(total, partial, factor)
    }

    #[inline(always)]
    fn factor(self, pairs: I32x4, high: bool) -> I32x4 {
        let half = if high { pairs >> 16 } else { pairs & self.splat_int(0xffff) };
        half | half << 16
    }

    #[inline(always)]
    fn dot_signed(self, total: I32x4, weights: I32x4, inputs: I32x4) -> I32x4 {
        let (weights, inputs) = (weights.bytes(), inputs.bytes());
        I32x4(total.0 + weights[0].dot(inputs[0]) + weights[1].dot(inputs[1]))
    }

    #[inline(always)]
    fn look_up(self, table: I32x4, codes: I32x4) -> I32x4 {
        I32x4(cast(cast::<_, u8x16>(table.0).shuffle(cast(codes.0))))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x4, a: I32x4, b: I32x4) -> I32x4 {
        I32x4(total.0 + a.halves().dot(b.halves()))
    }
}
