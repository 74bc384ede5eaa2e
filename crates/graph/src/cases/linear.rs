//! Cases for the ops that read weights: `Embed` and `Linear`, alone and in the patterns that back ends fuse.

use chaski_gguf::BlockType;

use super::{Case, Random};
use crate::{Activation, Batch, Builder, Linear, OpKind, Share, Unary, Value};

/// One row, every remainder of a tile of rows, and enough rows for the kernels meant for prefill.
const STEPS: [usize; 8] = [1, 2, 3, 4, 5, 7, 12, ROWS];
pub const ROWS: usize = 43;

/// A back end may round inputs to 8 bits, each by up to 1/254 of the largest. With evenly spread inputs the outputs'
/// errors then deviate by 1/254 of what the outputs do, and this allows four such deviations.
pub const INT8_TOLERANCE: f32 = 4.0 / 254.0;

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for block_type in BlockType::ALL {
        let block_len = block_type.block_len();
        let odd_width = 200usize.next_multiple_of(block_len) + 2 * block_len + block_len % 2;
        cases.push(Case::new(OpKind::Embed, block_type.to_string(), &[ROWS], |g| {
            g.gather_outputs(g.embed(random.matrix(block_type, ROWS, odd_width)))
        }));
        // The types that are only read get fewer cases: apart from their decoding, back ends treat them as the others.
        let is_writable = BlockType::WRITABLE.contains(&block_type);
        let shapes = [(37, odd_width), (16, block_len), (129, 512)];
        for &(outputs, width) in &shapes[..if is_writable { shapes.len() } else { 1 }] {
            cases.push(Case::new(OpKind::Linear, format!("{block_type} {outputs}x{width}"), &STEPS, |g| {
                let x = g.gather_outputs(exact_input(g, random, width));
                g.linear(x, linear(random, block_type, outputs, width, outputs == 37))
            }));
        }
        if is_writable {
            cases.extend([one_output, long_rows, many_rows, any_input].map(|case| case(random, block_type)));
            if block_type.coding().is_some() {
                cases.extend([extremes, faint].map(|case| case(random, block_type)));
            }
        }
    }
    cases.extend([long_rows, many_rows, any_input, extremes, faint].map(|case| case(random, BlockType::IQ4_XS)));
    cases.extend([long_rows, faint].map(|case| case(random, BlockType::MXFP4)));
    cases.extend(fused(random));
    cases
}

pub fn exact_input(g: &Builder, random: &mut Random, width: usize) -> Value {
    let values = random.int8_values(ROWS, width);
    g.embed(random.table(width, &values))
}

pub fn linear(random: &mut Random, block_type: BlockType, outputs: usize, width: usize, bias: bool) -> Linear {
    Linear { weight: random.matrix(block_type, outputs, width), bias: bias.then(|| random.values(outputs, 1.0)) }
}

fn any_input(random: &mut Random, block_type: BlockType) -> Case {
    let mut case = Case::new(OpKind::Linear, format!("{block_type} of any input"), &STEPS, |g| {
        let values = [random.values((ROWS - 1) * 512, 3.0), vec![0.0; 512]].concat();
        let x = g.gather_outputs(g.embed(random.table(512, &values)));
        g.linear(x, linear(random, block_type, 64, 512, false))
    });
    if block_type.coding().is_some() {
        case.tolerance = INT8_TOLERANCE;
    }
    case
}

/// As a classifier has. A lone sum may cancel to nearly zero, so its error is measured beside those of others.
fn one_output(random: &mut Random, block_type: BlockType) -> Case {
    Case::new(OpKind::Linear, format!("{block_type} 1x256"), &STEPS, |g| {
        let x = g.gather_outputs(exact_input(g, random, 256));
        let [lone, others] = [1, 15].map(|outputs| g.linear(x, linear(random, block_type, outputs, 256, false)));
        g.concat(lone, others)
    })
}

/// As long as those of a real feed-forward layer, and an odd number of the largest blocks.
fn long_rows(random: &mut Random, block_type: BlockType) -> Case {
    let (rows, width) = (3, 19 * 256);
    Case::new(OpKind::Linear, format!("{block_type} 17x{width}"), &[1, rows], |g| {
        let values = random.int8_values(rows, width);
        let x = g.gather_outputs(g.embed(random.table(width, &values)));
        g.linear(x, linear(random, block_type, 17, width, false))
    })
}

/// More rows than one task takes, and then none, as in a stretch of a prompt that asks for no logits.
fn many_rows(random: &mut Random, block_type: BlockType) -> Case {
    let (rows, width) = (201, block_type.block_len().max(32));
    let mut case = Case::new(OpKind::Linear, format!("{block_type} of {rows} rows, and of none"), &[rows], |g| {
        let values = random.int8_values(rows, width);
        let x = g.gather_outputs(g.embed(random.table(width, &values)));
        g.linear(x, linear(random, block_type, 33, width, true))
    });
    let mut silent = Batch::default();
    silent.push(Share { tokens: &[0, 1], ..Share::default() });
    case.batches.push(silent);
    case
}

/// The largest weights against the largest inputs, where 16-bit sums would saturate.
fn extremes(random: &mut Random, block_type: BlockType) -> Case {
    Case::new(OpKind::Linear, format!("{block_type} at its extremes"), &STEPS, |g| {
        let values = Vec::from_iter((0..ROWS * 256).map(|index| if index / 256 % 2 == 0 { 127.0 } else { -127.0 }));
        let x = g.gather_outputs(g.embed(random.table(256, &values)));
        g.linear(x, Linear { weight: random.extreme_matrix(block_type, 256), bias: None })
    })
}

/// Some hardware takes subnormal numbers for zero.
fn faint(random: &mut Random, block_type: BlockType) -> Case {
    Case::new(OpKind::Linear, format!("{block_type} with subnormal scales"), &[1, 7], |g| {
        let x = g.gather_outputs(exact_input(g, random, 256));
        g.linear(x, Linear { weight: random.faint_matrix(block_type, 16, 256), bias: None })
    })
}

fn fused(random: &mut Random) -> Vec<Case> {
    use BlockType::*;
    let mut cases = Vec::new();
    for (types, activation) in [
        ([Q4_K, Q6_K], Activation::Silu),
        ([Q8_0, Q4_K], Activation::Gelu),
        ([F16, Q5_0], Activation::Silu),
        ([Q4_0, BF16], Activation::QuickGelu),
    ] {
        let mut case = |name: &str, finish: &dyn Fn(&Builder, Value, Value) -> Value| {
            cases.push(Case::new(OpKind::Linear, format!("{} and {} {name}", types[0], types[1]), &STEPS, |g| {
                let x = g.gather_outputs(exact_input(g, random, 256));
                let [a, b] = types.map(|block_type| g.linear(x, linear(random, block_type, 75, 256, true)));
                finish(g, a, b)
            }));
        };
        case("gated", &|g, a, b| g.glu(a, b, activation));
        case("gated, with the gate used again", &|g, a, b| g.add(g.glu(a, b, activation), a));
        case("gated by itself", &|g, a, b| g.add(g.glu(b, b, activation), a));
        case("summed", &|g, a, b| g.add(a, b));
        case("summed twice", &|g, a, b| g.add(g.add(b, b), a));
    }
    let activations = [Activation::Silu, Activation::Gelu, Activation::QuickGelu].map(Unary::Activation);
    for function in [Unary::ExactGelu, Unary::TANH, Unary::Sigmoid, Unary::Scale(-1.7)].into_iter().chain(activations) {
        cases.push(Case::new(OpKind::Linear, format!("with {function:?}"), &STEPS, |g| {
            let x = g.gather_outputs(exact_input(g, random, 32));
            g.unary(g.linear(x, linear(random, F16, 75, 32, true)), function)
        }));
    }
    cases.push(Case::new(OpKind::Linear, "five of one input".to_owned(), &STEPS, |g| {
        let x = g.gather_outputs(exact_input(g, random, 256));
        let shapes = [(Q4_K, 96), (Q8_0, 17), (Q6_K, 33), (F16, 5), (Q4_1, 64)];
        let results = shapes.map(|(block_type, outputs)| g.linear(x, linear(random, block_type, outputs, 256, false)));
        results.into_iter().reduce(|a, b| g.concat(a, b)).expect("there are five")
    }));
    cases.push(Case::new(OpKind::Linear, "with a residual".to_owned(), &STEPS, |g| {
        let x = exact_input(g, random, 96);
        g.gather_outputs(g.add(x, g.linear(x, linear(random, Q4_0, 96, 96, true))))
    }));
    cases
}
