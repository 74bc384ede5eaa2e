//! Cases for routing, and for the ops that read a stack of matrices.

use chaski_gguf::BlockType;

use super::linear::{INT8_TOLERANCE, ROWS, exact_input};
use super::{Case, Random};
use crate::{Activation, Batch, Builder, Experts, Groups, OpKind, Routing, Scoring, Share, Stack, Value};

const STEPS: [usize; 4] = [1, 2, 7, ROWS];

pub fn cases(random: &mut Random) -> Vec<Case> {
    use BlockType::*;
    let mut cases = routes(random);
    for (block_type, heads, inputs, outputs) in
        [(F32, 1, 5, 3), (F16, 3, 21, 70), (Q8_0, 4, 96, 33), (Q4_K, 2, 512, 128)]
    {
        cases.push(Case::new(OpKind::HeadLinear, format!("{heads} of {block_type} {outputs}x{inputs}"), &STEPS, |g| {
            let x = g.gather_outputs(exact_input(g, random, heads * inputs));
            g.head_linear(x, Stack::new(random.matrix(block_type, heads * outputs, inputs), heads))
        }));
    }
    let plain = Shape {
        types: [F16; 3],
        count: 8,
        chosen: 3,
        width: 40,
        hidden: 24,
        is_joined: false,
        is_scaled: false,
        limit: None,
    };
    let quantized = Shape { count: 5, chosen: 2, width: 256, hidden: 256, ..plain };
    for (name, shape, activation) in [
        ("small", plain, Activation::Silu),
        (
            "all chosen",
            Shape { types: [F32, BF16, F16], count: 2, chosen: 2, width: 33, hidden: 70, ..plain },
            Activation::Silu,
        ),
        ("one of many", Shape { count: 130, chosen: 1, ..plain }, Activation::Silu),
        ("with gate and up in one tensor", Shape { is_joined: true, ..plain }, Activation::Gelu),
        ("with biases and a limit", Shape { limit: Some(1.5), ..plain }, Activation::QuickGelu),
        ("in Q4_K and Q6_K", Shape { types: [Q4_K, Q4_K, Q6_K], ..quantized }, Activation::Silu),
        ("in Q8_0, Q4_K and F16", Shape { types: [Q8_0, Q4_K, F16], ..quantized }, Activation::Silu),
        ("in Q4_0, joined", Shape { types: [Q4_0; 3], hidden: 96, is_joined: true, ..quantized }, Activation::Gelu),
        (
            "in MXFP4, with biases and a limit",
            Shape { types: [MXFP4; 3], width: 96, hidden: 160, limit: Some(7.0), ..quantized },
            Activation::QuickGelu,
        ),
        ("with a scale for each gate", Shape { is_scaled: true, ..plain }, Activation::Silu),
    ] {
        cases.push(experts(random, name, shape, activation));
    }
    cases
}

/// Eighths, so that two logits are equal or far enough apart for every back end to rank them alike.
fn logits(g: &Builder, random: &mut Random, count: usize) -> Value {
    let values = Vec::from_iter(random.values(ROWS * count, 32.0).iter().map(|x| x.round() / 8.0));
    g.gather_outputs(g.embed(random.table(count, &values)))
}

fn routes(random: &mut Random) -> Vec<Case> {
    let mut biased = |count, chosen, groups| Routing {
        scoring: Scoring::Sigmoid,
        bias: Some(random.values(count, 0.3)),
        factors: random.values(count, 2.5),
        groups,
        ..Routing::softmax(count, chosen)
    };
    let routings = [
        ("1 of 1", Routing::softmax(1, 1)),
        ("2 of 8", Routing::softmax(8, 2)),
        ("10 of 512", Routing::softmax(512, 10)),
        ("6 of 70, not normalised", Routing { normalizes: false, ..Routing::softmax(70, 6) }),
        (
            "by groups' best",
            Routing { groups: Some(Groups { count: 8, chosen: 3, judged_by: 1 }), ..Routing::softmax(160, 6) },
        ),
        ("by sigmoid, with a bias", biased(33, 4, None)),
        ("by groups' best two", biased(256, 8, Some(Groups { count: 8, chosen: 4, judged_by: 2 }))),
    ];
    let case = |(name, routing): (&str, Routing)| {
        let (count, chosen) = (routing.factors.len(), routing.chosen);
        // The weights are also outputs by themselves, since beside an index their errors would look small.
        [("", 0), (", the weights", chosen)].map(|(part, first)| {
            Case::new(OpKind::Route, format!("{name}{part}"), &[1, ROWS], |g| {
                g.slice(g.route(logits(g, random, count), routing.clone()), 1, first..2 * chosen)
            })
        })
    };
    routings.into_iter().flat_map(case).collect()
}

#[derive(Clone, Copy)]
struct Shape {
    /// Of gate, up and down.
    types: [BlockType; 3],
    count: usize,
    chosen: usize,
    width: usize,
    hidden: usize,
    is_joined: bool,
    is_scaled: bool,
    /// It comes with biases.
    limit: Option<f32>,
}

fn experts(random: &mut Random, name: &str, shape: Shape, activation: Activation) -> Case {
    let Shape { types, count, chosen, width, hidden, is_joined, is_scaled, limit } = shape;
    let mut stack = |block_type, outputs, inputs| Stack {
        bias: limit.map(|_| random.values(count * outputs, 1.0)),
        ..Stack::new(random.matrix(block_type, count * outputs, inputs), count)
    };
    let [gate, up] = if is_joined {
        let both = stack(types[0], 2 * hidden, width);
        [0..hidden, hidden..2 * hidden].map(|rows| Stack { rows, ..both.clone() })
    } else {
        [types[0], types[1]].map(|block_type| stack(block_type, hidden, width))
    };
    let down = stack(types[2], width, hidden);
    let experts =
        Experts { gate, up, down, activation, limit, gate_scales: is_scaled.then(|| random.values(count, 2.0)) };
    let mut case = Case::new(OpKind::Experts, name.to_owned(), &STEPS, |g| {
        let route = g.route(logits(g, random, count), Routing::softmax(count, chosen));
        g.experts(g.gather_outputs(exact_input(g, random, width)), route, experts)
    });
    // Many rows that all want the same experts, and then no row at all.
    for (len, outputs) in [(80, 0..80), (2, 0..0)] {
        let mut batch = Batch::default();
        batch.push(Share { tokens: &vec![3; len], outputs, ..Share::default() });
        case.batches.push(batch);
    }
    if types[2].coding().is_some() {
        // The gated values that `down` reads have long tails: the largest is about twice as far out as among even ones.
        case.tolerance = 2.0 * INT8_TOLERANCE;
    }
    case
}
