//! Projections of one input: rounds the input once, shares out the panels, and finishes each where it was computed.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use chaski_gguf::BlockType;
use chaski_graph::plan::MAX_RESULTS;
use chaski_graph::{Activation, Result, Unary};
use half::{bf16, f16};

use super::Products;
use super::floats::{FloatProduct, Stored};
use super::math;
use super::quantized::{InputBlock, Unpacked, few_rows, multiply_few, multiply_rows};
use super::rounded::{BAND_ROWS, Bands, Form, Rounded};
use super::rowwise;
use crate::matrix::{Format, Matrix, PANEL_ROWS, with_format};
use crate::memory::{Arena, Line};
use crate::pool::{Disjoint, Pool};
use crate::simd::{Floats, Simd};

/// How far ahead in a float panel lines are asked for.
const FLOAT_LINES_AHEAD: usize = 64;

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

    /// Where a row's products with a panel go.
    #[inline(always)]
    fn place(&self, row: usize, panel: usize) -> Range<usize> {
        let width = self.projection.matrix.rows;
        row * width + panel * PANEL_ROWS..row * width + width.min((panel + 1) * PANEL_ROWS)
    }

    /// Stores a task's results, plus any residual.
    #[inline(always)]
    fn store<S: Simd>(&self, simd: S, rows: Range<usize>, panel: usize, results: &[Products]) {
        for (row, results) in rows.zip(results) {
            let place = self.place(row, panel);
            // SAFETY: these rows and columns of the target belong to this task alone.
            let out = unsafe { self.out.slice(place.clone()) };
            match self.finish {
                Finish::Residual(residual) if out.len() == PANEL_ROWS => {
                    for lane in (0..PANEL_ROWS).step_by(S::LANES) {
                        (simd.load(&results[lane..]) + simd.load(&residual[place.start + lane..]))
                            .store(&mut out[lane..]);
                    }
                }
                Finish::Residual(residual) => rowwise::sum(results, &residual[place], out),
                _ if out.len() == PANEL_ROWS => out[..PANEL_ROWS].copy_from_slice(results),
                _ => out.copy_from_slice(&results[..out.len()]),
            }
        }
    }

    /// Rows lie far apart, and finishing them would wait for each in turn.
    fn prefetch<S: Simd>(&self, simd: S, rows: Range<usize>, panel: usize) {
        for index in rows.flat_map(|row| self.place(row, panel).step_by(Line::WORDS)) {
            simd.prefetch(self.out.address(index).cast());
            if let Finish::Residual(residual) = self.finish {
                simd.prefetch(residual.as_ptr().wrapping_add(index).cast());
            }
        }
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

/// A task's working memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Space {
    unpacked: Unpacked,
    products: [Products; BAND_ROWS],
    gates: [Products; BAND_ROWS],
    activated: [Products; BAND_ROWS],
}

/// Projects the rows of `x` for each target.
pub fn project<S: Simd>(
    simd: S,
    pool: &mut Pool,
    arena: &Arena,
    rounded: &mut Rounded,
    x: &[f32],
    targets: &[Option<Target>; MAX_RESULTS],
) -> Result<()> {
    let targets = || targets.iter().flatten();
    let x = Bands::new(x, targets().next().expect("a call has a target").projection.matrix.width);
    let has_few_rows = x.rows <= few_rows::<S>();
    for form in [Form::Short, Form::Wide, Form::Long] {
        if targets().flat_map(Target::matrices).any(|matrix| Form::of::<S>(matrix.block_type, has_few_rows) == form) {
            rounded.round(simd, pool, x, form)?;
        }
    }
    let inputs = Inputs { simd, arena, x, has_few_rows, rounded };
    let all_panels: usize = targets().map(|target| target.projection.matrix.panels()).sum();

    pool.run(x.count() * all_panels, &|task, scratch| {
        let (rows, (target, panel)) = (x.band(task / all_panels), locate(targets(), task % all_panels));
        let Space { unpacked, products, gates, activated } = scratch.view();
        if rows.len() > 1 {
            target.prefetch(simd, rows.clone(), panel);
        }
        inputs.multiply(target.projection, panel, rows.clone(), unpacked, products);
        if let Finish::Gate(gate, _) = target.finish {
            inputs.multiply(gate, panel, rows.clone(), unpacked, gates);
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let activated = &mut activated[..rows.len()];
                let (all, out) = (products.as_flattened(), activated.as_flattened_mut());
                match target.finish {
                    Finish::Nothing | Finish::Residual(_) => return target.store(simd, rows, panel, products),
                    Finish::Unary(function) => rowwise::unary::<S>(function, all, out),
                    Finish::Gate(_, activation) => math::glu::<S>(activation, gates.as_flattened(), all, out),
                }
                target.store(simd, rows, panel, activated);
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

struct Inputs<'a, S> {
    simd: S,
    arena: &'a Arena,
    x: Bands<'a>,
    has_few_rows: bool,
    rounded: &'a Rounded,
}

impl<S: Simd> Inputs<'_, S> {
    /// Writes the products of a band with one panel, plus the bias.
    fn multiply(
        &self,
        Projection { matrix, bias }: &Projection,
        panel: usize,
        rows: Range<usize>,
        space: &mut Unpacked,
        out: &mut [Products],
    ) {
        let (simd, Rounded { short, wide, long }) = (self.simd, self.rounded);
        let (lines, out) = (matrix.panel(self.arena, panel), &mut out[..rows.len()]);
        with_format!(matrix.block_type,
            float => match matrix.block_type {
                BlockType::F16 => self.multiply_floats::<f16>(lines[0], rows, out),
                BlockType::BF16 => self.multiply_floats::<bf16>(lines[0], rows, out),
                _ => self.multiply_floats::<f32>(lines[0], rows, out),
            },
            F => if const { matches!(Form::of::<S>(F::LAYOUT.block_type, true), Form::Long) } {
                match self.has_few_rows {
                    true => multiply_few::<S, F, _>(simd, lines, self.band(long, rows), space, out),
                    false => multiply_rows::<S, F, _>(simd, lines, self.band(long, rows), space, out),
                }
            } else if self.has_few_rows {
                multiply_few::<S, F, _>(simd, lines, self.band(short, rows), space, out);
            } else if const { matches!(Form::of::<S>(F::LAYOUT.block_type, false), Form::Wide) } {
                multiply_rows::<S, F, _>(simd, lines, self.band(wide, rows), space, out);
            } else {
                multiply_rows::<S, F, _>(simd, lines, self.band(short, rows), space, out);
            }
        );
        if let Some(bias) = bias {
            for products in out {
                products.iter_mut().zip(&bias[panel * PANEL_ROWS..]).for_each(|(product, bias)| *product += bias);
            }
        }
    }

    fn multiply_floats<W: Stored>(&self, panel: &[Line], rows: Range<usize>, out: &mut [Products]) {
        // A row or two go through the panel once, and wait for memory. More rows leave time to fetch the next panel.
        let next = panel.as_ptr().wrapping_add(if rows.len() <= 2 { FLOAT_LINES_AHEAD } else { panel.len() });
        let (inputs, strides) = (&self.x.values[rows.start * self.x.width..], [self.x.width, 1]);
        FloatProduct { panel, next, inputs, rows: rows.len(), strides, continues: false }.write::<S, W>(self.simd, out);
    }

    fn band<'b, B: InputBlock>(&self, blocks: &'b [B], rows: Range<usize>) -> &'b [B] {
        let row_blocks = self.x.width / B::LEN;
        &blocks[rows.start * row_blocks..rows.end * row_blocks]
    }
}
