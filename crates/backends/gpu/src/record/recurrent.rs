//! The ops with a state. A dispatch takes each sequence's state through its rows in a window, and leaves it in its page.

use std::iter::repeat_n;
use std::ops::Range;

use chaski_graph::Unary;

use super::{NOWHERE, Recorder, remembered};
use crate::Kernel;
use crate::params::{self, Function};
use crate::placed::{PlacedConv, PlacedDelta};
use crate::tape::Sheet;

/// The rows that a thread convolves.
const CHUNK_ROWS: usize = 16;

/// The tables of the sequences that have rows in a window.
#[derive(Clone, Copy)]
pub struct Segments {
    table: u32,
    snapshots: u32,
    count: usize,
    /// The most rows that one has.
    longest: usize,
}

impl Recorder<'_> {
    pub(super) fn convolve(&mut self, x: Sheet, conv: &PlacedConv, out: Sheet) {
        let (function, factor) = Function::of(conv.activation.map(Unary::Activation));
        // Only the first chunk may reach back into the state, which it then overwrites.
        let chunk_rows = CHUNK_ROWS.max(conv.taps);
        for rows in self.windows(x.rows, x.row_bytes()) {
            let Segments { table, snapshots, count, longest } = self.segments(&rows);
            let params = params::Conv {
                segments: table,
                snapshots,
                width: x.width as u32,
                stride: x.stride() as u32,
                taps: conv.taps as u32,
                chunk_rows: chunk_rows as u32,
                function,
                factor,
            };
            let groups = [x.width.div_ceil(Kernel::Conv.threads() as usize), longest.div_ceil(chunk_rows), count];
            let inputs = [x.at(rows.start), conv.weights.into()];
            self.tape.dispatch_on(Some(conv.state), Kernel::Conv, params, out.at(rows.start), &inputs, groups);
        }
    }

    pub(super) fn gated_delta(&mut self, [qkv, decay, rate]: [Sheet; 3], placed: &PlacedDelta, out: Sheet) {
        let PlacedDelta { delta, terms, states } = placed;
        let (lanes, head_groups) = PlacedDelta::lanes_and_groups(delta);
        for rows in self.windows(qkv.rows, qkv.row_bytes()) {
            let Segments { table, snapshots, count, .. } = self.segments(&rows);
            for (state, heads) in states {
                let params = params::Delta {
                    segments: table,
                    snapshots,
                    first_head: heads.start as u32,
                    heads: heads.len() as u32,
                    key_heads: delta.key_heads as u32,
                    value_heads: delta.value_heads as u32,
                    key_len: delta.key_len as u32,
                    value_len: delta.value_len as u32,
                    lanes: lanes as u32,
                    qkv_stride: qkv.stride() as u32,
                    rate_stride: rate.stride() as u32,
                    stride: out.stride() as u32,
                    epsilon: delta.epsilon,
                    scale: (delta.key_len as f32).sqrt().recip(),
                };
                let inputs = [qkv.at(rows.start), decay.at(rows.start), rate.at(rows.start), (*terms).into()];
                let groups = [head_groups, heads.len(), count];
                self.tape.dispatch_on(Some(*state), Kernel::Delta, params, out.at(rows.start), &inputs, groups);
            }
        }
    }

    fn segments(&mut self, window: &Range<usize>) -> Segments {
        let (batch, tape) = (self.batch, &mut *self.tape);
        remembered(&mut self.memo.segments, window.clone(), || {
            let snapshots = tape.table(repeat_n(NOWHERE, window.len()));
            let mut segments = Segments { table: tape.table([]), snapshots, count: 0, longest: 0 };
            for sequence in batch.sequences() {
                let rows = sequence.rows.start.max(window.start)..sequence.rows.end.min(window.end);
                if rows.is_empty() {
                    continue;
                }
                let has_past = sequence.index_of(rows.start) > 0;
                tape.table([rows.start - window.start, rows.end - window.start, sequence.state, has_past.into()]);
                segments =
                    Segments { count: segments.count + 1, longest: segments.longest.max(rows.len()), ..segments };
                for snapshot in batch.snapshots(sequence) {
                    let row = sequence.rows.start + snapshot.len - sequence.past - 1;
                    if rows.contains(&row) {
                        tape.tables[snapshots as usize + row - window.start] = snapshot.page as u32;
                    }
                }
            }
            segments
        })
    }
}
