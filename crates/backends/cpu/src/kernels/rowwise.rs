//! The ops that work on each row, or each value, by itself.

use chaski_graph::{Norm, NormKind, Pairing, Rope, Unary};

use super::math;
use crate::pool::Pool;
use crate::simd::{Floats, Simd};

/// The fewest values that are worth a task. Less than this stays on the calling thread.
pub const TASK_LEN: usize = 1 << 14;

/// Calls `kernel` with the index and the content of each row of `out`. It must be `#[inline(always)]`.
pub fn for_rows<S: Simd>(
    simd: S,
    pool: &mut Pool,
    out: &mut [f32],
    width: usize,
    kernel: impl Fn(usize, &mut [f32]) + Sync,
) {
    let task_rows = TASK_LEN.div_ceil(width);
    pool.for_chunks(out, task_rows * width, |task, rows| {
        simd.vectorize(
            #[inline(always)]
            || {
                for (index, row) in rows.chunks_mut(width).enumerate() {
                    kernel(task * task_rows + index, row);
                }
            },
        );
    });
}

#[inline(always)]
pub fn sum(a: &[f32], b: &[f32], out: &mut [f32]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a + b;
    }
}

/// `b` is as wide, or one value.
#[inline(always)]
pub fn product(a: &[f32], b: &[f32], out: &mut [f32]) {
    if let &[factor] = b {
        for (out, a) in out.iter_mut().zip(a) {
            *out = a * factor;
        }
    } else {
        for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
            *out = a * b;
        }
    }
}

/// The mean of some rows.
#[inline(always)]
pub fn mean(rows: &[f32], out: &mut [f32]) {
    let share = out.len() as f32 / rows.len() as f32;
    out.fill(0.0);
    for row in rows.chunks_exact(out.len()) {
        for (out, x) in out.iter_mut().zip(row) {
            *out += x * share;
        }
    }
}

#[inline(always)]
pub fn unary<S: Simd>(function: Unary, x: &[f32], out: &mut [f32]) {
    // A loop for each function, so that each is vectorised.
    match function {
        Unary::Scale(factor) => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = x * factor;
            }
        }
        Unary::SoftCap(cap) => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = math::soft_cap::<S>(x, cap);
            }
        }
        Unary::Sigmoid => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = math::sigmoid::<S>(x);
            }
        }
        Unary::ExactGelu => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = math::exact_gelu::<S>(x);
            }
        }
        Unary::Relu => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = x.clamp(0.0, f32::INFINITY);
            }
        }
        Unary::Activation(activation) => {
            let activate = math::activator::<S>(activation);
            for (out, &x) in out.iter_mut().zip(x) {
                *out = activate(x);
            }
        }
    }
}

/// Normalises one group.
#[inline(always)]
pub fn norm<S: Simd>(simd: S, kind: NormKind, Norm { weight, bias, epsilon }: &Norm, x: &[f32], out: &mut [f32]) {
    let vectors = x[..weight.len()].chunks_exact(S::LANES);
    let tail = vectors.remainder();
    let mut mean = 0.0;
    if kind == NormKind::Layer {
        let mut sums = simd.splat(0.0);
        for vector in vectors.clone() {
            sums = sums + simd.load(vector);
        }
        mean = (simd.reduce(sums, |a, b| a + b) + tail.iter().sum::<f32>()) / weight.len() as f32;
    }
    let mut squares = simd.splat(0.0);
    for vector in vectors {
        let centred = simd.load(vector) - simd.splat(mean);
        squares = centred.mul_add(centred, squares);
    }
    let total = simd.reduce(squares, |a, b| a + b) + tail.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>();
    let scale = (total / weight.len() as f32 + epsilon).sqrt().recip();
    for ((out, x), weight) in out.iter_mut().zip(x).zip(weight) {
        *out = (x - mean) * scale * weight;
    }
    for (out, bias) in out.iter_mut().zip(bias.as_deref().unwrap_or_default()) {
        *out += bias;
    }
}

/// Rotates each head of one row.
#[inline(always)]
pub fn rope(rope: &Rope, angles: &[f32], x: &[f32], out: &mut [f32]) {
    let pairs = rope.rotations.len();
    let turns = || angles[..pairs].iter().zip(&angles[pairs..]);
    let turn = |[x, y]: [f32; 2], (cos, sin): (&f32, &f32)| [x * cos - y * sin, x * sin + y * cos];
    out.copy_from_slice(&x[..out.len()]);
    for head in out.chunks_exact_mut(rope.head_len) {
        match rope.pairing {
            Pairing::Adjacent => {
                for (pair, angle) in head.as_chunks_mut().0.iter_mut().zip(turns()) {
                    *pair = turn(*pair, angle);
                }
            }
            Pairing::Halves => {
                let (firsts, seconds) = head.split_at_mut(pairs);
                for ((x, y), angle) in firsts.iter_mut().zip(seconds).zip(turns()) {
                    [*x, *y] = turn([*x, *y], angle);
                }
            }
        }
    }
}
