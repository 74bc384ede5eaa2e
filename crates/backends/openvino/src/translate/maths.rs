//! The ops that work on each row by itself.

use chaski_graph::{Activation, Norm, NormKind, Op, Unary};

use super::{Context, Feed};
use crate::ir::{Kind, Port};

pub fn add(c: &Context) -> Option<Port> {
    Some(c.add(c.input(0), c.input(1)))
}

pub fn mul(c: &Context) -> Option<Port> {
    Some(c.multiply(c.input(0), c.input(1)))
}

pub fn glu(c: &Context) -> Option<Port> {
    let Op::Glu { activation, .. } = c.node.op else { return None };
    Some(c.multiply(activate(c, activation, c.input(0)), c.input(1)))
}

pub fn unary(c: &Context) -> Option<Port> {
    let (Op::Unary { function, .. }, x) = (&c.node.op, c.input(0)) else { return None };
    Some(match *function {
        Unary::Scale(factor) => c.scale(x, factor),
        Unary::SoftCap(cap) => c.scale(c.op("Tanh", &[c.scale(x, cap.recip())]), cap),
        Unary::Sigmoid => c.op("Sigmoid", &[x]),
        Unary::ExactGelu => c.layer(Kind("Gelu", 7), r#"approximation_mode="ERF""#, &[x]),
        Unary::Relu => c.op("ReLU", &[x]),
        Unary::Activation(activation) => activate(c, activation, x),
    })
}

pub fn activate(c: &Context, activation: Activation, x: Port) -> Port {
    match activation {
        Activation::Silu => c.layer(Kind("Swish", 4), "", &[x]),
        Activation::Gelu => c.layer(Kind("Gelu", 7), r#"approximation_mode="TANH""#, &[x]),
        Activation::QuickGelu => c.layer(Kind("Swish", 4), "", &[x, c.scalar(1.702)]),
    }
}

pub fn norm(c: &Context) -> Option<Port> {
    let Op::Norm { kind, norm: Norm { weight, bias, epsilon }, .. } = &c.node.op else { return None };
    let is_grouped = weight.len() < c.node.width;
    let x = if is_grouped { c.reshape(c.input(0), &[0, weight.len()]) } else { c.input(0) };
    let normal = match kind {
        // Spelled as the plugins recognise it.
        NormKind::Rms => {
            let mean_square = c.reduce("ReduceMean", c.op("Power", &[x, c.scalar(2.0)]), -1);
            let root = c.op("Sqrt", &[c.add(mean_square, c.scalar(*epsilon))]);
            c.multiply(x, c.op("Power", &[root, c.scalar(-1.0)]))
        }
        NormKind::Layer => {
            let data = format!(r#"eps="{epsilon}" normalize_variance="true" eps_mode="INSIDE_SQRT""#);
            c.layer(Kind("MVN", 6), &data, &[x, c.integers(&[-1])])
        }
    };
    let weighted = c.multiply(normal, c.floats(weight, &[1, weight.len()]));
    let result = bias.as_ref().map_or(weighted, |bias| c.add(weighted, c.floats(bias, &[1, bias.len()])));
    Some(if is_grouped { c.as_rows(result) } else { result })
}

/// The angles come from the host, since 16 bits could not hold a position.
pub fn rope(c: &Context) -> Option<Port> {
    let Op::Rope { rope, .. } = &c.node.op else { return None };
    let mut partners = Vec::from_iter(0..rope.head_len as i32);
    rope.pairs().for_each(|[first, second]| partners.swap(first, second));
    let heads = c.reshape(c.input(0), &[0, c.node.width / rope.head_len, rope.head_len]);
    let kept = c.multiply(heads, c.feed(Feed::Cosines(rope.clone())));
    let turned = c.multiply(c.gather(heads, c.integers(&partners), 2), c.feed(Feed::Sines(rope.clone())));
    Some(c.as_rows(c.add(kept, turned)))
}
