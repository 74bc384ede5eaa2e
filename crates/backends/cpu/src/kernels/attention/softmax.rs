//! A softmax that is taken one segment of scores at a time, to the base 2.

use std::ops::Range;

use crate::kernels::math;
use crate::simd::{Floats, Simd};

/// One query's softmax over some segments.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Softmax {
    highest: f32,
    pub total: f32,
}

impl Softmax {
    pub const EMPTY: Self = Self { highest: f32::MIN, total: 0.0 };

    /// Turns a segment's scores into weights, which are zero outside `visible`. The scores are whole vectors.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, scores: &mut [f32], visible: Range<usize>) -> Self {
        scores[..visible.start].fill(f32::NEG_INFINITY);
        scores[visible.end..].fill(f32::NEG_INFINITY);

        let mut highest = simd.splat(f32::MIN);
        for vector in scores.chunks_exact(S::LANES) {
            highest = highest.max(simd.load(vector));
        }
        let highest = simd.reduce(highest, |a, b| if a > b { a } else { b });
        for score in &mut *scores {
            *score = math::exp2::<S>(*score - highest);
        }
        let mut total = simd.splat(0.0);
        for vector in scores.chunks_exact(S::LANES) {
            total = total + simd.load(vector);
        }
        Self { highest, total: simd.reduce(total, |a, b| a + b) }
    }

    /// What a further score would add to the total.
    pub fn weight_of(self, score: f32) -> f32 {
        (score - self.highest).exp2()
    }

    /// Takes the next segment in, and gives the factors for what came before and for that segment.
    #[inline(always)]
    pub fn merge<S: Simd>(&mut self, next: Self) -> [f32; 2] {
        let lesser = math::exp2::<S>(-(self.highest - next.highest).abs());
        let shares = if self.highest >= next.highest { [1.0, lesser] } else { [lesser, 1.0] };
        *self =
            Self { highest: self.highest.max(next.highest), total: self.total * shares[0] + next.total * shares[1] };
        shares
    }
}
