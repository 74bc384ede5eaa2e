//! The ops that carry a state from each row of a sequence to the next. It is in f32, and starts as zeros.

use crate::Activation;

/// A convolution of each column with its own kernel.
#[derive(Clone, Debug)]
pub struct Conv {
    /// How many rows a kernel covers; at least two.
    pub taps: usize,
    /// For each column, a weight for each of those rows. The row's own is last.
    pub weights: Vec<f32>,
    /// What the sum goes through.
    pub activation: Option<Activation>,
}

/// Linear attention whose matrix `S` forgets, and is corrected towards each row's value:
///
/// ```text
/// S ← S × exp(decay_factor × softplus(decay + decay_bias))
/// S ← S + k ⊗ sigmoid(rate) × (v - Sᵀk)
/// result = Sᵀq / √key_len
/// ```
///
/// A row of `qkv` has all query heads, all key heads and all value heads. Queries and keys are scaled to a length of one
/// first. Value head `h` uses those of head `h % key_heads`, and column `h` of `decay` and of `rate`.
#[derive(Clone, Debug)]
pub struct Delta {
    /// The number of query heads, and of key heads.
    pub key_heads: usize,
    /// A multiple of `key_heads`.
    pub value_heads: usize,
    /// The width of a query or key head.
    pub key_len: usize,
    /// The width of a value head.
    pub value_len: usize,
    /// For each value head; not above zero.
    pub decay_factors: Vec<f32>,
    /// For each value head.
    pub decay_biases: Vec<f32>,
    /// Added to a query's or key's sum of squares.
    pub epsilon: f32,
}

impl Delta {
    /// The width of `qkv`.
    pub fn qkv_len(&self) -> usize {
        2 * self.key_heads * self.key_len + self.value_heads * self.value_len
    }
}
