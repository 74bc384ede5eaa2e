//! Weights, repacked without loss into panels of 32 rows. In a panel each row is a vector lane, so a product needs no
//! sum across lanes, and a panel is read from front to back exactly once.
//!
//! A float panel holds its 32 values for column 0, then for column 1, and so on. F8_E4M3 is widened to BF16. For the
//! other types see [`layout`] and [`tabled`].

mod layout;
mod planes;
mod tabled;
mod weights;

use std::convert::identity;
use std::hint::black_box;
use std::ops::Range;

use bytemuck::Pod;
use chaski_gguf::{Block, BlockType};
use half::{bf16, f16};
pub(crate) use layout::with_format;
pub use layout::{CHUNK_LEN, Format, Layout};
pub use planes::Planes;
pub use tabled::Tabled;
pub use weights::{Packer, Usage, Weights};

use crate::memory::Line;
use crate::simd::Simd;

pub const PANEL_ROWS: usize = 2 * Line::WORDS;

/// A matrix's shape, and which of the [`Weights`] it is.
#[derive(Clone, Copy, PartialEq)]
pub struct Matrix {
    pub block_type: BlockType,
    pub rows: usize,
    pub width: usize,
    /// The sizes of a panel's parts.
    part_lines: [usize; 3],
    /// Its stack, and its index there.
    held: usize,
    member: usize,
}

impl Matrix {
    fn new(block_type: BlockType, rows: usize, width: usize, held: usize) -> Self {
        let part_lines = with_format!(block_type,
            float => [width * block_type.block_bytes().max(2) * PANEL_ROWS / size_of::<Line>(), 0, 0],
            tabled => Tabled::of(block_type).part_lines(width),
            F => F::LAYOUT.part_lines().map(|lines| lines * (width / block_type.block_len()))
        );
        Self { block_type, rows, width, part_lines, held, member: 0 }
    }

    /// Another matrix of the same stack.
    pub fn member(self, member: usize) -> Self {
        Self { member, ..self }
    }

    /// The number of panels. The last is filled up with zeros.
    pub fn panels(&self) -> usize {
        self.rows.div_ceil(PANEL_ROWS)
    }

    /// Where in its stack's lines the parts of a panel are.
    #[inline]
    fn parts(&self, index: usize) -> [Range<usize>; 3] {
        let ([header, half, _], panels) = (self.part_lines, self.panels());
        let headers = self.member * self.lines();
        let halves = headers + panels * header;
        let part = |first: usize, index: usize, len: usize| first + index * len..first + (index + 1) * len;
        [part(headers, index, header), part(halves, index, half), part(halves, panels + index, half)]
    }

    /// Writes the values of one row of a panel.
    fn read_row(&self, panel: [&[Line]; 3], row: usize, values: &mut [f32]) {
        with_format!(self.block_type,
            float => match self.block_type {
                BlockType::F32 => read_floats(panel[0], row, values, |value: f32| value),
                BlockType::F16 => read_floats(panel[0], row, values, f16::to_f32),
                _ => read_floats(panel[0], row, values, bf16::to_f32),
            },
            tabled => Tabled::of(self.block_type).read_row(panel, row, values),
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
        self.panels() * self.panel_lines()
    }

    fn panel_lines(&self) -> usize {
        self.part_lines.iter().sum()
    }

    /// Fills a panel from up to 32 rows as the file has them.
    fn pack_panel<S: Simd>(&self, simd: S, rows: &[u8], panel: &mut [&mut [Line]; 3]) {
        // Packing goes across the rows. Memory delivers them several times as fast if they are first read in order.
        black_box(rows.iter().step_by(size_of::<Line>()).fold(0, |any, byte| any | byte));
        with_format!(self.block_type,
            float => match self.block_type {
                BlockType::F32 => transpose::<4, 4>(rows, self.width, panel[0], identity),
                BlockType::F8_E4M3 => transpose_f8(rows, self.width, panel[0]),
                _ => transpose::<2, 2>(rows, self.width, panel[0], identity),
            },
            tabled => Tabled::of(self.block_type).pack(simd, rows, self.width, panel),
            F => simd.vectorize(#[inline(always)] || pack_blocks::<S, F>(simd, rows, self.width, panel))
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

fn transpose_f8(rows: &[u8], width: usize, panel: &mut [Line]) {
    let mut values = [0.0; 256];
    BlockType::F8_E4M3.dequantize(&std::array::from_fn::<_, 256, _>(|byte| byte as u8), &mut values);
    let widened = values.map(|value| bf16::from_f32(value).to_le_bytes());
    transpose(rows, width, panel, |[byte]| widened[usize::from(byte)]);
}

fn transpose<const FROM: usize, const TO: usize>(
    rows: &[u8],
    width: usize,
    panel: &mut [Line],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    let (values, _) = rows.as_chunks::<FROM>();
    let (slots, _) = bytemuck::cast_slice_mut::<_, u8>(panel).as_chunks_mut::<TO>();
    // A few columns at a time, so that their lines stay in the cache from row to row.
    for (stretch, slots) in slots.chunks_mut(64 * PANEL_ROWS).enumerate() {
        for (row, values) in values.chunks(width).enumerate() {
            slots
                .chunks_exact_mut(PANEL_ROWS)
                .zip(&values[64 * stretch..])
                .for_each(|(column, value)| column[row] = convert(*value));
        }
    }
}

#[inline(always)]
fn pack_blocks<S: Simd, F: Format>(
    simd: S,
    rows: &[u8],
    width: usize,
    [headers, firsts, seconds]: &mut [&mut [Line]; 3],
) {
    let block_type = F::LAYOUT.block_type;
    let mut block = Block::default();
    // The next panel's rows follow in the file, and arrive while these are packed.
    let mut later = rows.as_ptr_range().end.cast::<Line>();
    let [header_lines, half_lines, _] = const { F::LAYOUT.part_lines() };
    let halves = firsts.chunks_exact_mut(half_lines).zip(seconds.chunks_exact_mut(half_lines));
    for (index, (header, (first, second))) in headers.chunks_exact_mut(header_lines).zip(halves).enumerate() {
        let record = &mut [header, first, second];
        for (row, bytes) in rows.chunks_exact(block_type.bytes_for(width)).enumerate() {
            (0..block_type.block_bytes().div_ceil(size_of::<Line>()))
                .for_each(|line| simd.prefetch(later.wrapping_add(line)));
            later = later.wrapping_byte_add(block_type.block_bytes());
            block.decode(block_type, &bytes[index * block_type.block_bytes()..]);
            F::LAYOUT.pack(&block, record, row);
        }
    }
}
