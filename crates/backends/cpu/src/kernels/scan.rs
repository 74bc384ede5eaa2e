//! The way of a batch through the pages of recurrent state.

use std::ops::Range;

use chaski_graph::{Batch, Result};

use crate::cache::Pages;
use crate::disjoint::Disjoint;
use crate::memory::Line;
use crate::pool::Pool;

/// An op's share of each page: pieces that know nothing of each other, and so are a task each.
#[derive(Clone, Copy)]
pub struct Pieces {
    start: usize,
    count: usize,
    /// Of one piece.
    lines: usize,
}

/// Takes the piece of this index through some rows of the batch.
type Advance<'a> = dyn Fn(usize, Range<usize>, &mut [Line]) + Sync + 'a;

impl Pieces {
    /// Makes room in every page for `count` pieces of so many floats.
    pub fn new(states: &mut Pages, count: usize, len: usize) -> Self {
        let lines = len.div_ceil(Line::WORDS);
        Self { start: states.widen(count * lines), count, lines }
    }

    /// Takes each sequence's pieces through its rows, with a stop for each snapshot.
    pub fn scan(self, pool: &mut Pool, (states, batch): (&mut Pages, &Batch), advance: &Advance) -> Result<()> {
        let place = |piece: usize| self.start + piece * self.lines..self.start + (piece + 1) * self.lines;
        for sequence in batch.sequences() {
            let (mut snapshots, mut start) = (batch.snapshots(sequence).iter(), sequence.rows.start);
            while start < sequence.rows.end {
                let snapshot = snapshots.next();
                let end = snapshot.map_or(sequence.rows.end, |taken| sequence.rows.start + taken.len - sequence.past);
                let (state, copy) = states.pair(sequence.state, snapshot.map_or(sequence.state, |taken| taken.page))?;
                let (state, copy) = (Disjoint::new(state), copy.map(Disjoint::new));
                pool.run(self.count, &|piece, _| {
                    // SAFETY: each piece comes once, and they do not overlap.
                    let lines = unsafe { state.slice(place(piece)) };
                    if sequence.index_of(start) == 0 {
                        lines.fill(bytemuck::Zeroable::zeroed());
                    }
                    advance(piece, start..end, lines);
                    if let Some(copy) = &copy {
                        // SAFETY: likewise.
                        unsafe { copy.slice(place(piece)) }.copy_from_slice(lines);
                    }
                });
                start = end;
            }
        }
        Ok(())
    }
}
