//! Mixtures of experts, and the stacks of matrices that they are made of.

use std::ops::Range;

use chaski_gguf::Tensor;

use crate::{Activation, Linear};

/// Matrices of one shape, one for each expert or head.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Its rows are `count` equal runs, each of which holds a matrix.
    pub tensor: Tensor,
    /// The number of matrices.
    pub count: usize,
    /// Which rows of a run are the matrix. Some files hold two stacks in one tensor.
    pub rows: Range<usize>,
    /// For each matrix, a value for each output.
    pub bias: Option<Vec<f32>>,
}

impl Stack {
    /// All of a tensor, without a bias.
    pub fn new(tensor: Tensor, count: usize) -> Self {
        Self { rows: 0..tensor.rows() / count, tensor, count, bias: None }
    }

    /// The rows of the tensor that one matrix has.
    pub fn rows_of(&self, index: usize) -> Range<usize> {
        let start = index * (self.tensor.rows() / self.count);
        start + self.rows.start..start + self.rows.end
    }

    /// One matrix.
    pub fn linear(&self, index: usize) -> Linear {
        let bias = self.bias.as_ref().map(|bias| bias[index * self.rows.len()..][..self.rows.len()].to_vec());
        Linear { weight: self.tensor.slice_rows(self.rows_of(index)), bias }
    }

    /// The number of matrices, and the inputs and outputs of each.
    pub(crate) fn shape(&self) -> [usize; 3] {
        assert!(
            self.tensor.rows().is_multiple_of(self.count) && self.rows_of(self.count - 1).end <= self.tensor.rows()
        );
        assert!(self.bias.as_ref().is_none_or(|bias| bias.len() == self.count * self.rows.len()));
        [self.count, self.tensor.width(), self.rows.len()]
    }
}

/// Gated feed-forward networks: each is `down(activation(gate(x)) × up(x))`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the formula describes them")]
pub struct Experts {
    pub gate: Stack,
    pub up: Stack,
    pub down: Stack,
    pub activation: Activation,
    /// With it, gates are at most this, and `up` is clamped to it on both sides and then raised by one.
    pub limit: Option<f32>,
    /// For each expert, a factor on its `gate`, which then has no bias. Those of the other two can go with the route.
    pub gate_scales: Option<Vec<f32>>,
}

/// How a row's experts are chosen and weighted. Ties go to the lower index, and NaN is lowest of all.
#[derive(Clone, Debug)]
pub struct Routing {
    /// How many experts a row gets.
    pub chosen: usize,
    /// How logits become scores, which are the weights.
    pub scoring: Scoring,
    /// For each expert, what is added to its score for choosing, but not for weighting.
    pub bias: Option<Vec<f32>>,
    /// Limits the choice to the best groups.
    pub groups: Option<Groups>,
    /// Whether the weights of the chosen are divided by their sum.
    pub normalizes: bool,
    /// For each expert, the last factor on its weight.
    pub factors: Vec<f32>,
}

impl Routing {
    /// Added to the sum of the weights, which may be zero.
    pub const LEAST_SUM: f32 = 1e-20;

    /// The softmax of the highest logits.
    pub fn softmax(count: usize, chosen: usize) -> Self {
        Self {
            chosen,
            scoring: Scoring::Softmax,
            bias: None,
            groups: None,
            normalizes: true,
            factors: vec![1.0; count],
        }
    }
}

/// How logits become scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scoring {
    /// Over all experts.
    Softmax,
    /// For each by itself.
    Sigmoid,
}

/// Equal runs of experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups {
    /// How many there are.
    pub count: usize,
    /// How many a row chooses from.
    pub chosen: usize,
    /// A group is as good as the sum of so many of its best experts: one or two.
    pub judged_by: usize,
}
