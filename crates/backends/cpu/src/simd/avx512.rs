//! AVX-512 with VNNI. A vector is one register.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{Floats, Ints, Simd, TOP_BITS, align_stack, first, operators};

/// Proof that the processor has AVX-512 F, BW, VL and VNNI.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        found.then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x16(__m512);

#[derive(Clone, Copy)]
pub struct I32x16(__m512i);

/// Makes a vector from intrinsics.
macro_rules! vector {
    ($vector:ident, $register:expr) => {
        // SAFETY: a vector or an `Avx512` is at hand, which proves the instructions, and none of them touches memory.
        unsafe { $vector($register) }
    };
}

operators! { F32x16:
    Add<Self>::add = |a, b| vector!(F32x16, _mm512_add_ps(a.0, b.0));
    Sub<Self>::sub = |a, b| vector!(F32x16, _mm512_sub_ps(a.0, b.0));
    Mul<Self>::mul = |a, b| vector!(F32x16, _mm512_mul_ps(a.0, b.0));
}

operators! { I32x16:
    Sub<Self>::sub = |a, b| vector!(I32x16, _mm512_sub_epi32(a.0, b.0));
    BitAnd<Self>::bitand = |a, b| vector!(I32x16, _mm512_and_si512(a.0, b.0));
    BitOr<Self>::bitor = |a, b| vector!(I32x16, _mm512_or_si512(a.0, b.0));
    BitXor<Self>::bitxor = |a, b| vector!(I32x16, _mm512_xor_si512(a.0, b.0));
    Shl<usize>::shl = |a, bits| vector!(I32x16, _mm512_sll_epi32(a.0, _mm_cvtsi32_si128(bits as i32)));
    Shr<usize>::shr = |a, bits| vector!(I32x16, _mm512_srl_epi32(a.0, _mm_cvtsi32_si128(bits as i32)));
}

impl Floats for F32x16 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        vector!(F32x16, _mm512_fmadd_ps(self.0, a.0, b.0))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        vector!(F32x16, _mm512_max_ps(self.0, other.0))
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        out[..16].copy_from_slice(&cast::<_, [f32; 16]>(self.0));
    }
}

impl Ints for I32x16 {
    #[inline(always)]
    fn add_pairs(self, other: Self) -> Self {
        vector!(I32x16, _mm512_add_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn store(self, out: &mut [i32]) {
        out[..16].copy_from_slice(&cast::<_, [i32; 16]>(self.0));
    }
}

impl Simd for Avx512 {
    type Floats = F32x16;
    type Ints = I32x16;

    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const NARROW_SUMS: bool = false;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        #[inline(never)]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            align_stack();
            kernel()
        }
        // SAFETY: `self` proves these features.
        unsafe { enabled(kernel) }
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x16 {
        vector!(F32x16, _mm512_set1_ps(value))
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x16 {
        F32x16(cast(first::<16, _>(values)))
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> F32x16 {
        vector!(F32x16, _mm512_cvtph_ps(cast(first::<16, _>(values))))
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16]) -> F32x16 {
        vector!(
            F32x16,
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(first::<16, _>(values)))))
        )
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x16 {
        vector!(I32x16, _mm512_set1_epi32(value))
    }

    #[inline(always)]
    fn load_ints(self, words: &[i32]) -> I32x16 {
        I32x16(cast(first::<16, _>(words)))
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x16) -> F32x16 {
        vector!(F32x16, _mm512_cvtepi32_ps(ints.0))
    }

    #[inline(always)]
    fn store_low_bytes(self, vector: F32x16, out: &mut [i8]) {
        // SAFETY: `self` proves the instruction, which touches no memory.
        out[..16].copy_from_slice(&cast::<_, [i8; 16]>(unsafe { _mm512_cvtepi32_epi8(cast(vector.0)) }));
    }

    #[inline(always)]
    fn dot(self, partial: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        vector!(I32x16, _mm512_dpbusd_epi32(partial.0, weights.0, inputs.0))
    }

    #[inline(always)]
    fn add_partial(self, total: I32x16, partial: I32x16) -> I32x16 {
        vector!(I32x16, _mm512_add_epi32(total.0, partial.0))
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x16, partial: I32x16, factor: I32x16) -> I32x16 {
        vector!(I32x16, _mm512_add_epi32(total.0, _mm512_mullo_epi32(partial.0, factor.0)))
    }

    #[inline(always)]
    fn factor(self, pairs: I32x16, high: bool) -> I32x16 {
        let on_top = if high { pairs } else { pairs << 16 };
        vector!(I32x16, _mm512_srai_epi32::<16>(on_top.0))
    }

    /// The instruction takes unsigned weights.
    #[inline(always)]
    fn signed_weights(self, weights: I32x16) -> I32x16 {
        weights ^ self.splat_int(TOP_BITS)
    }

    #[inline(always)]
    fn dot_signed(self, total: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        self.dot(total, weights, inputs)
    }

    #[inline(always)]
    fn signed_excess(sum: i32, _negative_sum: i32) -> i32 {
        128 * sum
    }

    #[inline(always)]
    fn look_up(self, table: I32x16, codes: I32x16) -> I32x16 {
        vector!(I32x16, _mm512_shuffle_epi8(table.0, codes.0))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x16, a: I32x16, b: I32x16) -> I32x16 {
        vector!(I32x16, _mm512_dpwssd_epi32(total.0, a.0, b.0))
    }
}
