//! The product of a float panel with f32 inputs, in tiles that fit the registers. Attention's keys and values are such
//! panels too.

use bytemuck::Pod;
use chaski_gguf::BlockType;
use half::{bf16, f16};

use super::Products;
use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::simd::{Floats, Simd, unroll};

/// A type that float weights are stored in.
pub trait Stored: Pod {
    fn load<S: Simd>(simd: S, values: &[Self]) -> S::Floats;
}

macro_rules! stored {
    ($($type:ty => $load:ident),*) => {$(
        impl Stored for $type {
            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[Self]) -> S::Floats {
                simd.$load(values)
            }
        }
    )*};
}
stored!(f32 => load, f16 => load_f16, bf16 => load_bf16);

/// The columns that one turn of the innermost loop takes.
const STEP: usize = 4;

/// A panel, and input rows with as many values as it has columns.
#[derive(Clone, Copy)]
pub struct FloatProduct<'a> {
    pub panel: &'a [Line],
    /// As many lines as the panel has are prefetched from here on.
    pub next: *const Line,
    pub inputs: &'a [f32],
    pub rows: usize,
    /// How far apart the rows start, among the inputs and among the results.
    pub strides: [usize; 2],
    /// Whether the sums go on from what the results hold.
    pub continues: bool,
}

impl FloatProduct<'_> {
    /// Computes it for a panel of a float type.
    pub fn write_as<S: Simd>(self, simd: S, block_type: BlockType, out: &mut [Products]) {
        match block_type {
            BlockType::F16 => self.write::<S, f16>(simd, out),
            BlockType::BF16 | BlockType::F8_E4M3 => self.write::<S, bf16>(simd, out),
            _ => self.write::<S, f32>(simd, out),
        }
    }

    /// Computes it for a panel of `W`.
    pub fn write<S: Simd, W: Stored>(self, simd: S, out: &mut [Products]) {
        let done = &mut 0;
        if const { S::LANES == 4 } {
            // The shapes that V8 keeps in x86's 16 registers. Halves take long to convert, so they meet more rows.
            if const { size_of::<W>() == 2 } {
                self.tiles::<S, W, 1, 8>(simd, done, out);
            }
            self.tiles::<S, W, 2, 4>(simd, done, out);
            self.tiles::<S, W, 4, 2>(simd, done, out);
            self.tiles::<S, W, 8, 1>(simd, done, out);
            return;
        }
        if const { S::REGISTERS >= 32 } {
            self.tiles::<S, W, 2, 6>(simd, done, out);
            self.tiles::<S, W, 2, 4>(simd, done, out);
        } else {
            self.tiles::<S, W, 1, 6>(simd, done, out);
            self.tiles::<S, W, 1, 4>(simd, done, out);
        }
        self.tiles::<S, W, 2, 2>(simd, done, out);
        self.tiles::<S, W, 2, 1>(simd, done, out);
    }

    /// Computes as many tiles of this shape as the rows that are not `done` fill.
    #[inline(always)]
    fn tiles<S: Simd, W: Stored, const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        done: &mut usize,
        out: &mut [Products],
    ) {
        if *done + ROWS > self.rows {
            return;
        }
        let (product, mut first_row) = (*self, *done);
        *done = self.rows - (self.rows - first_row) % ROWS;
        simd.vectorize(
            #[inline(always)]
            move || {
                while first_row + ROWS <= product.rows {
                    for part in 0..PANEL_ROWS / (VECTORS * S::LANES) {
                        product.tile::<S, W, VECTORS, ROWS>(simd, part * VECTORS * S::LANES, first_row, out);
                    }
                    first_row += ROWS;
                }
            },
        );
    }

    /// `ROWS` input rows from `first_row` on, against `VECTORS` vectors of the panel's rows from `first_lane` on.
    #[inline(always)]
    fn tile<S: Simd, W: Stored, const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
        out: &mut [Products],
    ) {
        let columns: &[[W; PANEL_ROWS]] = bytemuck::cast_slice(self.panel);
        let ([input_stride, out_stride], (steps, last_columns)) = (self.strides, columns.as_chunks::<STEP>());
        let lane = |vector: usize| first_lane + vector * S::LANES;
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        let mut inputs = [(&[][..], &[][..]); ROWS];
        unroll!(for row in 0..ROWS {
            inputs[row] = self.inputs[(first_row + row) * input_stride..][..columns.len()].as_chunks::<STEP>();
            if self.continues {
                unroll!(for vector in 0..VECTORS {
                    sums[row][vector] = simd.load(&out[(first_row + row) * out_stride][lane(vector)..]);
                });
            }
        });

        // The first rows' tiles each ask for as much as they read. The others ask for what is here already.
        let step_bytes = STEP * VECTORS * S::LANES * size_of::<W>();
        let ahead = if first_row == 0 { self.next } else { self.panel.as_ptr() };
        let ahead = ahead.wrapping_byte_add(first_lane * size_of::<W>() * columns.len());
        for (index, step) in steps.iter().enumerate() {
            for line in 0..step_bytes / size_of::<Line>() {
                simd.prefetch(ahead.wrapping_byte_add(index * step_bytes).wrapping_add(line));
            }
            unroll!(for column in 0..STEP {
                add_column(simd, &step[column][first_lane..], |row| inputs[row].0[index][column], &mut sums);
            });
        }
        for (index, column) in last_columns.iter().enumerate() {
            add_column(simd, &column[first_lane..], |row| inputs[row].1[index], &mut sums);
        }

        unroll!(for row in 0..ROWS {
            unroll!(for vector in 0..VECTORS {
                sums[row][vector].store(&mut out[(first_row + row) * out_stride][lane(vector)..]);
            });
        });
    }
}

#[inline(always)]
fn add_column<S: Simd, W: Stored, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    column: &[W],
    input: impl Fn(usize) -> f32,
    sums: &mut [[S::Floats; VECTORS]; ROWS],
) {
    unroll!(for vector in 0..VECTORS {
        let weights = W::load(simd, &column[vector * S::LANES..]);
        unroll!(for row in 0..ROWS {
            sums[row][vector] = weights.mul_add(simd.splat(input(row)), sums[row][vector]);
        });
    });
}
