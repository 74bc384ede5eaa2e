//! Cases for the ops that work on each row by itself.

use std::sync::Arc;

use super::{Case, Random};
use crate::{
    Activation, Batch, Builder, Growth, Lookup, Norm, NormKind, OpKind, Output, Pairing, Rope, Rotation, Share, Unary,
    Value,
};

const ROWS: usize = 70;

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    // The limits reach the flat ends of the exponentials.
    for (width, limit) in [(6, 2.0), (33, 1.0), (64, 1e-3), (150, 8.0), (1030, 200.0)] {
        let weights = [width, width / if width % 2 == 0 { 2 } else { 3 }].map(|len| random.values(len, 2.0));
        let mut case = |op, name: &str, build: &dyn Fn(&Builder, Value, Value) -> Value| {
            cases.push(Case::new(op, format!("{name}, width {width}"), &[1, ROWS], |g| {
                let [a, b] = [(); 2].map(|()| input(g, random, width, limit));
                g.gather_outputs(build(g, a, b))
            }));
        };
        case(OpKind::Add, "two values", &|g, a, b| g.add(a, b));
        case(OpKind::Add, "a value to itself", &|g, a, _| g.add(a, a));
        case(OpKind::Mul, "two values", &|g, a, b| g.mul(a, b));
        case(OpKind::Mul, "by one column", &|g, a, b| g.mul(a, g.slice(b, 1, 2..3)));
        for heads in [1, if width % 2 == 0 { 2 } else { 3 }] {
            case(OpKind::Slice, &format!("the start of {heads} heads"), &|g, a, _| g.slice(a, heads, 0..2));
            case(OpKind::Slice, &format!("the end of {heads} heads"), &|g, a, _| g.slice(a, heads, 1..width / heads));
            case(OpKind::Concat, &format!("in {heads} heads"), &|g, a, b| {
                g.concat_heads(a, g.slice(b, heads, 0..2), heads)
            });
        }
        case(OpKind::Unary, "sigmoid", &|g, a, _| g.unary(a, Unary::Sigmoid));
        case(OpKind::Unary, "scale", &|g, a, _| g.unary(a, Unary::Scale(-1.7)));
        case(OpKind::Unary, "soft cap", &|g, a, _| g.unary(a, Unary::SoftCap(30.0)));
        case(OpKind::Unary, "tanh", &|g, a, _| g.unary(a, Unary::TANH));
        case(OpKind::Unary, "exact gelu", &|g, a, _| g.unary(a, Unary::ExactGelu));
        case(OpKind::Unary, "relu", &|g, a, _| g.unary(a, Unary::Relu));
        for activation in [Activation::Silu, Activation::Gelu, Activation::QuickGelu] {
            case(OpKind::Unary, &format!("{activation:?}"), &|g, a, _| g.unary(a, Unary::Activation(activation)));
            case(OpKind::Glu, &format!("{activation:?}"), &|g, a, b| g.glu(a, b, activation));
        }
        for weight in weights {
            let (len, bias) = (weight.len(), weight.iter().rev().copied().collect());
            let plain = Norm { weight, bias: None, epsilon: 1e-5 };
            let biased = Norm { bias: Some(bias), ..plain.clone() };
            case(OpKind::Norm, &format!("rms in groups of {len}"), &|g, a, _| g.rms_norm(a, plain.clone()));
            case(OpKind::Norm, &format!("rms with a bias in groups of {len}"), &|g, a, _| {
                g.rms_norm(a, biased.clone())
            });
            case(OpKind::Norm, &format!("layer in groups of {len}"), &|g, a, _| g.layer_norm(a, plain.clone()));
            case(OpKind::Norm, &format!("layer with a bias in groups of {len}"), &|g, a, _| {
                g.layer_norm(a, biased.clone())
            });
        }
    }
    for pairing in [Pairing::Adjacent, Pairing::Halves] {
        cases.extend(
            [(2, 1), (64, 32), (42, 21), (80, 10), (256, 128)]
                .map(|(head_len, pairs)| rope(random, pairing, head_len, pairs)),
        );
    }
    cases.extend([NormKind::Rms, NormKind::Layer].map(|kind| lopsided_norm(random, kind)));
    cases.push(gather(random));
    cases.extend(
        [(Lookup::Position, 9), (Lookup::TokenType, 2), (Lookup::TokenType, 1)]
            .map(|(by, rows)| embed(random, by, rows)),
    );
    cases
}

fn input(g: &Builder, random: &mut Random, width: usize, limit: f32) -> Value {
    let values = random.values(ROWS * width, limit);
    g.embed(random.table(width, &values))
}

/// Rows of zeros, with an outlier, and far from zero, where the mean square less the squared mean would cancel.
fn lopsided_norm(random: &mut Random, kind: NormKind) -> Case {
    let width = 200;
    let outlier = [random.values(width - 1, 1.0), vec![1e4]].concat();
    let offset = Vec::from_iter(random.values(width, 1.0).iter().map(|x| x + 30.0));
    let table = random.table(width, &[vec![0.0; width], outlier, offset].concat());
    let norm = Norm { weight: random.values(width, 2.0), bias: None, epsilon: 1e-6 };
    let name = format!("{kind:?} of zeros, an outlier and an offset").to_lowercase();
    Case::new(OpKind::Norm, name, &[3], |g| g.gather_outputs(g.norm(g.embed(table), kind, norm)))
}

fn rope(random: &mut Random, pairing: Pairing, head_len: usize, pairs: usize) -> Case {
    let rotation = |pair| Rotation { frequency: 1e4f32.powf(-(pair as f32) / pairs as f32), axis: pair % 4 };
    let growth = (pairs == 32).then_some(Growth { rate: 0.1, period: 8192 });
    let rope =
        Arc::new(Rope { head_len, pairing, rotations: (0..pairs).map(rotation).collect(), magnitude: 1.25, growth });
    let mut case = Case::new(OpKind::Rope, format!("{pairing:?}, {pairs} pairs in {head_len}"), &[1, ROWS], |g| {
        g.gather_outputs(g.rope(input(g, random, 3 * head_len, 1.0), &rope))
    });
    for (row, position) in (0..).zip(case.batches[1].positions_mut()) {
        *position = [row * 1999, row, 7, 100_000 - row];
    }
    case
}

fn gather(random: &mut Random) -> Case {
    let mut case = Case::new(OpKind::GatherRows, "some, all or none of each output".to_owned(), &[], |g| {
        g.gather_outputs(input(g, random, 20, 1.0))
    });
    let (logits, embeddings) = (Output::Logits, Output::Embeddings);
    let steps = [
        [(2..3, logits), (0..0, logits), (1..3, logits)],
        [(0..0, logits), (3..3, embeddings), (0..0, logits)],
        [(0..3, embeddings), (0..1, embeddings), (1..2, embeddings)],
        [(0..2, embeddings), (0..3, logits), (2..3, embeddings)],
    ];
    for step in steps {
        let mut batch = Batch::default();
        for (first, (outputs, wants)) in (0..).step_by(10).zip(step) {
            batch.push(Share { tokens: &[9, 4, 5].map(|token| first + token), outputs, wants, ..Share::default() });
        }
        case.batches.push(batch);
    }
    case
}

fn embed(random: &mut Random, by: Lookup, rows: usize) -> Case {
    let values = random.values(rows * 20, 1.0);
    let mut case = Case::new(OpKind::Embed, format!("by {by:?} from {rows} rows"), &[], |g| {
        g.gather_outputs(g.embed_by(by, random.table(20, &values)))
    });
    let mut batch = Batch::default();
    for (len, second_text) in [(9, Some(4)), (3, None), (5, Some(0))] {
        batch.push(Share { tokens: &vec![99; len], outputs: 0..len, second_text, ..Share::default() });
    }
    case.batches.push(batch);
    case
}
