//! NEON with the dot product of bytes, as on Apple's processors and on Arm's since the Cortex-A55. A vector is four
//! registers.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;
use half::{bf16, f16};

use super::{Floats, Ints, Simd, first, operators};

/// Proof that the processor has NEON and `sdot`.
#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x16([float32x4_t; 4]);

#[derive(Clone, Copy)]
pub struct I32x16([int32x4_t; 4]);

/// Evaluates intrinsics for all four registers, with `$i` as the register's index.
macro_rules! each {
    ($vector:ident, |$i:pat_param| $register:expr) => {
        each!($vector, $i, $register, 0 1 2 3)
    };
    ($vector:ident, $i:pat_param, $register:expr, $($index:literal)*) => {
        // SAFETY: a vector or a `Neon` is at hand, which proves the instructions, and none of them touches memory.
        unsafe {
            $vector([$({
                let $i = $index;
                $register
            }),*])
        }
    };
}

operators! { F32x16:
    Add<Self>::add = |a, b| each!(F32x16, |i| vaddq_f32(a.0[i], b.0[i]));
    Sub<Self>::sub = |a, b| each!(F32x16, |i| vsubq_f32(a.0[i], b.0[i]));
    Mul<Self>::mul = |a, b| each!(F32x16, |i| vmulq_f32(a.0[i], b.0[i]));
}

operators! { I32x16:
    Sub<Self>::sub = |a, b| each!(I32x16, |i| vsubq_s32(a.0[i], b.0[i]));
    BitAnd<Self>::bitand = |a, b| each!(I32x16, |i| vandq_s32(a.0[i], b.0[i]));
    BitOr<Self>::bitor = |a, b| each!(I32x16, |i| vorrq_s32(a.0[i], b.0[i]));
    BitXor<Self>::bitxor = |a, b| each!(I32x16, |i| veorq_s32(a.0[i], b.0[i]));
    Shl<usize>::shl = |a, bits| each!(I32x16, |i| vshlq_s32(a.0[i], vdupq_n_s32(bits as i32)));
    Shr<usize>::shr = |a, bits| each!(I32x16, |i| cast(vshlq_u32(cast(a.0[i]), vdupq_n_s32(-(bits as i32)))));
}

impl Floats for F32x16 {
    #[inline(always)]
    fn mul_add(self, a: Self, b: Self) -> Self {
        each!(F32x16, |i| vfmaq_f32(b.0[i], self.0[i], a.0[i]))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        each!(F32x16, |i| vmaxq_f32(self.0[i], other.0[i]))
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        out[..16].copy_from_slice(&cast::<_, [f32; 16]>(self.0));
    }
}

impl Ints for I32x16 {
    #[inline(always)]
    fn add_pairs(self, other: Self) -> Self {
        each!(I32x16, |i| cast(vaddq_s16(cast(self.0[i]), cast(other.0[i]))))
    }

    #[inline(always)]
    fn store(self, out: &mut [i32]) {
        out[..16].copy_from_slice(&cast::<_, [i32; 16]>(self.0));
    }
}

/// Adds to each lane the products of four signed bytes with four others. Its intrinsic is not stable.
#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(mut total: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the function's feature has this instruction, which changes only `total`.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) total, in(vreg) a, in(vreg) b,
            options(nomem, nostack, preserves_flags),
        );
    }
    total
}

impl Simd for Neon {
    type Floats = F32x16;
    type Ints = I32x16;

    const LANES: usize = 16;
    const REGISTERS: usize = 8;
    const NARROW_SUMS: bool = false;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves this feature.
        unsafe { enabled(kernel) }
    }

    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x16 {
        each!(F32x16, |_| vdupq_n_f32(value))
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x16 {
        F32x16(cast(first::<16, _>(values)))
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> F32x16 {
        let halves: [uint16x4_t; 4] = cast(first::<16, _>(values));
        each!(F32x16, |i| vcvt_f32_f16(vreinterpret_f16_u16(halves[i])))
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16]) -> F32x16 {
        let halves: [uint16x4_t; 4] = cast(first::<16, _>(values));
        each!(F32x16, |i| cast(vshll_n_u16::<16>(halves[i])))
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> I32x16 {
        each!(I32x16, |_| vdupq_n_s32(value))
    }

    #[inline(always)]
    fn load_ints(self, words: &[i32]) -> I32x16 {
        I32x16(cast(first::<16, _>(words)))
    }

    #[inline(always)]
    fn to_floats(self, ints: I32x16) -> F32x16 {
        each!(F32x16, |i| vcvtq_f32_s32(ints.0[i]))
    }

    #[inline(always)]
    fn dot(self, partial: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        self.dot_signed(partial, weights, inputs)
    }

    #[inline(always)]
    fn add_partial(self, total: I32x16, partial: I32x16) -> I32x16 {
        each!(I32x16, |i| vaddq_s32(total.0[i], partial.0[i]))
    }

    #[inline(always)]
    fn add_scaled_partial(self, total: I32x16, partial: I32x16, factor: I32x16) -> I32x16 {
        each!(I32x16, |i| vmlaq_s32(total.0[i], partial.0[i], factor.0[i]))
    }

    #[inline(always)]
    fn factor(self, pairs: I32x16, high: bool) -> I32x16 {
        let on_top = if high { pairs } else { pairs << 16 };
        each!(I32x16, |i| vshrq_n_s32::<16>(on_top.0[i]))
    }

    #[inline(always)]
    fn dot_signed(self, total: I32x16, weights: I32x16, inputs: I32x16) -> I32x16 {
        each!(I32x16, |i| sdot(total.0[i], weights.0[i], inputs.0[i]))
    }

    #[inline(always)]
    fn look_up(self, table: I32x16, codes: I32x16) -> I32x16 {
        each!(I32x16, |i| cast(vqtbl1q_u8(cast(table.0[0]), cast(codes.0[i]))))
    }

    #[inline(always)]
    fn dot_pairs(self, total: I32x16, a: I32x16, b: I32x16) -> I32x16 {
        each!(I32x16, |i| {
            let (a, b) = (cast(a.0[i]), cast(b.0[i]));
            vaddq_s32(total.0[i], vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        })
    }
}
