//! Cases for the ops with a state: sequences that grow in uneven steps, start anew, and go on from snapshots.

use std::ops::Range;

use super::attention::{input, tokens};
use super::{Case, Random};
use crate::{Activation, Batch, Builder, Conv, Delta, OpKind, PageId, PageKind, Share, Snapshot, Value};

/// The page of a sequence's state, the tokens that it adds, and the length and page of each snapshot.
type Turn = (PageId, Range<usize>, &'static [(usize, PageId)]);

const STEPS: [&[Turn]; 5] = [
    &[(2, 0..1, &[]), (0, 0..70, &[(1, 4), (2, 5), (33, 6), (70, 7)])],
    &[(2, 1..2, &[(2, 3)]), (0, 70..71, &[]), (6, 33..40, &[]), (8, 70..72, &[])],
    &[(4, 1..3, &[]), (5, 2..3, &[]), (7, 70..75, &[(71, 1), (72, 9)]), (2, 0..2, &[])],
    &[(1, 71..72, &[]), (9, 72..73, &[]), (3, 2..140, &[]), (2, 2..3, &[])],
    &[(3, 140..141, &[])],
];

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (width, taps, activation) in [(5, 2, None), (64, 3, None), (300, 4, Some(Activation::Silu))] {
        cases.push(case(OpKind::CausalConv, format!("{taps} taps, width {width}"), |g| {
            let x = input(g, random, width, 2.0);
            conv(g, random, x, (width, taps), activation)
        }));
    }
    // A first row is a multiple of the query times the key. With one long head, that can cancel to rounding errors.
    for shape in [[1, 1, 3, 5], [2, 4, 32, 32], [2, 6, 21, 70], [2, 2, 128, 128]] {
        let [key_heads, value_heads, key_len, value_len] = shape;
        let name = format!("{key_heads} keys of {key_len}, {value_heads} values of {value_len}");
        cases.push(case(OpKind::GatedDelta, name, |g| delta(g, random, shape, false)));
    }
    cases.push(case(OpKind::GatedDelta, "in two layers, after convolutions".to_owned(), |g| {
        let [a, b] = [(); 2].map(|()| delta(g, random, [2, 2, 16, 24], true));
        g.concat(a, b)
    }));
    cases
}

fn conv(
    g: &Builder,
    random: &mut Random,
    x: Value,
    (width, taps): (usize, usize),
    activation: Option<Activation>,
) -> Value {
    g.causal_conv(x, Conv { taps, weights: random.values(width * taps, 1.0), activation })
}

fn delta(
    g: &Builder,
    random: &mut Random,
    [key_heads, value_heads, key_len, value_len]: [usize; 4],
    is_convolved: bool,
) -> Value {
    // From heads that forget at once to those that hardly do.
    let decay_factors = Vec::from_iter((0..value_heads).map(|head| -0.01 * 5f32.powi(head as i32)));
    let decay_biases = random.values(value_heads, 3.0);
    let delta = Delta { key_heads, value_heads, key_len, value_len, decay_factors, decay_biases, epsilon: 1e-6 };
    let mut qkv = input(g, random, delta.qkv_len(), 2.0);
    if is_convolved {
        qkv = conv(g, random, qkv, (delta.qkv_len(), 4), Some(Activation::Silu));
    }
    let [decay, rate] = [25.0, 4.0].map(|limit| input(g, random, value_heads, limit));
    g.gated_delta(qkv, decay, rate, delta)
}

fn case(op: OpKind, name: String, build: impl FnOnce(&Builder) -> Value) -> Case {
    let batch = |turns: &[Turn]| {
        let mut batch = Batch::default();
        for (state, indices, snapshots) in turns.iter().cloned() {
            let (past, outputs, tokens) = (indices.start, 0..indices.len(), &tokens(state, indices));
            let snapshots = &Vec::from_iter(snapshots.iter().map(|&(len, page)| Snapshot { len, page }));
            batch.push(Share { tokens, past, state, snapshots, outputs, ..Share::default() });
        }
        batch
    };
    let case = Case::new(op, name, &[], |g| g.gather_outputs(build(g)));
    Case { batches: STEPS.map(batch).into(), page_copies: vec![(PageKind::State, 0, 8)], ..case }
}
