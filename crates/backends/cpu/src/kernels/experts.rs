//! A mixture of experts: one run of the threads for the gates and `up` of all that are chosen, and one for `down`.

use chaski_graph::Result;

use super::rowwise::for_rows;
use super::stacks::{Gate, Jobs, Stacked};
use crate::matrix::Weights;
use crate::memory::Buffer;
use crate::pool::Pool;
use crate::simd::Simd;

/// [`chaski_graph::Experts`] in memory.
pub struct Mixture {
    pub gate: Gate,
    pub up: Stacked,
    pub down: Stacked,
}

/// A job is a row's choice of one rank.
#[derive(Default)]
pub struct Workspace {
    pub jobs: Jobs,
    hidden: Buffer,
    /// They are all kept, to be summed in the order of their ranks and not in that of their computing.
    results: Buffer,
}

impl Mixture {
    pub fn run<S: Simd>(
        &self,
        (simd, weights): (S, &Weights),
        pool: &mut Pool,
        Workspace { jobs, hidden, results }: &mut Workspace,
        [x, routes]: [&[f32]; 2],
        out: &mut [f32],
    ) -> Result<()> {
        if x.is_empty() {
            return Ok(());
        }
        let (len, count, width) = (routes.len() / 2, self.up.count, self.up.first.width);
        let chosen = len / (x.len() / width);
        // A route may come from another device.
        jobs.sort(len, count, &|job| (routes[job + job / chosen * chosen] as usize).min(count - 1))?;
        let (hidden, results) = (hidden.grown(len * self.up.first.rows)?, results.grown(len * width)?);
        jobs.project((simd, weights), pool, x, (&self.up, Some(&self.gate)), hidden)?;
        jobs.project((simd, weights), pool, hidden, (&self.down, None), results)?;
        for_rows(
            simd,
            pool,
            out,
            width,
            #[inline(always)]
            |row, out| {
                out.fill(0.0);
                let shares = &routes[(2 * row + 1) * chosen..][..chosen];
                for (&share, results) in shares.iter().zip(results[row * chosen * width..].chunks_exact(width)) {
                    for (out, &result) in out.iter_mut().zip(results) {
                        *out = S::mul_add(result, share, *out);
                    }
                }
            },
        );
        Ok(())
    }
}
