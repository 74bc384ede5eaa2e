//! What a plan's steps hold, once their weights and pages have buffers.

use std::ops::Range;

use chaski_graph::{Activation, Delta, Routing};

use crate::weights::{Matrix, RUN_LEN};
use crate::{BufferId, Kernel};

/// A [`Stack`](chaski_graph::Stack), or a projection as a stack of one. A piece has whole runs, or a part of one.
pub struct PlacedStack {
    pub matrix: Matrix,
    pub count: usize,
    pub rows: Range<usize>,
    pub bias: Option<BufferId>,
    /// A factor for each matrix. It takes the bias's binding.
    pub scales: Option<BufferId>,
}

pub struct Projection {
    pub weights: PlacedStack,
    pub updates: Vec<PlacedUpdate>,
}

pub struct PlacedUpdate {
    pub adapter: usize,
    pub down: PlacedStack,
    pub up: PlacedStack,
    pub factor: f32,
    /// For the rows' scales.
    pub scales: BufferId,
    /// For the rows at the update's rank. Scratch space would not keep the zeros behind them.
    pub lowered: BufferId,
}

pub struct PlacedNorm {
    pub weight: BufferId,
    pub bias: Option<BufferId>,
    pub len: usize,
    pub epsilon: f32,
}

pub struct PlacedOffsets {
    pub sinks: Option<BufferId>,
    /// With the number of terms for a head.
    pub by_distance: Option<(BufferId, usize)>,
}

pub struct PlacedRouting {
    pub routing: Routing,
    pub bias: BufferId,
    pub factors: BufferId,
}

pub struct PlacedExperts {
    pub gate: PlacedStack,
    pub up: PlacedStack,
    pub down: PlacedStack,
    pub activation: Activation,
    pub limit: Option<f32>,
}

pub struct PlacedConv {
    pub taps: usize,
    pub weights: BufferId,
    pub activation: Option<Activation>,
    /// A page has the rows before the next, like a sheet.
    pub state: BufferId,
}

pub struct PlacedDelta {
    pub delta: Delta,
    /// The factors of the decay, and then its biases.
    pub terms: BufferId,
    /// Each with the value heads that it holds. A page has a run for each thread of their work-groups.
    pub states: Vec<(BufferId, Range<usize>)>,
}

impl PlacedDelta {
    /// The threads that share a column of a head's state, and the work-groups that the head takes.
    pub fn lanes_and_groups(delta: &Delta) -> (usize, usize) {
        let lanes = delta.key_len.div_ceil(RUN_LEN).next_power_of_two();
        (lanes, (delta.value_len * lanes).div_ceil(Kernel::Delta.threads() as usize))
    }
}
