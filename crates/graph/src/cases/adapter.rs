//! Cases for projections with adapters, in batches whose sequences each have scales of their own.

use chaski_gguf::BlockType::{self, *};

use super::linear::{ROWS, exact_input, linear};
use super::{Case, Random};
use crate::{Activation, Batch, Builder, Given, OpKind, Output, Share, Token, Unary, Update, Value};

const WIDTH: usize = 256;

/// For each step, the rows and the scales of each sequence.
const STEPS: [&[(usize, &[f32])]; 5] = [
    &[(1, &[1.0])],
    &[(1, &[]), (1, &[0.5, -1.5]), (1, &[0.0, 2.0])],
    &[(5, &[0.0, 0.0])],
    &[(9, &[0.0, 1.0]), (2, &[]), (7, &[-0.25, 0.75, 1.0])],
    &[(ROWS, &[0.0, 1.0]), (3, &[1.0]), (ROWS, &[]), (ROWS, &[2.0, 1.0])],
];

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (weight, down, up, rank) in
        [(F32, F32, F32, 1), (Q4_K, F16, F16, 8), (Q8_0, BF16, BF16, 33), (F16, Q8_0, F32, 32), (Q4_0, Q6_K, F16, 70)]
    {
        cases.push(case(format!("{weight} adapted by {down} of rank {rank}"), |g| {
            let x = g.gather_outputs(exact_input(g, random, WIDTH));
            let y = g.linear(x, linear(random, weight, 37, WIDTH, true));
            g.adapt(y, update(random, 0, [down, up], rank, 37));
            g.adapt(y, update(random, 1, [F32, F16], 3, 37));
            y
        }));
    }
    type Finish = fn(&Builder, [Value; 2]) -> Value;
    let finishes: [(&str, Finish); 4] = [
        ("gated", |g, [a, b]| g.glu(a, b, Activation::Silu)),
        ("side by side", |g, [a, b]| g.concat(a, b)),
        ("with a residual", |g, [a, b]| g.add(a, b)),
        ("with a function", |g, [a, b]| g.concat(g.unary(b, Unary::ExactGelu), a)),
    ];
    for (index, (name, finish)) in finishes.into_iter().enumerate() {
        cases.push(case(format!("adapted and {name}"), |g| {
            // The first two fuse projections of one input, and the others a lone projection.
            let inputs = [0, 1].map(|_| g.gather_outputs(exact_input(g, random, WIDTH)));
            let results = [0, 1].map(|adapter| {
                let y = g.linear(inputs[adapter * (index / 2)], linear(random, Q8_0, 75, WIDTH, adapter == 0));
                g.adapt(y, update(random, adapter, [F16, F16], 4, 75));
                g.adapt(y, update(random, 2, [F32, F32], 5, 75));
                y
            });
            finish(g, results)
        }));
    }
    cases.push(every_kind_of_rows(random));
    cases
}

fn update(random: &mut Random, adapter: usize, [down, up]: [BlockType; 2], rank: usize, outputs: usize) -> Update {
    let (down, up) = (random.matrix(down, rank, WIDTH), random.matrix(up, outputs, rank));
    Update { adapter, down, up, factor: 0.7 / rank as f32 }
}

fn case(name: String, build: impl FnOnce(&Builder) -> Value) -> Case {
    let batch = |sequences: &&[(usize, &[f32])]| {
        let mut batch = Batch::default();
        for (index, &(rows, adapters)) in sequences.iter().enumerate() {
            let (tokens, pages) = (&Vec::from_iter(0..rows as Token), &[2 * index, 2 * index + 1]);
            batch.push(Share { tokens, pages, outputs: 0..rows, adapters, ..Share::default() });
        }
        batch
    };
    Case { batches: STEPS.iter().map(batch).collect(), ..Case::new(OpKind::Linear, name, &[], build) }
}

/// A row's sequence is found anew for the given rows, for all, for the outputs, and for each kind of output.
fn every_kind_of_rows(random: &mut Random) -> Case {
    let mut case = Case::with_outputs(OpKind::Linear, "adapted in every kind of rows".to_owned(), &[], |g| {
        let tokens = exact_input(g, random, WIDTH);
        let mut adapted = |x| {
            let y = g.linear(x, linear(random, F32, WIDTH, WIDTH, false));
            g.adapt(y, update(random, 0, [F32, F32], 2, WIDTH));
            y
        };
        let x = g.scatter(adapted(g.input(0..WIDTH)), Some(tokens));
        let x = g.gather_outputs(adapted(x));
        let x = adapted(x);
        [Output::Logits, Output::Embeddings].map(|output| adapted(g.gather_wanting(x, output))).into()
    });
    let (mut batch, values) = (Batch::default(), random.values(2 * WIDTH, 1.0));
    for (page, (scale, given_rows, outputs, wants)) in [
        (0.5, 1, 1..3, Output::Embeddings),
        (3.0, 0, 0..0, Output::Logits),
        (0.0, 2, 2..4, Output::Logits),
        (-1.0, 2, 1..2, Output::Logits),
        (2.0, 0, 3..4, Output::Embeddings),
    ]
    .into_iter()
    .enumerate()
    {
        let given = Given { start: 1, width: WIDTH, values: &values[..given_rows * WIDTH] };
        let share = Share { tokens: &[4, 5, 6, 7], pages: &[page], adapters: &[scale], ..Share::default() };
        batch.push(Share { given, outputs, wants, ..share });
    }
    case.batches.push(batch);
    case
}
