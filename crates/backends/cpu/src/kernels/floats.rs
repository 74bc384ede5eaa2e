//! The product of a float panel with f32 inputs. Attention's keys and values are such panels too.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::{bf16, f16};

use super::tiles::{Product, Sums, input_rows, prefetch_after};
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
    pub fn accumulate<S: Simd, const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
        sums: &mut Sums<S, VECTORS, ROWS>,
    ) {
        assert!(first_lane <= PANEL_ROWS - VECTORS * S::LANES);
        let columns: &[[W; PANEL_ROWS]] = bytemuck::cast_slice(self.panel);
        let rows = input_rows::<_, ROWS>(&self.inputs[first_row * self.stride..], self.stride, columns.len());
        for (index, column) in columns.iter().enumerate() {
            if VECTORS * S::LANES == PANEL_ROWS {
                prefetch_after(simd, bytemuck::cast_slice(column));
            }
            unroll!(for vector in 0..VECTORS {
                let weights = W::load(simd, &column[first_lane + vector * S::LANES..]);
                unroll!(for row in 0..ROWS {
                    sums[row][vector] = weights.mul_add(simd.splat(rows[row][index]), sums[row][vector]);
                });
            });
        }
    }
}

impl<S: Simd, W: Stored> Product<S> for FloatProduct<'_, W> {
    #[inline(always)]
    fn tile<const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> Sums<S, VECTORS, ROWS> {
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        self.accumulate(simd, first_lane, first_row, &mut sums);
        sums
    }
}
