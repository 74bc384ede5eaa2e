//! Where a graph's matrices are. They are repacked at load, as far as memory allows. The others stay in the mapped file,
//! and a task packs each panel just before it uses it, so that both go through the same kernels and give the same bits.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use chaski_graph::{Error, Result, Stack};

use super::{Matrix, PANEL_ROWS};
use crate::disjoint::Disjoint;
use crate::memory::{Arena, Line};
use crate::pool::Pool;
use crate::simd::Simd;

/// A thread repacks this much of a file before it lets go of those pages.
const REPACK_BYTES: usize = 1 << 20;

/// A slab of the [`Arena`] takes no further stack that would bring it past this: 1 GiB.
const SLAB_LINES: usize = 1 << 24;

/// The largest panel that every thread may have space for: 16 MiB.
const MOST_SPARE_LINES: usize = 1 << 18;

/// A browser has no mapped files.
const CAN_MAP: bool = cfg!(not(target_family = "wasm"));

/// How much of a tensor a token reads. Those that are read most are repacked first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Whole,
    FewMatrices,
    OneRow,
}

/// Matrices of one shape from one tensor; mostly just one.
struct Held {
    stack: Stack,
    first: Matrix,
    usage: Usage,
    /// The slab and the line at which they start, if they are repacked.
    home: Option<(usize, usize)>,
}

impl Held {
    fn lines(&self) -> usize {
        self.stack.count.saturating_mul(self.first.lines())
    }

    /// The tensor's rows for some panels of a matrix.
    fn rows(&self, member: usize, panels: Range<usize>) -> Range<usize> {
        let rows = self.stack.rows_of(member);
        rows.start + panels.start * PANEL_ROWS..rows.end.min(rows.start + panels.end * PANEL_ROWS)
    }

    fn repack<S: Simd>(&self, simd: S, pool: &mut Pool, lines: &mut [Line]) -> Result<()> {
        let Self { stack: Stack { tensor, count, .. }, first, .. } = self;
        let panel_bytes = PANEL_ROWS * tensor.row_bytes();
        let at_once = REPACK_BYTES.div_ceil(panel_bytes);
        let (runs, lines, failure) = (first.panels().div_ceil(at_once), Disjoint::new(lines), OnceLock::new());
        pool.run(count * runs, &|task, _| {
            let (matrix, start) = (first.member(task / runs), task % runs * at_once);
            let rows = self.rows(matrix.member, start..start + at_once);
            match tensor.read_rows(rows.clone()) {
                Ok(bytes) => {
                    for (panel, rows) in (start..).zip(bytes.chunks(panel_bytes)) {
                        // SAFETY: the parts of panels do not overlap, and this panel is this task's alone.
                        matrix.pack_panel(
                            simd,
                            rows,
                            &mut matrix.parts(panel).map(|part| unsafe { lines.slice(part) }),
                        );
                    }
                }
                Err(error) => _ = failure.set(error),
            }
            tensor.release_rows(rows);
        });
        // The system maps more than is asked for, so some pages came back after their release.
        tensor.release_rows(0..tensor.rows());
        Ok(failure.into_inner().map_or(Ok(()), Err)?)
    }
}

/// Gives each tensor a place, and then repacks them into one arena.
#[derive(Default)]
pub struct Packer {
    held: Vec<Held>,
    /// By the tensor's name, the number of matrices and their rows.
    known: HashMap<(String, [usize; 3]), usize>,
}

impl Packer {
    /// The first matrix of a stack. One that is used twice, as tied embeddings are, is held once.
    pub fn place(&mut self, stack: &Stack, usage: Usage) -> Matrix {
        let Stack { tensor, count, rows, .. } = stack;
        let index =
            *self.known.entry((tensor.name().to_owned(), [*count, rows.start, rows.end])).or_insert_with(|| {
                let first = Matrix::new(tensor.block_type(), rows.len(), tensor.width(), self.held.len());
                let stack = Stack { tensor: tensor.clone(), count: *count, rows: rows.clone(), bias: None };
                self.held.push(Held { stack, first, usage, home: None });
                first.held
            });
        let held = &mut self.held[index];
        held.usage = held.usage.min(usage);
        held.first
    }

    /// How much larger their rows are once repacked.
    pub fn growth(&self) -> u64 {
        let growth = |Held { stack, first, .. }: &Held| {
            let row_bytes = bytes(first.panel_lines()) / PANEL_ROWS as u64;
            row_bytes.saturating_sub(stack.tensor.row_bytes() as u64) * stack.count as u64 * first.rows as u64
        };
        self.held.iter().map(growth).sum()
    }

    /// Unless it `repacks`, all weights stay in their file. It leaves `reserved` bytes of memory free.
    pub fn pack<S: Simd>(mut self, simd: S, pool: &mut Pool, repacks: bool, reserved: u64) -> Result<Weights> {
        let arena = match self.make_homes(self.room(repacks, reserved)) {
            Err(_) if CAN_MAP => self.make_homes(0),
            arena => arena,
        };
        let mut weights = Weights { arena: arena?, held: self.held, spare_lines: 0 };
        for held in &weights.held {
            match held.home {
                Some((slab, start)) => held.repack(simd, pool, &mut weights.arena.slab_mut(slab)[start..])?,
                None if held.first.panel_lines() > MOST_SPARE_LINES => {
                    return Err(Error::OutOfMemory(bytes(held.lines())));
                }
                None => weights.spare_lines = weights.spare_lines.max(held.first.panel_lines()),
            }
        }
        let is_slow = |held: &Held| held.home.is_none() && held.usage != Usage::OneRow;
        if CAN_MAP && repacks && weights.held.iter().any(is_slow) {
            let mib = weights.arena.bytes() >> 20;
            tracing::warn!(
                "memory has room for {mib} MiB of the weights; the rest runs from the file, which is slower"
            );
        }
        Ok(weights)
    }

    #[cfg(target_family = "wasm")]
    fn room(&self, _repacks: bool, _reserved: u64) -> u64 {
        u64::MAX
    }

    /// The bytes that may be repacked.
    #[cfg(not(target_family = "wasm"))]
    fn room(&self, repacks: bool, reserved: u64) -> u64 {
        let up_to = |usage| self.held.iter().filter(|held| held.usage <= usage).map(|held| bytes(held.lines())).sum();
        // A table is as fast from the file, so one that does not fit takes no room from the others.
        let rooms = [Usage::FewMatrices, Usage::OneRow].map(|usage| crate::repacked_bytes(up_to(usage), reserved));
        if repacks { rooms[0].max(rooms[1]) } else { 0 }
    }

    /// Gives homes to as many as fit in so many bytes.
    fn make_homes(&mut self, mut room: u64) -> Result<Arena> {
        let mut slab_lines: Vec<usize> = Vec::new();
        for usage in [Usage::Whole, Usage::FewMatrices, Usage::OneRow] {
            for held in self.held.iter_mut().filter(|held| held.usage == usage) {
                let lines = held.lines();
                held.home = room.checked_sub(bytes(lines)).map(|left| {
                    if slab_lines.last().is_none_or(|used| used.saturating_add(lines) > SLAB_LINES) {
                        slab_lines.push(0);
                    }
                    let slab = slab_lines.len() - 1;
                    (room, slab_lines[slab]) = (left, slab_lines[slab] + lines);
                    (slab, slab_lines[slab] - lines)
                });
            }
        }
        Arena::new(&slab_lines)
    }
}

fn bytes(lines: usize) -> u64 {
    lines as u64 * size_of::<Line>() as u64
}

/// All matrices of a graph.
pub struct Weights {
    /// Those that are repacked.
    pub arena: Arena,
    held: Vec<Held>,
    /// The size of the largest panel of the others.
    pub spare_lines: usize,
}

impl Weights {
    /// The headers, first halves and second halves of a panel's records. Floats are all in the first part. If it has to
    /// be packed, that is done in `spare`.
    pub fn panel<'a, S: Simd>(
        &'a self,
        simd: S,
        matrix: &Matrix,
        index: usize,
        spare: &'a mut [Line],
    ) -> [&'a [Line]; 3] {
        let held = &self.held[matrix.held];
        if !CAN_MAP || held.home.is_some() {
            return self.repacked(matrix, index);
        }
        let rows = held.rows(matrix.member, index..index + 1);
        if rows.len() < PANEL_ROWS {
            spare[..matrix.panel_lines()].fill(bytemuck::Zeroable::zeroed());
        }
        let mut rest = spare;
        let mut parts = matrix.part_lines.map(|len| rest.split_off_mut(..len).expect("there is room for any panel"));
        matrix.pack_panel(simd, &held.stack.tensor.read_rows(rows).expect("the file is mapped"), &mut parts);
        parts.map(|part| &*part)
    }

    /// Writes the values of one row.
    pub fn read_row(&self, matrix: &Matrix, row: usize, values: &mut [f32]) {
        assert!(row < matrix.rows);
        let Held { stack, home, .. } = &self.held[matrix.held];
        if !CAN_MAP || home.is_some() {
            return matrix.read_row(self.repacked(matrix, row / PANEL_ROWS), row % PANEL_ROWS, values);
        }
        let row = stack.rows_of(matrix.member).start + row;
        matrix.block_type.dequantize(&stack.tensor.read_rows(row..row + 1).expect("the file is mapped"), values);
    }

    #[inline]
    fn repacked(&self, matrix: &Matrix, index: usize) -> [&[Line]; 3] {
        let (slab, start) = self.held[matrix.held].home.expect("it is repacked");
        let lines = &self.arena.slab(slab)[start..];
        matrix.parts(index).map(|part| &lines[part])
    }
}
