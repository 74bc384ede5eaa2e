//! The few vector operations that the kernels are written over. A vector has 16 lanes of 32 bits, or 4. It reads a whole
//! line or a part of one, so that all instruction sets share one layout of the weights.
//!
//! A value of a [`Simd`] type proves that the processor has its instructions, and vectors can only be made through one.
//! That is why every intrinsic in this module is sound, and why the kernels' arithmetic needs no `unsafe`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
mod relaxed;

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Shl, Shr, Sub};

use half::{bf16, f16};

#[cfg(target_arch = "x86_64")]
pub use self::{avx2::Avx2, avx512::Avx512};
#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use portable::Portable;
#[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
pub use relaxed::{Relaxed, prefers_wide_sums};

use crate::memory::Line;

/// The top bit of each byte of a lane. Flipping it turns a signed byte into an unsigned one that is 128 higher.
pub const TOP_BITS: i32 = 0x8080_8080_u32.cast_signed();

/// An instruction set.
pub trait Simd: Copy + Send + Sync + 'static {
    type Floats: Floats;
    type Ints: Ints;

    /// The lanes of a vector. Loads and stores take that many items from the start of their slice.
    const LANES: usize;
    /// How many vectors fit in the registers.
    const REGISTERS: usize;
    /// Whether [`dot`](Self::dot) sums in two 16-bit halves of a lane, which the caller must keep from overflowing.
    const NARROW_SUMS: bool;

    /// Runs `kernel` in a function that is compiled for this instruction set. It must be `#[inline(always)]`, and so
    /// must everything that it calls.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// `a × b + c` for scalar loops, fused where the instruction set can.
    fn mul_add(a: f32, b: f32, c: f32) -> f32;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32]) -> Self::Floats;
    fn load_f16(self, values: &[f16]) -> Self::Floats;
    fn load_bf16(self, values: &[bf16]) -> Self::Floats;
    fn splat_int(self, value: i32) -> Self::Ints;
    fn load_ints(self, words: &[i32]) -> Self::Ints;
    fn to_floats(self, ints: Self::Ints) -> Self::Floats;
    /// Stores the lowest byte of each lane's bits.
    #[inline(always)]
    fn store_low_bytes(self, vector: Self::Floats, out: &mut [i8]) {
        let mut lanes = [0.0; Line::WORDS];
        vector.store(&mut lanes);
        for (byte, lane) in out[..Self::LANES].iter_mut().zip(lanes) {
            *byte = lane.to_bits() as i8;
        }
    }

    /// Adds to each lane of `partial` the products of four unsigned weights, below 128, with four signed inputs.
    fn dot(self, partial: Self::Ints, weights: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// Adds the sums that [`dot`](Self::dot) made to `total`.
    fn add_partial(self, total: Self::Ints, partial: Self::Ints) -> Self::Ints;
    /// The same, times a [`factor`](Self::factor).
    fn add_scaled_partial(self, total: Self::Ints, partial: Self::Ints, factor: Self::Ints) -> Self::Ints;
    /// One signed 16-bit half of each lane, in the form that [`add_scaled_partial`](Self::add_scaled_partial) takes.
    fn factor(self, pairs: Self::Ints, high: bool) -> Self::Ints;
    /// Signed weights, in the form that [`dot_signed`](Self::dot_signed) takes.
    #[inline(always)]
    fn signed_weights(self, weights: Self::Ints) -> Self::Ints {
        weights
    }
    /// Adds to each lane of `total` the products of four signed weights with four inputs, none of which is -128.
    fn dot_signed(self, total: Self::Ints, weights: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// How much too high [`dot_signed`](Self::dot_signed) is over some inputs, for the caller to take out again. It
    /// follows from their sum, and from that of the negative ones.
    #[inline(always)]
    fn signed_excess(_sum: i32, _negative_sum: i32) -> i32 {
        0
    }
    /// Replaces each byte of `codes`, which is below 16, by that byte of `table`, which repeats every 16 bytes.
    fn look_up(self, table: Self::Ints, codes: Self::Ints) -> Self::Ints;
    /// Adds to each lane of `total` the products of two pairs of signed 16-bit numbers.
    fn dot_pairs(self, total: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    /// Combines the lanes, in a fixed order.
    #[inline(always)]
    fn reduce(self, vector: Self::Floats, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let mut lanes = [0.0; Line::WORDS];
        vector.store(&mut lanes);
        unroll!(for level in 0..4 {
            let half = Self::LANES >> (level + 1);
            for lane in 0..half {
                lanes[lane] = combine(lanes[lane], lanes[lane + half]);
            }
        });
        lanes[0]
    }

    /// Starts to fetch a cache line. Any address is allowed.
    #[inline(always)]
    fn prefetch(self, _line: *const Line) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults, and changes nothing.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) _line, options(readonly, nostack, preserves_flags));
        }
    }
}

/// A vector of floats.
pub trait Floats: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// `self × a + b`.
    fn mul_add(self, a: Self, b: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn store(self, out: &mut [f32]);
}

/// A vector of integers of 32 bits. Shifts fill with zeros.
pub trait Ints:
    Copy
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    /// Adds each 16-bit half by itself.
    fn add_pairs(self, other: Self) -> Self;
    fn store(self, out: &mut [i32]);
}

/// Makes the caller align its stack to a line. The compiler would otherwise spill vectors across two lines, which
/// costs Q4_K a tenth of its speed with AVX-512.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn align_stack() {
    std::hint::black_box(&mut std::mem::MaybeUninit::<Line>::uninit());
}

/// The items that fill a vector.
#[inline(always)]
fn first<const LANES: usize, T: Copy>(items: &[T]) -> [T; LANES] {
    *items.first_chunk().expect("enough for a vector")
}

/// Implements operators, each from an expression in `a` and `b`.
macro_rules! operators {
    ($type:ty: $($trait:ident<$right:ty>::$method:ident = |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl std::ops::$trait<$right> for $type {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $result
            }
        }
    )*};
}
use operators;

/// Repeats the body for each index below a constant of at most 8. The compiler keeps large loops rolled, and their
/// vectors would then live in memory.
macro_rules! unroll {
    (for $index:ident in 0..$count:tt $body:block) => {
        unroll!($index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident, $count:tt, $body:block, $($value:literal)*) => {{
        const { assert!($count <= 8) };
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body
        })*
    }};
}
pub(crate) use unroll;
