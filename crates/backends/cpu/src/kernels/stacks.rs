//! Projections by a stack of matrices, in which each *job* is one row for one matrix. The jobs of a matrix are seated
//! side by side while their rows are rounded, so that they go through its panels as a band does in a plain projection.

use std::ops::Range;

use chaski_graph::{Activation, Result};

use super::Products;
use super::copies;
use super::linear::{Inputs, Space, Unpacking, add_bias};
use super::math;
use super::quantized::few_rows;
use super::rounded::{BAND_ROWS, Bands, Form, Rounded, Seat};
use crate::disjoint::Disjoint;
use crate::matrix::{Matrix, PANEL_ROWS, Weights};
use crate::memory::{Buffer, Line, grown};
use crate::pool::Pool;
use crate::simd::Simd;

/// A [`chaski_graph::Stack`] in memory.
pub struct Stacked {
    pub first: Matrix,
    pub count: usize,
    pub bias: Option<Vec<f32>>,
}

/// What a projection is multiplied by.
pub struct Gate {
    pub stack: Stacked,
    pub activation: Activation,
    /// As in [`chaski_graph::Experts`], as are the scales.
    pub limit: Option<f32>,
    pub scales: Option<Vec<f32>>,
}

/// Some jobs, sorted by their matrices.
#[derive(Default)]
pub struct Jobs {
    len: usize,
    /// By job.
    seats: Vec<Seat>,
    /// The job in each seat.
    seated: Vec<usize>,
    /// Each band's matrix and seats. A matrix without jobs has none.
    bands: Vec<(usize, Range<usize>)>,
    /// For each matrix, its next free seat.
    cursors: Vec<usize>,
    rounded: Rounded,
    /// The seats' rows, for float weights.
    floats: Buffer,
}

impl Jobs {
    /// Seats `len` jobs for `count` matrices.
    pub fn sort(&mut self, len: usize, count: usize, matrix_of: &dyn Fn(usize) -> usize) -> Result<()> {
        let (seats, seated) = (grown(&mut self.seats, len)?, grown(&mut self.seated, len)?);
        let cursors = grown(&mut self.cursors, count)?;
        cursors.fill(0);
        (0..len).for_each(|job| cursors[matrix_of(job)] += 1);
        self.bands.clear();
        self.bands.reserve(count.min(len) + len / BAND_ROWS);
        self.len = 0;
        for (matrix, cursor) in cursors.iter_mut().enumerate() {
            let (start, group) = (self.len, Bands { values: &[], width: 0, rows: *cursor });
            let bands = (0..group.count()).map(|index| group.band(index));
            self.bands.extend(bands.map(|band| (matrix, start + band.start..start + band.end)));
            (*cursor, self.len) = (start, start + group.rows);
        }
        for job in 0..len {
            let cursor = &mut cursors[matrix_of(job)];
            (seated[*cursor], *cursor) = (job, *cursor + 1);
        }
        for (_, band) in &self.bands {
            band.clone().for_each(|row| seats[seated[row]] = Seat::new(band, row));
        }
        Ok(())
    }

    /// Writes a row for each job. Each row of `x` is the input of as many jobs in a row.
    pub fn project<S: Simd>(
        &mut self,
        (simd, weights): (S, &Weights),
        pool: &mut Pool,
        x: &[f32],
        (stack, gate): (&Stacked, Option<&Gate>),
        out: &mut [f32],
    ) -> Result<()> {
        let Matrix { width, rows: outputs, .. } = stack.first;
        let (x, is_few) = (Bands::new(x, width), |band: &Range<usize>| band.len() <= few_rows::<S>());
        let needs = |form| {
            let is_for = |stack: &Stacked, few| Form::of::<S>(stack.first.block_type, few) == form;
            let is_used = |few| is_for(stack, few) || gate.is_some_and(|gate| is_for(&gate.stack, few));
            [true, false].into_iter().any(|few| is_used(few) && self.bands.iter().any(|(_, band)| is_few(band) == few))
        };
        for form in Form::ROUNDED.into_iter().filter(|&form| needs(form)) {
            self.rounded.round(simd, pool, x, &self.seats[..self.len], form)?;
        }
        if needs(Form::Floats) {
            copies::for_rows(pool, self.floats.grown(self.len * width)?, width, &|seat, out| {
                out.copy_from_slice(&x.values[self.seated[seat] / (self.len / x.rows) * width..][..width]);
            });
        }

        let (x, panels, out) = (Bands::new(&self.floats, width), stack.first.panels(), Disjoint::new(out));
        pool.run(self.bands.len() * panels, &|task, scratch| {
            let (&(member, ref band), panel) = (&self.bands[task / panels], task % panels);
            let columns = panel * PANEL_ROWS..outputs.min((panel + 1) * PANEL_ROWS);
            let places = self.seated[band.clone()].iter().map(|job| job * outputs + columns.start);
            for start in places.clone() {
                (0..PANEL_ROWS).step_by(Line::WORDS).for_each(|index| simd.prefetch(out.address(start + index).cast()));
            }
            let inputs = Inputs { simd, weights, x, has_few_rows: is_few(band), rounded: &self.rounded };
            let (Space { unpacked, products, gates, activated }, spare) = scratch.view(weights.spare_lines);
            let mut multiply = |Stacked { first, bias, .. }: &Stacked, out: &mut [Products]| {
                inputs.multiply(&first.member(member), panel, band.clone(), &mut Unpacking { unpacked, spare }, out);
                if let Some(bias) = bias {
                    add_bias(&bias[member * outputs..][columns.clone()], &mut out[..band.len()]);
                }
            };
            multiply(stack, products);
            let mut results = &*products;
            if let Some(gate) = gate {
                multiply(&gate.stack, gates);
                gate.apply(
                    simd,
                    member,
                    [gates, products, activated].map(|rows| rows[..band.len()].as_flattened_mut()),
                );
                results = activated;
            }
            for (start, results) in places.zip(results) {
                // SAFETY: a job has one seat, so these columns of its row belong to this task alone.
                match unsafe { out.slice(start..start + columns.len()) } {
                    out if out.len() == PANEL_ROWS => out[..PANEL_ROWS].copy_from_slice(results),
                    out => out.copy_from_slice(&results[..out.len()]),
                }
            }
        });
        Ok(())
    }
}

impl Gate {
    fn apply<S: Simd>(&self, simd: S, member: usize, [gates, ups, out]: [&mut [f32]; 3]) {
        simd.vectorize(
            #[inline(always)]
            || {
                if let Some(scale) = self.scales.as_ref().map(|scales| scales[member]) {
                    gates.iter_mut().for_each(|gate| *gate *= scale);
                }
                if let Some(limit) = self.limit {
                    // Comparisons, unlike `min` and `max`, let a NaN through.
                    let at_most = |x: f32| if x > limit { limit } else { x };
                    for (gate, up) in gates.iter_mut().zip(&mut *ups) {
                        (*gate, *up) = (at_most(*gate), 1.0 - at_most(-at_most(*up)));
                    }
                }
                math::glu::<S>(self.activation, gates, ups, out);
            },
        );
    }
}
