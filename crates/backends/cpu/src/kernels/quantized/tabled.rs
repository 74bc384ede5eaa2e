//! The product of a panel of any type with a table of levels. Each chunk is looked up into the nearest cache, where it
//! is a record of Q8_0 but for its finer scales, and is multiplied as one. So these types need no kernels of their own.
//!
//! A chunk that has several groups is multiplied once for each, with zeros in place of the others' weights.

use chaski_gguf::{BlockType, Scaling};

use super::blocks::Multiplier;
use super::record::{Lanes, Unpacked};
use super::{LINES_AHEAD, add_tiles};
use crate::kernels::Products;
use crate::matrix::{CHUNK_LEN, Format, Layout, PANEL_ROWS, Tabled};
use crate::memory::Line;
use crate::simd::{Floats, Ints, Simd, unroll};

/// Where among the unpacked codes a chunk of several groups waits. Those before it are multiplied.
const WAITING: usize = 2;

/// How far ahead among the scales lines are asked for.
const HEADER_LINES_AHEAD: usize = 8;

struct Bytes;

impl Format for Bytes {
    const LAYOUT: Layout = Layout::of(BlockType::Q8_0);
}

/// Writes the products of any number of input rows, whose blocks are in the order of the chunks.
pub fn multiply_tabled<S: Simd, B: Multiplier>(
    simd: S,
    (layout, panel): (Tabled, [&[Line]; 3]),
    blocks: &[B],
    space: &mut Unpacked,
    sums: &mut [Products],
) {
    sums.fill([0.0; PANEL_ROWS]);
    let panel = Panel { simd, layout, header: panel[0], halves: [panel[1], panel[2]] };
    if const { S::LANES == 4 } {
        panel.add::<B, 4, 2>(blocks, space, sums);
    } else if const { S::REGISTERS < 32 } {
        panel.add::<B, 1, 4>(blocks, space, sums);
    } else {
        panel.add::<B, 2, 6>(blocks, space, sums);
    }
}

struct Panel<'a, S> {
    simd: S,
    layout: Tabled,
    header: &'a [Line],
    halves: [&'a [Line]; 2],
}

impl<S: Simd> Panel<'_, S> {
    fn add<B: Multiplier, const VECTORS: usize, const ROWS: usize>(
        self,
        blocks: &[B],
        space: &mut Unpacked,
        sums: &mut [Products],
    ) {
        let (simd, coding) = (self.simd, self.layout.coding);
        let levels = [*coding.levels.expect("the type has a table"); 4];
        let turns = CHUNK_LEN.div_ceil(coding.group_len);
        simd.vectorize(
            #[inline(always)]
            move || {
                let table = simd.signed_weights(simd.load_ints(&bytemuck::cast::<_, [i32; Line::WORDS]>(levels)));
                for (chunk, blocks) in blocks.chunks_exact(sums.len()).enumerate() {
                    self.look_up(table, chunk, &mut space.codes[if turns == 1 { 0 } else { WAITING }]);
                    for turn in 0..turns {
                        let start = turn * coding.group_len;
                        if turns > 1 {
                            self.isolate(start / 4..(start + coding.group_len) / 4, space);
                        }
                        self.write_steps(chunk * CHUNK_LEN + start, &mut space.factors.scales);
                        B::adopt(simd, space);
                        add_tiles::<S, Bytes, B, VECTORS, ROWS>(simd, space, || (), blocks, sums);
                    }
                }
            },
        );
    }

    /// Writes a chunk's levels, and asks for a later chunk.
    #[inline(always)]
    fn look_up(&self, table: S::Ints, chunk: usize, out: &mut [Lanes<i32>; 8]) {
        let simd = self.simd;
        self.layout.with_planes(
            #[inline(always)]
            |planes| {
                for (index, half) in self.halves.into_iter().enumerate() {
                    let lines = &half[chunk * planes.lines()..][..planes.lines()];
                    for line in lines {
                        simd.prefetch(std::ptr::from_ref(line).wrapping_add(LINES_AHEAD));
                    }
                    for lane in (0..Line::WORDS / S::LANES).map(|vector| vector * S::LANES) {
                        unroll!(for quad in 0..8 {
                            let levels = simd.look_up(table, planes.load(simd, lines, lane, quad));
                            levels.store(&mut out[quad][index * Line::WORDS + lane..]);
                        });
                    }
                }
            },
        );
    }

    /// Takes these quads of the waiting chunk, with zeros around them.
    #[inline(always)]
    fn isolate(&self, quads: std::ops::Range<usize>, Unpacked { codes, .. }: &mut Unpacked) {
        let zeros = self.simd.signed_weights(self.simd.splat_int(0));
        for lanes in codes[0].as_flattened_mut().chunks_exact_mut(S::LANES) {
            zeros.store(lanes);
        }
        for quad in quads {
            codes[0][quad] = codes[WAITING][quad];
        }
    }

    /// Writes what level 1 stands for in this column.
    #[inline(always)]
    fn write_steps(&self, column: usize, out: &mut Lanes<f32>) {
        let (simd, Tabled { coding, block_len, .. }) = (self.simd, self.layout);
        // Both lengths are powers of two, and dividing would take long.
        let block = column >> block_len.trailing_zeros();
        let group = (column & (block_len - 1)) >> coding.group_len.trailing_zeros();
        simd.prefetch(
            self.header.as_ptr().wrapping_add((self.layout.first_strip(block) + group) / 2 + HEADER_LINES_AHEAD),
        );
        let mut steps = [0.0; PANEL_ROWS];
        if let Some(scales) = self.layout.scales(self.header, block) {
            unroll!(for vector in 0..{ PANEL_ROWS / S::LANES } {
                simd.load_f16(&scales[vector * S::LANES..]).store(&mut steps[vector * S::LANES..]);
            });
        }
        if let Some(scales) = self.layout.group_scales(self.header, block, group) {
            // Each arm is a loop of its own, which vectorises.
            match coding.scaling {
                Scaling::Parts(parts) => scale(&mut steps, Scaling::Parts(parts), scales),
                Scaling::E8M0 => scale(&mut steps, Scaling::E8M0, scales),
                Scaling::E4M3 => scale(&mut steps, Scaling::E4M3, scales),
            }
        }
        *out = steps;
    }
}

#[inline(always)]
fn scale(steps: &mut Lanes<f32>, scaling: Scaling, group_scales: Lanes<i8>) {
    for (step, group_scale) in steps.iter_mut().zip(group_scales) {
        *step = scaling.step(*step, group_scale);
    }
}
