//! The few vector operations that the kernels are written over. A vector has 16 lanes of 32 bits on every instruction
//! set, so that all of them share one layout of the weights.
//!
//! A value of a [`Simd`] type proves that the processor has its instructions, and vectors can only be made through one.
//! That is why every intrinsic in this module is sound, and why the kernels need no `unsafe`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use std::ops::{Add, BitAnd, BitOr, Mul, Shl, Shr, Sub};

use half::{bf16, f16};

#[cfg(target_arch = "x86_64")]
pub use self::{avx2::Avx2, avx512::Avx512};
pub use portable::Portable;

use crate::memory::Line;

pub const LANES: usize = 16;

/// An instruction set.
pub trait Simd: Copy + Send + Sync + 'static {
    type Floats: Floats;
    type Ints: Ints;

    /// How many vectors fit in the registers.
    const REGISTERS: usize;
    /// Whether [`dot`](Self::dot) sums in two 16-bit halves of a lane, which the caller must keep from overflowing.
    const NARROW_SUMS: bool;
    /// What [`dot_signed`](Self::dot_signed) adds to each weight, for the caller to take out again.
    const SIGNED_BIAS: i32;

    /// Runs `kernel` in a function that is compiled for this instruction set. It must be `#[inline(always)]`, and so
    /// must everything that it calls.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// `a × b + c` for scalar loops, fused where the instruction set can.
    fn mul_add(a: f32, b: f32, c: f32) -> f32;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32; LANES]) -> Self::Floats;
    fn load_f16(self, values: &[f16; LANES]) -> Self::Floats;
    fn load_bf16(self, values: &[bf16; LANES]) -> Self::Floats;
    fn splat_int(self, value: i32) -> Self::Ints;
    fn load_ints(self, line: &Line) -> Self::Ints;
    fn to_floats(self, ints: Self::Ints) -> Self::Floats;

    /// Adds to each lane of `partial` the products of four unsigned weights, below 128, with four signed inputs.
    fn dot(self, partial: Self::Ints, weights: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// Adds the sums that [`dot`](Self::dot) made to `total`.
    fn add_partial(self, total: Self::Ints, partial: Self::Ints) -> Self::Ints;
    /// The same, times a [`factor`](Self::factor).
    fn add_scaled_partial(self, total: Self::Ints, partial: Self::Ints, factor: Self::Ints) -> Self::Ints;
    /// One signed 16-bit half of each lane, in the form that [`add_scaled_partial`](Self::add_scaled_partial) takes.
    fn factor(self, pairs: Self::Ints, high: bool) -> Self::Ints;
    /// Adds to each lane of `total` the products of four signed weights with four inputs, none of which is -128.
    fn dot_signed(self, total: Self::Ints, weights: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// Adds to each lane of `total` the products of two pairs of signed 16-bit numbers.
    fn dot_pairs(self, total: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    /// Starts to fetch a cache line. Any address is allowed.
    #[inline(always)]
    fn prefetch(self, _line: *const Line) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }
}

/// 16 floats.
pub trait Floats: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// `self × a + b`.
    fn mul_add(self, a: Self, b: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn to_array(self) -> [f32; LANES];
}

/// 16 integers of 32 bits. Shifts fill with zeros.
pub trait Ints:
    Copy
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    /// Subtracts each 16-bit half by itself.
    fn sub_pairs(self, other: Self) -> Self;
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
