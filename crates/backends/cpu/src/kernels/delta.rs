//! The gated delta rule. A piece of its state is a panel of a head's matrix, in which a lane is a value's dimension and
//! a column a key's. It stays in the first cache while it goes through the rows, one after the other.

use std::ops::Range;

use chaski_graph::{Batch, Delta, Result};

use super::Products;
use super::math::{exp, sigmoid};
use super::rowwise::TASK_LEN;
use super::scan::Pieces;
use crate::cache::Pages;
use crate::disjoint::Disjoint;
use crate::matrix::PANEL_ROWS;
use crate::memory::{Line, grown};
use crate::pool::Pool;
use crate::simd::{Floats, Portable, Simd, unroll};

/// How far ahead in the state lines are asked for.
const LINES_AHEAD: usize = 64;

/// The numbers that a row has for a value head.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Gates {
    /// How much of the matrix is left.
    kept: f32,
    rate: f32,
    /// What the query and the key are taken to be multiplied by.
    query_scale: f32,
    key_scale: f32,
}

/// A [`Delta`] in memory.
pub struct DeltaRule {
    delta: Delta,
    pieces: Pieces,
}

/// The vectors of a panel that are advanced together: enough for their sums to keep the processor busy.
const fn vectors<S: Simd>() -> usize {
    if S::REGISTERS >= 16 { 2 } else { 1 }
}

impl DeltaRule {
    pub fn new(delta: &Delta, states: &mut Pages) -> Self {
        let panels = delta.value_heads * delta.value_len.div_ceil(PANEL_ROWS);
        Self { delta: delta.clone(), pieces: Pieces::new(states, panels, delta.key_len * PANEL_ROWS) }
    }

    /// `gates` is working space.
    pub fn run<S: Simd>(
        &self,
        simd: S,
        pool: &mut Pool,
        sequences: (&mut Pages, &Batch),
        gates: &mut Vec<Gates>,
        inputs: [&[f32]; 3],
        out: &mut [f32],
    ) -> Result<()> {
        let (gates, out) = (self.gates(pool, inputs, gates)?, Disjoint::new(out));
        self.pieces.scan(pool, sequences, &|piece, rows, state| {
            simd.vectorize(
                #[inline(always)]
                || self.advance(simd, piece, rows, bytemuck::cast_slice_mut(state), (inputs[0], gates), &out),
            );
        })
    }

    fn gates<'a>(&self, pool: &mut Pool, inputs: [&[f32]; 3], gates: &'a mut Vec<Gates>) -> Result<&'a [Gates]> {
        let (&Delta { value_heads, key_len, epsilon, .. }, [qkv, decays, rates]) = (&self.delta, inputs);
        let (gates, task_len) = (grown(gates, rates.len())?, TASK_LEN.div_ceil(2 * key_len));
        pool.for_chunks(gates, task_len, |task, gates| {
            for (index, gates) in (task * task_len..).zip(gates) {
                let head = index % value_heads;
                let [query, key, _] = self.starts(head).map(|start| index / value_heads * self.delta.qkv_len() + start);
                let scale = |start: usize| (sum_of_squares(&qkv[start..][..key_len]) + epsilon).sqrt().recip();
                let decay = decays[index] + self.delta.decay_biases[head];
                let softplus = decay.max(0.0) + exp::<Portable>(-decay.abs()).ln_1p();
                *gates = Gates {
                    kept: exp::<Portable>(self.delta.decay_factors[head] * softplus),
                    rate: sigmoid::<Portable>(rates[index]),
                    query_scale: scale(query) / (key_len as f32).sqrt(),
                    key_scale: scale(key),
                };
            }
        });
        Ok(gates)
    }

    /// Where in a row a value head's query, key and value are.
    #[inline(always)]
    fn starts(&self, head: usize) -> [usize; 3] {
        let Delta { key_heads, key_len, value_len, .. } = self.delta;
        let query = head % key_heads * key_len;
        [query, key_heads * key_len + query, 2 * key_heads * key_len + head * value_len]
    }

    #[inline(always)]
    fn advance<S: Simd>(
        &self,
        simd: S,
        piece: usize,
        rows: Range<usize>,
        state: &mut [Products],
        (qkv, gates): (&[f32], &[Gates]),
        out: &Disjoint<f32>,
    ) {
        let (&Delta { value_heads, key_len, value_len, .. }, width) = (&self.delta, self.delta.qkv_len());
        let panels = value_len.div_ceil(PANEL_ROWS);
        let (head, first) = (piece / panels, piece % panels * PANEL_ROWS);
        let ([query, key, value], len) = (self.starts(head), PANEL_ROWS.min(value_len - first));
        let of = |row: usize, start: usize| &qkv[row * width + start..][..key_len];

        let (mut values, mut results) = ([0.0; PANEL_ROWS], [0.0; PANEL_ROWS]);
        let mut recalled = recall(simd, state, of(rows.start, key));
        for row in rows.clone() {
            let start = (row * value_heads + head) * value_len + first;
            // Rows lie too far apart for the processor to foresee them.
            let later = qkv.as_ptr().wrapping_add((row + 2) * width);
            for index in (0..key_len).step_by(Line::WORDS) {
                simd.prefetch(later.wrapping_add(query + index).cast());
                simd.prefetch(later.wrapping_add(key + index).cast());
            }
            for index in [0, Line::WORDS] {
                simd.prefetch(later.wrapping_add(value + first + index).cast());
                simd.prefetch(out.address(start + index).cast());
            }
            values[..len].copy_from_slice(&qkv[row * width + value + first..][..len]);
            let heads = [of(row, query), of(row, key), of((row + 1).min(rows.end - 1), key)];
            correct(simd, state, gates[row * value_heads + head], heads, &values, [&mut recalled, &mut results]);
            // SAFETY: these columns of these rows belong to this task alone.
            unsafe { out.slice(start..start + len) }.copy_from_slice(&results[..len]);
        }
    }
}

/// What a panel holds for a key.
#[inline(always)]
fn recall<S: Simd>(simd: S, state: &[Products], key: &[f32]) -> Products {
    let mut sums = [simd.splat(0.0); PANEL_ROWS / 4];
    for (column, &key) in state.iter().zip(key) {
        for line in LINES_AHEAD..LINES_AHEAD + 2 {
            simd.prefetch(column.as_ptr().cast::<Line>().wrapping_add(line));
        }
        unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
            sums[vector] = simd.load(&column[vector * S::LANES..]).mul_add(simd.splat(key), sums[vector]);
        });
    }
    let mut recalled = [0.0; PANEL_ROWS];
    unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
        sums[vector].store(&mut recalled[vector * S::LANES..]);
    });
    recalled
}

/// Takes a panel through one row. On the way it does [`recall`]'s very operations for the next row's key.
#[inline(always)]
fn correct<S: Simd>(
    simd: S,
    state: &mut [Products],
    Gates { kept, rate, query_scale, key_scale }: Gates,
    [query, key, next_key]: [&[f32]; 3],
    values: &Products,
    [recalled, results]: [&mut Products; 2],
) {
    for first_lane in (0..PANEL_ROWS / (vectors::<S>() * S::LANES)).map(|part| part * vectors::<S>() * S::LANES) {
        let lane = |vector: usize| first_lane + vector * S::LANES;
        let [mut corrections, mut for_query, mut for_next] = [[simd.splat(0.0); 2]; 3];
        for vector in 0..vectors::<S>() {
            let held = simd.load(&recalled[lane(vector)..]) * simd.splat(kept * key_scale);
            corrections[vector] = (simd.load(&values[lane(vector)..]) - held) * simd.splat(rate * key_scale);
        }
        for (((column, &query), &key), &next_key) in state.iter_mut().zip(query).zip(key).zip(next_key) {
            for vector in 0..vectors::<S>() {
                let old = simd.load(&column[lane(vector)..]);
                let new = old.mul_add(simd.splat(kept), corrections[vector] * simd.splat(key));
                new.store(&mut column[lane(vector)..]);
                for_query[vector] = new.mul_add(simd.splat(query), for_query[vector]);
                for_next[vector] = new.mul_add(simd.splat(next_key), for_next[vector]);
            }
        }
        for vector in 0..vectors::<S>() {
            for_next[vector].store(&mut recalled[lane(vector)..]);
            (for_query[vector] * simd.splat(query_scale)).store(&mut results[lane(vector)..]);
        }
    }
}

fn sum_of_squares(values: &[f32]) -> f32 {
    let ((runs, tail), mut sums) = (values.as_chunks::<{ Line::WORDS }>(), [0.0; Line::WORDS]);
    for run in runs {
        sums.iter_mut().zip(run).for_each(|(sum, x)| *sum += x * x);
    }
    sums.iter().sum::<f32>() + tail.iter().map(|x| x * x).sum::<f32>()
}
