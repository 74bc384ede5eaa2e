//! Cases for the ops that read weights: `Embed` and `Linear`, alone and in the patterns that back ends fuse.

use chaski_gguf::BlockType;

use super::{Case, Random};
use crate::{Activation, Builder, Linear, OpKind, Unary, Value};

/// One row, every remainder of a tile of rows, and enough rows for the kernels meant for prefill.
const STEPS: [usize; 8] = [1, 2, 3, 4, 5, 7, 12, ROWS];
const ROWS: usize = 43;

/// A back end may round inputs to 8 bits, each by up to 1/254 of the largest. With evenly spread inputs the outputs'
/// errors then deviate by 1/254 of what the outputs do, and this allows four such deviations.
const INT8_TOLERANCE: f32 = 4.0 / 254.0;

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for block_type in BlockType::ALL {
        let block_len = block_type.block_len();
        let odd_width = 200usize.next_multiple_of(block_len) + 2 * block_len + block_len % 2;
        cases.push(Case::new(OpKind::Embed, block_type.to_string(), &[ROWS], |g| {
            g.gather_outputs(g.embed(random.matrix(block_type, ROWS, odd_width)))
        }));
        for (outputs, width) in [(16, block_len), (37, odd_width), (129, 512)] {
            cases.push(Case::new(OpKind::Linear, format!("{block_type} {outputs}x{width}"), &STEPS, |g| {
                let x = g.gather_outputs(exact_input(g, random, width));
                g.linear(x, linear(random, block_type, outputs, width, outputs == 37))
            }));
        }
        if block_type.coding().is_some() {
            cases.push(extremes(random, block_type));
            let mut case = Case::new(OpKind::Linear, format!("{block_type} of any input"), &STEPS, |g| {
                let values = [random.values((ROWS - 1) * 512, 3.0), vec![0.0; 512]].concat();
                let x = g.gather_outputs(g.embed(random.table(512, &values)));
                g.linear(x, linear(random, block_type, 64, 512, false))
            });
            case.tolerance = INT8_TOLERANCE;
            cases.push(case);
        }
    }
    cases.extend(fused(random));
    cases
}

fn exact_input(g: &Builder, random: &mut Random, width: usize) -> Value {
    let values = random.int8_values(ROWS, width);
    g.embed(random.table(width, &values))
}

fn linear(random: &mut Random, block_type: BlockType, outputs: usize, width: usize, bias: bool) -> Linear {
    Linear { weight: random.matrix(block_type, outputs, width), bias: bias.then(|| random.values(outputs, 1.0)) }
}

/// The largest weights against the largest inputs, where 16-bit sums would saturate.
fn extremes(random: &mut Random, block_type: BlockType) -> Case {
    Case::new(OpKind::Linear, format!("{block_type} at its extremes"), &STEPS, |g| {
        let values = Vec::from_iter((0..ROWS * 256).map(|index| if index / 256 % 2 == 0 { 127.0 } else { -127.0 }));
        let x = g.gather_outputs(g.embed(random.table(256, &values)));
        g.linear(x, Linear { weight: random.extreme_matrix(block_type, 256), bias: None })
    })
}

fn fused(random: &mut Random) -> Vec<Case> {
    use BlockType::*;
    let mut cases = Vec::new();
    for (types, activation) in
        [([Q4_K, Q6_K], Activation::Silu), ([Q8_0, Q4_K], Activation::Gelu), ([F16, Q5_0], Activation::Silu)]
    {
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
    for function in [Unary::ExactGelu, Unary::TANH] {
        cases.push(Case::new(OpKind::Linear, format!("with {function:?}"), &STEPS, |g| {
            let x = g.gather_outputs(exact_input(g, random, 32));
            g.unary(g.linear(x, linear(random, F16, 75, 32, true)), function)
        }));
    }
    cases.push(Case::new(OpKind::Linear, "with a residual".to_owned(), &STEPS, |g| {
        let x = exact_input(g, random, 96);
        g.gather_outputs(g.add(x, g.linear(x, linear(random, Q4_0, 96, 96, true))))
    }));
    cases
}
