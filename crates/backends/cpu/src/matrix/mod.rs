//! Weights, repacked without loss into panels of 32 rows. In a panel each row is a vector lane, so a product needs no
//! sum across lanes, and a panel is read from front to back exactly once.
//!
//! A float panel holds its 32 values for column 0, then for column 1, and so on. For the other types see [`layout`].

mod layout;
mod planes;

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::OnceLock;

use bytemuck::Pod;
use chaski_gguf::{Block, BlockType, Tensor};
use chaski_graph::Result;
use half::{bf16, f16};
pub(crate) use layout::with_format;
pub use layout::{CHUNK_LEN, Format, Layout};
pub use planes::Planes;

use crate::memory::{Arena, Line};
use crate::pool::Pool;
use crate::simd::Simd;

pub const PANEL_ROWS: usize = 2 * Line::WORDS;

/// A thread repacks this much of a file before it lets go of those pages.
const REPACK_BYTES: usize = 1 << 20;

/// A slab of the [`Arena`] takes no further matrix that would bring it past this: 1 GiB.
const SLAB_LINES: usize = 1 << 24;

/// A matrix's shape, and its place in the [`Arena`].
#[derive(Clone, Copy, PartialEq)]
pub struct Matrix {
    pub block_type: BlockType,
    pub rows: usize,
    pub width: usize,
    /// The sizes of a panel's parts.
    part_lines: [usize; 3],
    slab: usize,
    start: usize,
}

impl Matrix {
    /// The number of panels. The last is filled up with zeros.
    pub fn panels(&self) -> usize {
        self.rows.div_ceil(PANEL_ROWS)
    }

    /// The headers, first halves and second halves of a panel's records. Floats are all in the first part.
    #[inline]
    pub fn panel<'a>(&self, arena: &'a Arena, index: usize) -> [&'a [Line]; 3] {
        let ([header, half, _], panels) = (self.part_lines, self.panels());
        let (headers, halves) = arena.slab(self.slab)[self.start..].split_at(panels * header);
        [
            &headers[index * header..][..header],
            &halves[index * half..][..half],
            &halves[(panels + index) * half..][..half],
        ]
    }

    /// Writes the values of one row.
    pub fn read_row(&self, arena: &Arena, row: usize, values: &mut [f32]) {
        assert!(row < self.rows);
        let (panel, row) = (self.panel(arena, row / PANEL_ROWS), row % PANEL_ROWS);
        with_format!(self.block_type,
            float => match self.block_type {
                BlockType::F32 => read_floats(panel[0], row, values, |value: f32| value),
                BlockType::F16 => read_floats(panel[0], row, values, f16::to_f32),
                _ => read_floats(panel[0], row, values, bf16::to_f32),
            },
            F => {
                let mut block = Block::default();
                for (index, values) in values.chunks_mut(self.block_type.block_len()).enumerate() {
                    F::LAYOUT.unpack(record::<F>(panel, index), row, &mut block);
                    block.dequantize(self.block_type, values);
                }
            }
        )
    }

    fn lines(&self) -> usize {
        self.panels() * self.part_lines.iter().sum::<usize>()
    }

    /// All panels, to be filled.
    fn panels_mut<'a>(&self, arena: &'a mut Arena) -> Vec<[&'a mut [Line]; 3]> {
        let mut rest = &mut arena.slab_mut(self.slab)[self.start..];
        let mut parts = self.part_lines.map(|len| (rest.split_off_mut(..self.panels() * len).expect("placed"), len));
        let next = |(lines, len): &mut (&'a mut [Line], usize)| lines.split_off_mut(..*len).expect("placed");
        (0..self.panels()).map(|_| parts.each_mut().map(next)).collect()
    }

    /// Fills a panel from up to 32 rows as the file has them.
    fn pack_panel<S: Simd>(&self, simd: S, rows: &[u8], panel: &mut [&mut [Line]; 3]) {
        // Packing goes across the rows. Memory delivers them several times as fast if they are first read in order.
        black_box(rows.iter().step_by(size_of::<Line>()).fold(0, |any, byte| any | byte));
        with_format!(self.block_type,
            float => match self.block_type {
                BlockType::F32 => transpose::<4>(rows, self.width, panel[0]),
                _ => transpose::<2>(rows, self.width, panel[0]),
            },
            F => simd.vectorize(#[inline(always)] || pack_blocks::<F>(rows, self.width, panel))
        )
    }
}

/// The parts of a panel's `index`th record.
#[inline(always)]
pub fn record<F: Format>([headers, firsts, seconds]: [&[Line]; 3], index: usize) -> [&[Line]; 3] {
    let [header_lines, half_lines, _] = const { F::LAYOUT.part_lines() };
    let (header, half) = (index * header_lines, index * half_lines);
    [&headers[header..][..header_lines], &firsts[half..][..half_lines], &seconds[half..][..half_lines]]
}

fn read_floats<T: Pod>(panel: &[Line], row: usize, values: &mut [f32], convert: impl Fn(T) -> f32) {
    let columns: &[[T; PANEL_ROWS]] = bytemuck::cast_slice(panel);
    values.iter_mut().zip(columns).for_each(|(value, column)| *value = convert(column[row]));
}

fn transpose<const SIZE: usize>(rows: &[u8], width: usize, panel: &mut [Line]) {
    let (values, _) = rows.as_chunks::<SIZE>();
    let (slots, _) = bytemuck::cast_slice_mut::<_, u8>(panel).as_chunks_mut::<SIZE>();
    // A few columns at a time, so that their lines stay in the cache from row to row.
    for (stretch, slots) in slots.chunks_mut(64 * PANEL_ROWS).enumerate() {
        for (row, values) in values.chunks(width).enumerate() {
            slots
                .chunks_exact_mut(PANEL_ROWS)
                .zip(&values[64 * stretch..])
                .for_each(|(column, value)| column[row] = *value);
        }
    }
}

#[inline(always)]
fn pack_blocks<F: Format>(rows: &[u8], width: usize, [headers, firsts, seconds]: &mut [&mut [Line]; 3]) {
    let block_type = F::LAYOUT.block_type;
    let mut block = Block::default();
    let [header_lines, half_lines, _] = const { F::LAYOUT.part_lines() };
    let halves = firsts.chunks_exact_mut(half_lines).zip(seconds.chunks_exact_mut(half_lines));
    for (index, (header, (first, second))) in headers.chunks_exact_mut(header_lines).zip(halves).enumerate() {
        let record = &mut [header, first, second];
        for (row, bytes) in rows.chunks_exact(block_type.bytes_for(width)).enumerate() {
            block.decode(block_type, &bytes[index * block_type.block_bytes()..]);
            F::LAYOUT.pack(&block, record, row);
        }
    }
}

/// Gives each tensor a place, and then repacks them all into one arena.
#[derive(Default)]
pub struct Packer {
    placed: Vec<(Tensor, Matrix)>,
    by_name: HashMap<String, Matrix>,
    slab_lines: Vec<usize>,
}

impl Packer {
    /// A tensor that is used twice, as tied embeddings are, is held once.
    pub fn place(&mut self, tensor: &Tensor) -> Matrix {
        *self.by_name.entry(tensor.name().to_owned()).or_insert_with(|| {
            let (block_type, rows, width) = (tensor.block_type(), tensor.rows(), tensor.width());
            let part_lines = with_format!(block_type,
                float => [block_type.bytes_for(width) * PANEL_ROWS / size_of::<Line>(), 0, 0],
                F => F::LAYOUT.part_lines().map(|lines| lines * (width / block_type.block_len()))
            );
            let mut matrix = Matrix { block_type, rows, width, part_lines, slab: 0, start: 0 };
            let lines = matrix.lines();
            if self.slab_lines.last().is_none_or(|used| used + lines > SLAB_LINES) {
                self.slab_lines.push(0);
            }
            matrix.slab = self.slab_lines.len() - 1;
            matrix.start = self.slab_lines[matrix.slab];
            self.slab_lines[matrix.slab] += lines;
            self.placed.push((tensor.clone(), matrix));
            matrix
        })
    }

    pub fn pack<S: Simd>(self, simd: S, pool: &mut Pool) -> Result<Arena> {
        let mut arena = Arena::new(&self.slab_lines)?;
        for (tensor, matrix) in self.placed {
            let panel_bytes = PANEL_ROWS * tensor.row_bytes();
            let panels_at_once = REPACK_BYTES.div_ceil(panel_bytes);
            let rows_at_once = panels_at_once * PANEL_ROWS;
            let failure = OnceLock::new();
            pool.for_chunks(&mut matrix.panels_mut(&mut arena), panels_at_once, |index, panels| {
                let rows = index * rows_at_once..matrix.rows.min((index + 1) * rows_at_once);
                match tensor.read_rows(rows.clone()) {
                    Ok(bytes) => (bytes.chunks(panel_bytes).zip(panels))
                        .for_each(|(rows, panel)| matrix.pack_panel(simd, rows, panel)),
                    Err(error) => _ = failure.set(error),
                }
                tensor.release_rows(rows);
            });
            // The system maps more than is asked for, so some pages came back after their release.
            tensor.release_rows(0..matrix.rows);
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        Ok(arena)
    }
}
