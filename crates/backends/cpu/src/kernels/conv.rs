//! The causal convolution. A piece of its state is the last rows of a stretch of columns.

use std::ops::Range;

use chaski_graph::{Activation, Batch, Conv, Result, Unary};

use super::rowwise;
use super::scan::Pieces;
use crate::cache::Pages;
use crate::disjoint::Disjoint;
use crate::memory::Line;
use crate::pool::Pool;
use crate::simd::Simd;

/// The columns of a piece.
const STRETCH: usize = 512;

/// How many rows ahead inputs and results are asked for.
const ROWS_AHEAD: usize = 2;

/// A [`Conv`] in memory.
pub struct Convolution {
    pieces: Pieces,
    taps: usize,
    width: usize,
    /// For each stretch and tap, a weight for each column.
    weights: Vec<f32>,
    activation: Option<Activation>,
}

impl Convolution {
    pub fn new(conv: &Conv, states: &mut Pages) -> Self {
        let (taps, mut weights) = (conv.taps, Vec::with_capacity(conv.weights.len()));
        for stretch in conv.weights.chunks(STRETCH * taps) {
            (0..taps).for_each(|tap| weights.extend(stretch.chunks(taps).map(|kernel| kernel[tap])));
        }
        let width = weights.len() / taps;
        let pieces = Pieces::new(states, width.div_ceil(STRETCH), (taps - 1) * width.min(STRETCH));
        Self { pieces, taps, width, weights, activation: conv.activation }
    }

    pub fn run<S: Simd>(
        &self,
        simd: S,
        pool: &mut Pool,
        sequences: (&mut Pages, &Batch),
        x: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        let out = Disjoint::new(out);
        self.pieces.scan(pool, sequences, &|piece, rows, state| {
            simd.vectorize(
                #[inline(always)]
                || self.advance(simd, piece, rows, bytemuck::cast_slice_mut(state), x, &out),
            );
        })
    }

    #[inline(always)]
    fn advance<S: Simd>(
        &self,
        simd: S,
        piece: usize,
        rows: Range<usize>,
        state: &mut [f32],
        x: &[f32],
        out: &Disjoint<f32>,
    ) {
        let (first, kept) = (piece * STRETCH, self.taps - 1);
        let len = STRETCH.min(self.width - first);
        let weights = &self.weights[first * self.taps..][..len * self.taps];
        let place = |row: usize| row * self.width + first..row * self.width + first + len;
        let mut sums = [0.0; STRETCH];
        let sums = &mut sums[..len];
        for row in rows.clone() {
            for index in place(row + ROWS_AHEAD).step_by(Line::WORDS) {
                simd.prefetch(x.as_ptr().wrapping_add(index).cast());
                simd.prefetch(out.address(index).cast());
            }
            sums.fill(0.0);
            // Counted through the state's rows, and then these.
            for (seen, weights) in (row - rows.start..).zip(weights.chunks_exact(len)) {
                let values = if seen < kept { &state[seen * len..] } else { &x[place(rows.start + seen - kept)] };
                for ((sum, &value), &weight) in sums.iter_mut().zip(values).zip(weights) {
                    *sum = S::mul_add(value, weight, *sum);
                }
            }
            // SAFETY: these columns of these rows belong to this task alone.
            let out = unsafe { out.slice(place(row)) };
            match self.activation {
                Some(activation) => rowwise::unary::<S>(Unary::Activation(activation), sums, out),
                None => out.copy_from_slice(sums),
            }
        }
        let new = rows.len().min(kept);
        state.copy_within(new * len..kept * len, 0);
        for (row, slot) in (rows.end - new..rows.end).zip(state[(kept - new) * len..].chunks_exact_mut(len)) {
            slot.copy_from_slice(&x[place(row)]);
        }
    }
}
