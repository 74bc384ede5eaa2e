//! LoRA. The rows that use an adapter go down to its rank in one pass before a projection, and each of the projection's
//! tasks takes them up again into its own sums. Other rows are not touched, so they keep their bits.

use std::ops::Range;

use chaski_graph::{Batch, Result, Rows};

use super::Products;
use super::floats::FloatProduct;
use super::linear::{Inputs, Space, Unpacking};
use crate::disjoint::Disjoint;
use crate::matrix::{Matrix, PANEL_ROWS, Weights};
use crate::memory::{Line, grown};
use crate::pool::Pool;
use crate::simd::Simd;

/// A [`chaski_graph::Update`] in memory.
#[derive(Clone, Copy, PartialEq)]
pub struct Update {
    pub adapter: usize,
    pub down: Matrix,
    pub up: Matrix,
    pub factor: f32,
}

/// The inputs of some projections, at the ranks of the updates that are in use.
#[derive(Default)]
pub struct Lowered {
    updates: Vec<Update>,
    /// For each update, the scale of each row.
    scales: Vec<f32>,
    /// For each panel of each update's `down`: the update's index, and the panel's.
    panels: Vec<(usize, usize)>,
    /// For each row, its scaled products with each of those panels.
    products: Vec<Products>,
}

impl Lowered {
    /// Keeps the updates that any of the rows uses.
    pub fn choose<'a>(&mut self, updates: impl Iterator<Item = &'a Update>, batch: &Batch, rows: Rows) {
        self.updates.clear();
        self.scales.clear();
        self.panels.clear();
        for (index, update) in updates.filter(|update| batch.uses(rows, update.adapter)).enumerate() {
            self.updates.push(*update);
            self.scales.extend(batch.scales(rows, update.adapter));
            self.panels.extend((0..update.down.panels()).map(|panel| (index, panel)));
        }
    }

    /// What the inputs are multiplied with.
    pub fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        self.updates.iter().map(|update| &update.down)
    }

    /// Takes the inputs down.
    pub fn compute<S: Simd>(&mut self, pool: &mut Pool, inputs: &Inputs<S>) -> Result<()> {
        let (x, count) = (inputs.x, self.panels.len());
        if count == 0 {
            return Ok(());
        }
        let all = Disjoint::new(grown(&mut self.products, x.rows * count)?);
        pool.run(x.count() * count, &|task, scratch| {
            let (rows, column) = (x.band(task / count), task % count);
            let (index, panel) = self.panels[column];
            let (update, scales) = (&self.updates[index], &self.scales[index * x.rows..][rows.clone()]);
            if scales.iter().all(|&scale| scale == 0.0) {
                return;
            }
            let (Space { unpacked, products, .. }, spare) = scratch.view(inputs.weights.spare_lines);
            inputs.multiply(&update.down, panel, rows.clone(), &mut Unpacking { unpacked, spare }, products);
            for ((row, products), scale) in rows.zip(products).zip(scales) {
                // SAFETY: these rows of this panel belong to this task alone.
                let out = unsafe { all.slice(row * count + column..row * count + column + 1) };
                out[0] = products.map(|product| product * (scale * update.factor));
            }
        });
        Ok(())
    }

    /// Adds a panel of an update to the sums of those `rows` that use it.
    pub fn add<S: Simd>(
        &self,
        (simd, weights): (S, &Weights),
        update: &Update,
        (panel, spare): (usize, &mut [Line]),
        rows: Range<usize>,
        sums: &mut [Products],
    ) {
        let Some(index) = self.updates.iter().position(|used| used == update) else { return };
        let (count, column) = (self.panels.len(), self.panels.partition_point(|&(of, _)| of < index));
        let scales = &self.scales[index * (self.scales.len() / self.updates.len())..][rows.clone()];
        let ([panel, ..], mut done) = (weights.panel(simd, &update.up, panel, spare), 0);
        for run in scales.chunk_by(|a, b| (*a == 0.0) == (*b == 0.0)) {
            if run[0] != 0.0 {
                let inputs = self.products[(rows.start + done) * count + column..].as_flattened();
                let (next, strides) = (panel.as_ptr_range().end, [count * PANEL_ROWS, 1]);
                let product = FloatProduct { panel, next, inputs, rows: run.len(), strides, continues: true };
                product.write_as(simd, update.up.block_type, &mut sums[done..]);
            }
            done += run.len();
        }
    }
}
