//! The product of a float panel with f32 inputs. Attention's keys and values are such panels too.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::{bf16, f16};

use super::tiles::{Product, input_rows, prefetch_after};
use crate::memory::Line;
use crate::simd::{Floats, LANES, Simd, unroll};

/// A type that float weights are stored in.
pub trait Stored: Pod {
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> S::Floats;
}

macro_rules! stored {
    ($($type:ty => $load:ident),*) => {$(
        impl Stored for $type {
            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> S::Floats {
                simd.$load(values)
            }
        }
    )*};
}
stored!(f32 => load, f16 => load_f16, bf16 => load_bf16);

/// A panel of `W`, and input rows with as many values as it has columns.
pub struct FloatProduct<'a, W> {
    panel: &'a [Line],
    inputs: &'a [f32],
    stride: usize,
    stored: PhantomData<W>,
}

impl<'a, W: Stored> FloatProduct<'a, W> {
    /// The rows of `inputs` start `stride` apart.
    #[inline(always)]
    pub fn new(panel: &'a [Line], inputs: &'a [f32], stride: usize) -> Self {
        Self { panel, inputs, stride, stored: PhantomData }
    }

    /// Adds a tile's products to `sums`, column by column.
    #[inline(always)]
    pub fn accumulate<S: Simd, const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
        sums: &mut [[S::Floats; HALVES]; ROWS],
    ) {
        assert!(first_half <= 2 - HALVES);
        let columns: &[[[W; LANES]; 2]] = bytemuck::cast_slice(self.panel);
        let rows = input_rows::<_, ROWS>(&self.inputs[first_row * self.stride..], self.stride, columns.len());
        for (index, column) in columns.iter().enumerate() {
            if HALVES == 2 {
                prefetch_after(simd, bytemuck::cast_slice(column));
            }
            unroll!(for half in 0..HALVES {
                let weights = W::load(simd, &column[first_half + half]);
                unroll!(for row in 0..ROWS {
                    sums[row][half] = weights.mul_add(simd.splat(rows[row][index]), sums[row][half]);
                });
            });
        }
    }
}

impl<S: Simd, W: Stored> Product<S> for FloatProduct<'_, W> {
    #[inline(always)]
    fn tile<const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
    ) -> [[S::Floats; HALVES]; ROWS] {
        let mut sums = [[simd.splat(0.0); HALVES]; ROWS];
        self.accumulate(simd, first_half, first_row, &mut sums);
        sums
    }
}
