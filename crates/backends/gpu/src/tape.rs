//! What one submission is recorded on: its commands, the data that goes up with them, and the buffer sizes that they need.

use std::ops::Range;

use bytemuck::Pod;

use crate::weights::RUN_LEN;
use crate::{Binding, BufferId, Command, Dispatch, Kernel, MAX_INPUTS, PARAM_WORDS};

/// The most rows in a dispatch, which gives each a work-group of its own on one axis.
const MAX_WINDOW_ROWS: u64 = 1 << 15;
/// So many rows are a multiple of any alignment that WebGPU asks of a binding.
const LEAST_WINDOW_ROWS: u64 = 8;

/// The size of a row of activations. It is whole runs, and the values past its width stay zero, since a dequantizer's
/// last run is multiplied by them.
pub fn row_bytes(width: usize) -> u64 {
    (width.next_multiple_of(RUN_LEN) * size_of::<f32>()) as u64
}

/// Rows of activations in a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Sheet {
    pub buffer: BufferId,
    pub rows: usize,
    pub width: usize,
    /// The row of the buffer that it starts at.
    first: usize,
}

impl Sheet {
    /// The number of floats from one row to the next.
    pub fn stride(&self) -> usize {
        self.width.next_multiple_of(RUN_LEN)
    }

    pub fn row_bytes(&self) -> u64 {
        row_bytes(self.width)
    }

    /// The buffer from this row on.
    pub fn at(&self, row: usize) -> Binding {
        Binding { buffer: self.buffer, offset: (self.first + row) as u64 * self.row_bytes() }
    }

    /// Some of its rows.
    pub fn window(self, rows: &Range<usize>) -> Self {
        Self { first: self.first + rows.start, rows: rows.len(), ..self }
    }
}

/// It is cleared and filled again, so that a step allocates nothing.
#[derive(Default)]
pub struct Tape {
    pub commands: Vec<Command>,
    /// The content of [`BufferId::TABLES`].
    pub tables: Vec<u32>,
    /// The content of [`BufferId::UPLOAD`].
    pub upload: Vec<f32>,
    /// By buffer, the bytes that it must have.
    pub needs: Vec<u64>,
}

impl Tape {
    pub fn clear(&mut self) {
        self.commands.clear();
        self.tables.clear();
        self.upload.clear();
        self.needs.fill(0);
    }

    pub fn need(&mut self, buffer: BufferId, bytes: u64) {
        if self.needs.len() <= buffer.index() {
            self.needs.resize(buffer.index() + 1, 0);
        }
        self.needs[buffer.index()] = self.needs[buffer.index()].max(bytes);
    }

    /// A sheet, for which the buffer will be large enough.
    pub fn sheet(&mut self, buffer: BufferId, rows: usize, width: usize) -> Sheet {
        self.need(buffer, rows as u64 * row_bytes(width));
        Sheet { buffer, rows, width, first: 0 }
    }

    /// Adds a table, and returns its first word.
    pub fn table(&mut self, words: impl IntoIterator<Item = usize>) -> u32 {
        let first = self.tables.len() as u32;
        self.tables.extend(words.into_iter().map(|word| word as u32));
        first
    }

    pub fn dispatch(&mut self, kernel: Kernel, params: impl Pod, out: Binding, inputs: &[Binding], groups: [usize; 3]) {
        self.dispatch_on(None, kernel, params, out, inputs, groups);
    }

    /// The same, for a kernel that may have a state.
    pub fn dispatch_on(
        &mut self,
        state: Option<BufferId>,
        kernel: Kernel,
        params: impl Pod,
        out: Binding,
        inputs: &[Binding],
        groups: [usize; 3],
    ) {
        let (mut words, bytes) = ([0; PARAM_WORDS], bytemuck::bytes_of(&params));
        bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        let inputs: [_; MAX_INPUTS] = std::array::from_fn(|index| inputs.get(index).copied());
        let groups = groups.map(|count| count as u32);
        self.commands.push(Command::Dispatch(Dispatch { kernel, params: words, out, inputs, state, groups }));
    }

    /// Copies `rows` rows as wide as those of `to`.
    pub fn copy_rows(&mut self, from: Binding, to: Sheet, rows: Range<usize>) {
        if !rows.is_empty() {
            self.commands.push(Command::Copy {
                from,
                to: to.at(rows.start),
                bytes: rows.len() as u64 * to.row_bytes(),
            });
        }
    }

    pub fn zero(&mut self, sheet: Sheet) {
        if sheet.rows > 0 {
            self.commands.push(Command::Clear { to: sheet.at(0), bytes: sheet.rows as u64 * sheet.row_bytes() });
        }
    }

    /// Fills a sheet with rows from the host.
    pub fn upload<'a>(&mut self, to: Sheet, rows: impl Iterator<Item = &'a [f32]>) {
        let from = Binding { buffer: BufferId::UPLOAD, offset: size_of_val(&self.upload[..]) as u64 };
        for row in rows.take(to.rows) {
            self.upload.extend(row);
            self.upload.resize(self.upload.len() + to.stride() - row.len(), 0.0);
        }
        self.copy_rows(from, to, 0..to.rows);
    }
}

/// Cuts rows of up to `row_bytes` into windows that one dispatch can take. The first may start a little early.
pub fn windows(rows: Range<usize>, row_bytes: u64, max_binding: u64) -> impl Iterator<Item = Range<usize>> {
    // Apple's OpenCL binds only at multiples of 4096 bytes, which a power of two from 32 on always gives.
    let len = 1 << (max_binding / row_bytes).clamp(LEAST_WINDOW_ROWS, MAX_WINDOW_ROWS).ilog2();
    // Windows start at the same rows in every step, so that their bindings can be kept.
    let first = if rows.is_empty() { rows.end } else { rows.start / len * len };
    (first..rows.end).step_by(len).map(move |start| start..rows.end.min(start + len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_fit_the_least_binding_and_start_where_any_driver_can_bind() {
        const MAX_BINDING: u64 = 128 << 20;
        for width in [1, 4128, 49_153, 151_936, 262_208] {
            let (bytes, mut next) = (row_bytes(width), 0);
            for window in windows(0..70_000, bytes, MAX_BINDING) {
                assert_eq!((window.start, window.start as u64 * bytes % 4096), (next, 0), "{width}");
                assert!(window.len() as u64 * bytes <= MAX_BINDING && window.len() <= 65_535, "{width}");
                next = window.end;
            }
            assert_eq!(next, 70_000);
        }
    }
}
