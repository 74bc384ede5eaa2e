//! Functions of one float, without branches or tables, so that the compiler vectorises a loop over them and its tail
//! gives the same bits as its body.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use chaski_graph::Activation;

use crate::simd::Simd;

/// Adding this rounds a small float to the nearest integer, and leaves that integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// Within 3e-7 of eˣ, relatively. It is exactly zero below -87, and stops growing at 88.
#[inline(always)]
pub fn exp<S: Simd>(x: f32) -> f32 {
    /// ln 2 in two parts, the first short enough for its multiples to be exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let bounded = x.clamp(-87.0, 88.0);
    let rounded = S::mul_add(bounded, LOG2_E, ROUNDER);
    let doublings = rounded - ROUNDER;
    let rest = S::mul_add(doublings, -LN_2[1], S::mul_add(doublings, -LN_2[0], bounded));
    let mut series = 1.0 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = S::mul_add(series, rest, coefficient);
    }
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -87.0 { 0.0 } else { series * power }
}

/// Within 3e-7 of 2ˣ, relatively, for x up to zero. It is exactly zero below -126.5.
#[inline(always)]
pub fn exp2<S: Simd>(x: f32) -> f32 {
    /// With the exponent's bias in it, which at -127 leaves a power of zero.
    const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
    let bounded = if x < -127.0 { -127.0 } else { x };
    let rounded = bounded + BIASED_ROUNDER;
    let rest = bounded - (rounded - BIASED_ROUNDER);
    // The polynomial with the least greatest error between -1/2 and 1/2.
    let mut series = 0.001_326_470_9;
    #[allow(clippy::approx_constant, reason = "the fit is not ln 2")]
    for coefficient in [0.009_671_511, 0.055_507_34, 0.240_222_42, 0.693_147, 1.0] {
        series = S::mul_add(series, rest, coefficient);
    }
    series * f32::from_bits(rounded.to_bits() << 23)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: f32) -> f32 {
    (1.0 + exp::<S>(-x)).recip()
}

/// `cap × tanh(x / cap)`.
#[inline(always)]
pub fn soft_cap<S: Simd>(x: f32, cap: f32) -> f32 {
    let x = x / cap;
    let square = x * x;
    // Near zero the closed form loses its digits to cancellation.
    let series = x * S::mul_add(square, S::mul_add(square, 2.0 / 15.0, -1.0 / 3.0), 1.0);
    let closed = 1.0 - 2.0 / (exp::<S>(2.0 * x) + 1.0);
    cap * if square < 0.02 { series } else { closed }
}

/// `x` times the normal distribution's share below `x`, with the error function of Abramowitz and Stegun, 7.1.26.
#[inline(always)]
pub fn exact_gelu<S: Simd>(x: f32) -> f32 {
    let t = S::mul_add(x.abs(), 0.327_591_1 * FRAC_1_SQRT_2, 1.0).recip();
    let mut series = 1.061_405_4;
    for coefficient in [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
        series = S::mul_add(series, t, coefficient);
    }
    let tail = 0.5 * t * series * exp::<S>(-0.5 * x * x);
    x * if x < 0.0 { tail } else { 1.0 - tail }
}

/// The activation as a function in which no choice is left.
#[inline(always)]
pub fn activator<S: Simd>(activation: Activation) -> impl Fn(f32) -> f32 {
    // All are x × sigmoid(a x + b x³), since (1 + tanh(y)) / 2 is sigmoid(2 y).
    const GELU_SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let (a, b) = match activation {
        Activation::Silu => (1.0, 0.0),
        Activation::Gelu => (GELU_SLOPE, GELU_SLOPE * 0.044715),
        Activation::QuickGelu => (1.702, 0.0),
    };
    #[inline(always)]
    move |x| x / (1.0 + exp::<S>(-x * S::mul_add(b * x, x, a)))
}

/// Writes `activation(gate) × up`.
#[inline(always)]
pub fn glu<S: Simd>(activation: Activation, gate: &[f32], up: &[f32], out: &mut [f32]) {
    let activate = activator::<S>(activation);
    for ((out, &x), up) in out.iter_mut().zip(gate).zip(up) {
        *out = activate(x) * up;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::Portable;

    #[test]
    fn exp_follows_the_standard_library() {
        for x in (-87_000..88_000).map(|step| step as f32 / 1000.0) {
            assert!((f64::from(exp::<Portable>(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "at {x}");
        }
        assert_eq!([f32::NEG_INFINITY, -90.0, 0.0].map(exp::<Portable>), [0.0, 0.0, 1.0]);
    }

    #[test]
    fn exp2_follows_the_standard_library() {
        for x in (-125_000..=0).map(|step| step as f32 / 1000.0) {
            assert!((f64::from(exp2::<Portable>(x)) / f64::from(x).exp2() - 1.0).abs() < 3e-7, "at {x}");
        }
        assert_eq!([f32::NEG_INFINITY, f32::MIN, -126.6, 0.0].map(exp2::<Portable>), [0.0, 0.0, 0.0, 1.0]);
        assert!(exp2::<Portable>(f32::NAN).is_nan());
    }
}
