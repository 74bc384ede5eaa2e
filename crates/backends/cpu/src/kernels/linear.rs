//! Projections of one input: rounds the input once, shares out the panels, and finishes each where it was computed.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use chaski_gguf::BlockType;
use chaski_graph::plan::MAX_RESULTS;
use chaski_graph::{Activation, Batch, Result, Rows, Unary};

use super::Products;
use super::adapters::{Lowered, Update};
use super::floats::FloatProduct;
use super::math;
use super::quantized::{InputBlock, Unpacked, few_rows, multiply_few, multiply_rows, multiply_tabled};
use super::rounded::{BAND_ROWS, Bands, Form, Rounded};
use super::rowwise;
use crate::disjoint::Disjoint;
use crate::matrix::{Format, Matrix, PANEL_ROWS, Tabled, Weights, with_format};
use crate::memory::Line;
use crate::pool::Pool;
use crate::simd::{Floats, Simd};

/// How far ahead in a float panel lines are asked for.
const FLOAT_LINES_AHEAD: usize = 64;

pub struct Projection {
    pub matrix: Matrix,
    pub bias: Option<Vec<f32>>,
    pub updates: Vec<Update>,
}

/// What is made of the input rows before the tasks start.
#[derive(Default)]
pub struct Workspace {
    rounded: Rounded,
    lowered: Lowered,
}

/// One result of a call.
pub struct Target<'a> {
    pub projection: &'a Projection,
    pub finish: Finish<'a>,
    pub out: Disjoint<'a, f32>,
}

impl Target<'_> {
    fn projections(&self) -> impl Iterator<Item = &Projection> {
        let gate = if let Finish::Gate(gate, _) = self.finish { Some(gate) } else { None };
        std::iter::once(self.projection).chain(gate)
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
pub struct Space {
    pub unpacked: Unpacked,
    pub products: [Products; BAND_ROWS],
    pub gates: [Products; BAND_ROWS],
    pub activated: [Products; BAND_ROWS],
}

/// Where a task prepares weights: a record, and a panel that was not repacked.
pub struct Unpacking<'a> {
    pub unpacked: &'a mut Unpacked,
    pub spare: &'a mut [Line],
}

/// Projects `x`, which has these rows of the batch, for each target.
pub fn project<S: Simd>(
    simd: S,
    pool: &mut Pool,
    weights: &Weights,
    Workspace { rounded, lowered }: &mut Workspace,
    (x, batch, rows): (&[f32], &Batch, Rows),
    targets: &[Option<Target>; MAX_RESULTS],
) -> Result<()> {
    let targets = || targets.iter().flatten();
    let x = Bands::new(x, targets().next().expect("a call has a target").projection.matrix.width);
    let has_few_rows = x.rows <= few_rows::<S>();
    let projections = || targets().flat_map(Target::projections);
    lowered.choose(projections().flat_map(|projection| &projection.updates), batch, rows);
    for form in Form::ROUNDED {
        let mut matrices = projections().map(|projection| &projection.matrix).chain(lowered.matrices());
        if matrices.any(|matrix| Form::of::<S>(matrix.block_type, has_few_rows) == form) {
            rounded.round(simd, pool, x, &[], form)?;
        }
    }
    let inputs = Inputs { simd, weights, x, has_few_rows, rounded };
    lowered.compute(pool, &inputs)?;
    let all_panels: usize = targets().map(|target| target.projection.matrix.panels()).sum();

    pool.run(x.count() * all_panels, &|task, scratch| {
        let (rows, (target, panel)) = (x.band(task / all_panels), locate(targets(), task % all_panels));
        let (Space { unpacked, products, gates, activated }, spare) = scratch.view(weights.spare_lines);
        let space = &mut Unpacking { unpacked, spare };
        if rows.len() > 1 {
            target.prefetch(simd, rows.clone(), panel);
        }
        inputs.project(target.projection, lowered, panel, rows.clone(), space, products);
        if let Finish::Gate(gate, _) = target.finish {
            inputs.project(gate, lowered, panel, rows.clone(), space, gates);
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

pub fn add_bias(bias: &[f32], rows: &mut [Products]) {
    for products in rows {
        products.iter_mut().zip(bias).for_each(|(product, bias)| *product += bias);
    }
}

pub struct Inputs<'a, S> {
    pub simd: S,
    pub weights: &'a Weights,
    pub x: Bands<'a>,
    pub has_few_rows: bool,
    pub rounded: &'a Rounded,
}

impl<S: Simd> Inputs<'_, S> {
    /// Writes the products of a band with one panel, plus the bias and the updates.
    fn project(
        &self,
        Projection { matrix, bias, updates }: &Projection,
        lowered: &Lowered,
        panel: usize,
        rows: Range<usize>,
        space: &mut Unpacking,
        out: &mut [Products],
    ) {
        self.multiply(matrix, panel, rows.clone(), space, out);
        if let Some(bias) = bias {
            add_bias(&bias[panel * PANEL_ROWS..], &mut out[..rows.len()]);
        }
        for update in updates {
            lowered.add((self.simd, self.weights), update, (panel, space.spare), rows.clone(), out);
        }
    }

    /// Writes the products of a band with one panel.
    pub fn multiply(
        &self,
        matrix: &Matrix,
        panel: usize,
        rows: Range<usize>,
        Unpacking { unpacked: space, spare }: &mut Unpacking,
        out: &mut [Products],
    ) {
        let (simd, Rounded { short, wide, long }) = (self.simd, self.rounded);
        let (lines, out) = (self.weights.panel(simd, matrix, panel, spare), &mut out[..rows.len()]);
        with_format!(matrix.block_type,
            float => self.float_product(lines[0], rows).write_as(simd, matrix.block_type, out),
            tabled => match (Tabled::of(matrix.block_type), lines) {
                panel if const { S::NARROW_SUMS } && !self.has_few_rows => {
                    multiply_tabled(simd, panel, self.band(wide, rows), space, out);
                }
                panel => multiply_tabled(simd, panel, self.band(short, rows), space, out),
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
    }

    fn float_product<'b>(&'b self, panel: &'b [Line], rows: Range<usize>) -> FloatProduct<'b> {
        // A row or two go through the panel once, and wait for memory. More rows leave time to fetch the next panel.
        let next = panel.as_ptr().wrapping_add(if rows.len() <= 2 { FLOAT_LINES_AHEAD } else { panel.len() });
        let (inputs, strides) = (&self.x.values[rows.start * self.x.width..], [self.x.width, 1]);
        FloatProduct { panel, next, inputs, rows: rows.len(), strides, continues: false }
    }

    fn band<'b, B: InputBlock>(&self, blocks: &'b [B], rows: Range<usize>) -> &'b [B] {
        let row_blocks = self.x.width / B::LEN;
        &blocks[rows.start * row_blocks..rows.end * row_blocks]
    }
}
