//! Projections of one input: rounds the input once, shares out the panels, and finishes each where it was computed.

use std::ops::Range;

use chaski_gguf::BlockType;
use chaski_graph::plan::MAX_RESULTS;
use chaski_graph::{Activation, Result, Unary};
use half::{bf16, f16};

use super::floats::FloatProduct;
use super::math;
use super::quantize::{InputBlock, LongBlock, ShortBlock};
use super::quantized::QuantizedProduct;
use super::rowwise::{self, TASK_LEN};
use super::tiles::{self, Products};
use crate::matrix::{Format, Matrix, PANEL_ROWS, with_format};
use crate::memory::{Arena, grown};
use crate::pool::{Disjoint, Pool};
use crate::simd::Simd;

/// The input rows that a task takes through a panel. Both then stay in the cache, and every tile shape divides it.
const TASK_ROWS: usize = 96;

pub struct Projection {
    pub matrix: Matrix,
    pub bias: Option<Vec<f32>>,
}

/// One result of a call.
pub struct Target<'a> {
    pub projection: &'a Projection,
    pub finish: Finish<'a>,
    pub out: Disjoint<'a, f32>,
}

impl Target<'_> {
    fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        let gate = if let Finish::Gate(gate, _) = self.finish { Some(&gate.matrix) } else { None };
        std::iter::once(&self.projection.matrix).chain(gate)
    }
}

/// What happens to a projection before it is stored.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Nothing,
    /// These values are added.
    Residual(&'a [f32]),
    /// It goes through this function.
    Unary(Unary),
    /// It is multiplied by the activation of this projection.
    Gate(&'a Projection, Activation),
}

/// Space for inputs in 8 bits.
#[derive(Default)]
pub struct RoundedInputs {
    short: Vec<ShortBlock>,
    long: Vec<LongBlock>,
}

/// Projects the rows of `x` for each target.
pub fn project<S: Simd>(
    simd: S,
    pool: &mut Pool,
    arena: &Arena,
    rounded: &mut RoundedInputs,
    x: &[f32],
    targets: &[Option<Target>; MAX_RESULTS],
) -> Result<()> {
    let targets = || targets.iter().flatten();
    let needs = |len: usize| targets().flat_map(Target::matrices).any(|matrix| matrix.block_type.block_len() == len);
    let inputs = Inputs {
        floats: x,
        short: if needs(ShortBlock::LEN) { round(simd, pool, x, &mut rounded.short)? } else { &[] },
        long: if needs(LongBlock::LEN) { round(simd, pool, x, &mut rounded.long)? } else { &[] },
    };
    let rows = targets().next().map_or(0, |target| x.len() / target.projection.matrix.width);
    let all_panels: usize = targets().map(|target| target.projection.matrix.panels()).sum();

    pool.run(rows.div_ceil(TASK_ROWS) * all_panels, &|task, scratch| {
        let first_row = task / all_panels * TASK_ROWS;
        let rows = first_row..rows.min(first_row + TASK_ROWS);
        let (target, panel) = locate(targets(), task % all_panels);
        let (products, gates) = scratch.floats(2 * TASK_ROWS * PANEL_ROWS).as_chunks_mut().0.split_at_mut(TASK_ROWS);
        inputs.multiply(simd, arena, target.projection, panel, rows.clone(), products);
        if let Finish::Gate(gate, _) = target.finish {
            inputs.multiply(simd, arena, gate, panel, rows.clone(), gates);
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let width = target.projection.matrix.rows;
                let len = PANEL_ROWS.min(width - panel * PANEL_ROWS);
                for ((row, products), gates) in rows.zip(&*products).zip(&*gates) {
                    let start = row * width + panel * PANEL_ROWS;
                    // SAFETY: these rows and columns of the target belong to this task alone.
                    let out = unsafe { target.out.slice(start..start + len) };
                    match target.finish {
                        Finish::Nothing => out.copy_from_slice(&products[..len]),
                        Finish::Residual(residual) => rowwise::sum(products, &residual[start..], out),
                        Finish::Unary(function) => rowwise::unary::<S>(function, products, out),
                        Finish::Gate(_, activation) => math::glu::<S>(activation, gates, products, out),
                    }
                }
            },
        );
    });
    Ok(())
}

/// The target that has this panel, counted through all of them, and the panel's index in it.
fn locate<'a>(targets: impl Iterator<Item = &'a Target<'a>>, mut panel: usize) -> (&'a Target<'a>, usize) {
    for target in targets {
        match panel.checked_sub(target.projection.matrix.panels()) {
            Some(later) => panel = later,
            None => return (target, panel),
        }
    }
    unreachable!("tasks name only panels that exist")
}

fn round<'a, S: Simd, B: InputBlock>(simd: S, pool: &mut Pool, x: &[f32], blocks: &'a mut Vec<B>) -> Result<&'a [B]> {
    let blocks = grown(blocks, x.len() / B::LEN)?;
    pool.for_chunks(blocks, TASK_LEN / B::LEN, |task, blocks| {
        simd.vectorize(
            #[inline(always)]
            || {
                for (block, values) in blocks.iter_mut().zip(x[task * TASK_LEN..].chunks_exact(B::LEN)) {
                    *block = B::new(values);
                }
            },
        );
    });
    Ok(blocks)
}

/// The same rows, in each form that some weight needs.
struct Inputs<'a> {
    floats: &'a [f32],
    short: &'a [ShortBlock],
    long: &'a [LongBlock],
}

impl Inputs<'_> {
    /// Writes the products of some rows with one panel, plus the bias.
    fn multiply<S: Simd>(
        &self,
        simd: S,
        arena: &Arena,
        Projection { matrix, bias }: &Projection,
        panel: usize,
        rows: Range<usize>,
        out: &mut [Products],
    ) {
        let (lines, width, out) = (matrix.panel(arena, panel), matrix.width, &mut out[..rows.len()]);
        let (first, count) = (rows.start * width, rows.len());
        let floats = &self.floats[first..];
        with_format!(matrix.block_type,
            float => match matrix.block_type {
                BlockType::F16 => tiles::multiply(simd, &FloatProduct::<f16>::new(lines, floats, width), count, out, 1),
                BlockType::BF16 => tiles::multiply(simd, &FloatProduct::<bf16>::new(lines, floats, width), count, out, 1),
                _ => tiles::multiply(simd, &FloatProduct::<f32>::new(lines, floats, width), count, out, 1),
            },
            F => if const { F::LAYOUT.block_type.block_len() == ShortBlock::LEN } {
                let product = QuantizedProduct::<F, _>::new(lines, &self.short[first / ShortBlock::LEN..]);
                tiles::multiply(simd, &product, count, out, 1);
            } else {
                let product = QuantizedProduct::<F, _>::new(lines, &self.long[first / LongBlock::LEN..]);
                tiles::multiply(simd, &product, count, out, 1);
            }
        );
        if let Some(bias) = bias {
            for products in out {
                products.iter_mut().zip(&bias[panel * PANEL_ROWS..]).for_each(|(product, bias)| *product += bias);
            }
        }
    }
}
