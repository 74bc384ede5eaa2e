//! The ops that read matrices, in the pattern that OpenVINO keeps compressed.

use chaski_gguf::Tensor;
use chaski_graph::{Lookup, Op, Output, Rows, Stack, Update};

use super::{Context, Feed};
use crate::ir::{Kind, Port};
use crate::weights::{Element, Form, Matrix};

pub fn embed(c: &Context) -> Option<Port> {
    let Op::Embed { table, by } = &c.node.op else { return None };
    let rows = c.feed(Feed::Lookups { by: *by, len: table.rows() });
    // The other tables are small, and no kernel multiplies by them.
    let (policy, is_kept) = (c.session.recipe.policy, *by != Lookup::Token && table.block_type().coding().is_none());
    let form = if is_kept { policy.lossless(table) } else { policy.form(table, true) };
    Some(c.gather(matrix(c, table, form), rows, 0))
}

pub fn linear(c: &Context) -> Option<Port> {
    let Op::Linear { linear, updates, .. } = &c.node.op else { return None };
    // A router is small, and rounding it would change which experts run.
    let is_router =
        c.session.graph.nodes().any(|(_, node)| matches!(node.op, Op::Route { logits, .. } if logits == c.value));
    let (policy, is_head) = (c.session.recipe.policy, c.node.rows == Rows::Wanting(Output::Logits));
    let form = if is_router { policy.lossless(&linear.weight) } else { policy.form(&linear.weight, is_head) };
    let product = c.matmul(c.input(0), matrix(c, &linear.weight, form), true);
    let biased = linear.bias.as_ref().map_or(product, |bias| c.add(product, c.floats(bias, &[1, bias.len()])));
    Some(updates.iter().fold(biased, |sum, update| c.add(sum, change(c, update))))
}

pub fn head_linear(c: &Context) -> Option<Port> {
    let Op::HeadLinear { stack, .. } = &c.node.op else { return None };
    let products = by_stack(c, c.transpose(c.input_heads(0, stack.count), &[1, 0, 2]), stack, None);
    Some(c.as_rows(c.transpose(c.slice(products, 2, stack.rows.clone()), &[1, 0, 2])))
}

/// Projects each part of `x` by its own run of the stack's tensor, whole. The parts are the rows up to each of `ends`, or
/// else `x` is `[count, rows, width]`. A batched `MatMul` would hold the weights in f32.
pub fn by_stack(c: &Context, x: Port, Stack { tensor, count, .. }: &Stack, ends: Option<Port>) -> Port {
    let weights = shaped(c, tensor, c.session.recipe.policy.form(tensor, false), &[*count, tensor.rows() / count]);
    c.layer(Kind("GroupedMatMul", 17), "", &Vec::from_iter([x, weights].into_iter().chain(ends)))
}

/// What an update adds. Its matrices are small, so they are never rounded anew.
fn change(c: &Context, &Update { adapter, ref down, ref up, factor }: &Update) -> Port {
    let [down, up] = [down, up].map(|tensor| matrix(c, tensor, Form::floats(tensor.block_type())));
    let scales = c.scale(c.feed(Feed::Scales { rows: c.node.rows, adapter }), factor);
    c.matmul(c.multiply(c.matmul(c.input(0), down, true), scales), up, true)
}

/// In f32, of the shape `[rows, width]`.
fn matrix(c: &Context, tensor: &Tensor, form: Form) -> Port {
    shaped(c, tensor, form, &[tensor.rows()])
}

/// The same, with these dimensions in place of the rows.
fn shaped(c: &Context, tensor: &Tensor, form: Form, rows: &[usize]) -> Port {
    let Matrix { values, scales, zeros, .. } = c.weights.borrow_mut().matrix(tensor, form);
    let shape = [rows, &[tensor.width()]].concat();
    let (Form::Codes(codes), Some(scales)) = (form, scales) else {
        let floats = c.constant(values, &shape);
        return if values.element == Element::F32 { floats } else { c.decompress(floats) };
    };
    let groups = tensor.width() / codes.group_len;
    let grouped = |region, len| {
        let row = if groups == 1 { &[len][..] } else { &[groups, len] };
        let constant = c.constant(region, &[rows, row].concat());
        if region.element == codes.scale { constant } else { c.convert(constant, codes.scale) }
    };
    let values = grouped(values, codes.group_len);
    let scaled = c.multiply(zeros.map_or(values, |zeros| c.subtract(values, grouped(zeros, 1))), grouped(scales, 1));
    let flat = if groups == 1 { scaled } else { c.reshape(scaled, &shape) };
    if codes.scale == Element::F32 { flat } else { c.convert(flat, Element::F32) }
}
