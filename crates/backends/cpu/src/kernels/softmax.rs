//! A softmax that is taken one segment of scores at a time.

use std::ops::Range;

use super::math;
use crate::simd::{Floats, Simd};

/// One query's softmax over the segments so far.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Softmax {
    highest: f32,
    pub total: f32,
    /// The factors that merge the latest segment: on what came before, and on the segment.
    pub merge: [f32; 2],
}

impl Softmax {
    pub const EMPTY: Self = Self { highest: f32::MIN, total: 0.0, merge: [1.0, 0.0] };

    /// Turns a segment's scores into weights, which are zero outside `visible`. The scores are whole vectors.
    #[inline(always)]
    pub fn add_segment<S: Simd>(&mut self, simd: S, scores: &mut [f32], visible: Range<usize>) {
        if visible.is_empty() {
            scores.fill(0.0);
            self.merge = Self::EMPTY.merge;
            return;
        }
        scores[..visible.start].fill(f32::NEG_INFINITY);
        scores[visible.end..].fill(f32::NEG_INFINITY);

        let mut highest = simd.splat(f32::MIN);
        for vector in scores.chunks_exact(S::LANES) {
            highest = highest.max(simd.load(vector));
        }
        let highest = simd.reduce(highest, |a, b| if a > b { a } else { b });
        for score in &mut *scores {
            *score = math::exp::<S>(*score - highest);
        }
        let mut total = simd.splat(0.0);
        for vector in scores.chunks_exact(S::LANES) {
            total = total + simd.load(vector);
        }

        let overall = self.highest.max(highest);
        self.merge = [math::exp::<S>(self.highest - overall), math::exp::<S>(highest - overall)];
        self.total = self.total * self.merge[0] + simd.reduce(total, |a, b| a + b) * self.merge[1];
        self.highest = overall;
    }
}
