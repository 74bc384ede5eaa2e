//! AVX2 with FMA and F16C, and with AVX-VNNI's dot product of bytes or without. A vector is two registers.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{Floats, Ints, Simd, TOP_BITS, align_stack, first, operators};

/// Proof that the processor has AVX2, FMA and F16C, and AVX-VNNI if `VNNI`.
#[derive(Clone, Copy, Debug)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let found =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (found && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x16([__m256; 2]);

#[derive(Clone, Copy)]
pub struct I32x16([__m256i; 2]);

/// Evaluates intrinsics for both registers, with `$i` as the register's index.
macro_rules! both {
    ($vector:ident, |$i:pat_param| $register:expr) => {
        // SAFETY: a vector or an `Avx2` is at hand, which proves the instructions, and none of them touches memory.
        unsafe {
            $vector([
                {
                    let $i = 0;
                    $register
                },
                {
                    let $i = 1;
                    $register
                },
            ])
        }
    };
}

operators! { F32x16:
    Add<Self>::add = |a, b| both!(F32x16, |i| _mm256_add_ps(a.0[i], b.0[i]));
    Sub<Self>::sub = |a, b| both!(F32x16, |i| _mm256_sub_ps(a.0[i], b.0[i]));
    Mul<Self>::mul = |a, b| both!(F32x16, |i| _mm256_mul_ps(a.0[i], b.0[i]));
}

operators! { I32x16:
    Sub<Self>::sub = |a, b| both!(I32x16, |i| _mm256_sub_epi32(a.0[i], b.0[i]));
    BitAnd<Self>::bitand = |a, b| both!(I32x16, |i| _mm256_and_si256(a.0[i], b.0[i]));
    BitOr<Self>::bitor = |a, b| both!(I32x16, |i| _mm256_or_si256(a.0[i], b.0[i]));
    BitXor<Self>::bitxor = |a, b| both!(I32x16, |i| _mm256_xor_si256(a.0[i], b.0[i]));
    Shl<usize>::shl = |a, bits| both!(I32x16, |i| _mm256_sll_epi32(a.0[i], _mm_cvtsi32_si128(bits as i32)));
    Shr<usize>::shr = |a, bits| both!(I32x16, |i| _mm256_srl_epi32(a.0[i], _mm_cvtsi32_si128(bits as i32)));
}

impl Floats for F32x16 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        both!(F32x16, |i| cast(pinned(cast(_mm256_fmadd_ps(self.0[i], a.0[i], b.0[i])))))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        both!(F32x16, |i| _mm256_max_ps(self.0[i], other.0[i]))
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        out[..16].copy_from_slice(&cast::<_, [f32; 16]>(self.0));
    }
}

impl Ints for I32x16 {
    #[inline(always)]
    fn add_pairs(self, other: Self) -> Self {
        both!(I32x16, |i| _mm256_add_epi16(self.0[i], other.0[i]))
    }

    #[inline(always)]
    fn store(self, out: &mut [i32]) {
        out[..16].copy_from_slice(&cast::<_, [i32; 16]>(self.0));
    }
}

/// Hides a value from the optimiser, which would otherwise reorder a chain of sums and run out of registers.
#[target_feature(enable = "avx2")]
#[inline]
fn pinned(mut sum: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type Floats = F32x16;
    type Ints = I32x16;

    const LANES: usize = 16;
    const REGISTERS: usize = 8;
    const NARROW_SUMS: bool = !VNNI;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline(never)]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            align_stack();
            kernel()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        #[inline(never)]
        fn enabled_with_vnni<R>(kernel: impl FnOnce() -> R) -> R {
            align_stack();
            kernel()
        }
        // SAFETY: `self` proves these features.
        unsafe { if VNNI { enabled_with_vnni(kernel) } else { enabled(kernel) } }
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x16 {
        both!(F32x16, |_| _mm256_set1_ps(value))
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x16 {
        F32x16(cast(first::<16, _>(values)))
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> F32x16 {
        let halves: [__m128i; 2] = cast(first::<16, _>(values));
        both!(F32x16, |i| _mm256_cvtph_ps(halves[i]))
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16]) -> F32x16 {
        let halves: [__m128i; 2] = cast(first::<16, _>(values));
        both!(F32x16, |i| _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves[i]))))
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x16 {
        both!(I32x16, |_| _mm256_set1_epi32(value))
    }

    #[inline(always)]
    fn load_ints(self, words: &[i32]) -> I32x16 {
        I32x16(cast(first::<16, _>(words)))
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x16) -> F32x16 {
        both!(F32x16, |i| _mm256_cvtepi32_ps(ints.0[i]))
    }

    #[inline(always)]
    fn store_low_bytes(self, vector: F32x16, out: &mut [i8]) {
        let [first, second] = (I32x16(cast(vector.0)) & self.splat_int(0xff)).0;
        // SAFETY: `self` proves the instructions, and none of them touches memory.
        let bytes = unsafe {
            // Packing works within each half of a register.
            let pairs = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(first, second));
            _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256::<1>(pairs))
        };
        out[..16].copy_from_slice(&cast::<_, [i8; 16]>(bytes));
    }

    #[inline(always)]
    fn dot(self, partial: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        let (sums, w, x) = (partial.0, weights.0, inputs.0);
        match VNNI {
            true => both!(I32x16, |i| pinned(_mm256_dpbusd_avx_epi32(sums[i], w[i], x[i]))),
            false => both!(I32x16, |i| pinned(_mm256_add_epi16(sums[i], _mm256_maddubs_epi16(w[i], x[i])))),
        }
    }

    #[inline(always)]
    fn add_partial(self, total: I32x16, partial: I32x16) -> I32x16 {
        match VNNI {
            true => both!(I32x16, |i| _mm256_add_epi32(total.0[i], partial.0[i])),
            false => self.dot_pairs(total, partial, self.splat_int(0x0001_0001)),
        }
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x16, partial: I32x16, factor: I32x16) -> I32x16 {
        match VNNI {
            true => self.add_partial(total, both!(I32x16, |i| _mm256_mullo_epi32(partial.0[i], factor.0[i]))),
            false => self.dot_pairs(total, partial, factor),
        }
    }

    #[inline(always)]
    fn factor(self, pairs: I32x16, high: bool) -> I32x16 {
        if VNNI {
            let on_top = if high { pairs } else { pairs << 16 };
            return both!(I32x16, |i| _mm256_srai_epi32::<16>(on_top.0[i]));
        }
        let first = if high { 0x0302_0302 } else { 0x0100_0100 };
        let order: __m256i = cast([0, 1, 2, 3, 0, 1, 2, 3].map(|lane: u32| first + lane * 0x0404_0404));
        both!(I32x16, |i| _mm256_shuffle_epi8(pairs.0[i], order))
    }

    /// VNNI takes unsigned weights.
    #[inline(always)]
    fn signed_weights(self, weights: I32x16) -> I32x16 {
        if VNNI { weights ^ self.splat_int(TOP_BITS) } else { weights }
    }

    /// Without VNNI, the weights' signs move to the inputs. Two products then reach 2 × 128 × 127 at most, which does
    /// not saturate.
    #[inline(always)]
    fn dot_signed(self, total: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        if VNNI {
            return self.dot(total, weights, inputs);
        }
        let (w, x) = (weights.0, inputs.0);
        let pairs = both!(I32x16, |i| _mm256_maddubs_epi16(_mm256_abs_epi8(w[i]), _mm256_sign_epi8(x[i], w[i])));
        self.add_partial(total, pairs)
    }

    #[inline(always)]
    fn signed_excess(sum: i32, _negative_sum: i32) -> i32 {
        if VNNI { 128 * sum } else { 0 }
    }

    #[inline(always)]
    fn look_up(self, table: I32x16, codes: I32x16) -> I32x16 {
        both!(I32x16, |i| _mm256_shuffle_epi8(table.0[0], codes.0[i]))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x16, a: I32x16, b: I32x16) -> I32x16 {
        match VNNI {
            true => both!(I32x16, |i| pinned(_mm256_dpwssd_avx_epi32(total.0[i], a.0[i], b.0[i]))),
            false => both!(I32x16, |i| pinned(_mm256_add_epi32(total.0[i], _mm256_madd_epi16(a.0[i], b.0[i])))),
        }
    }
}
