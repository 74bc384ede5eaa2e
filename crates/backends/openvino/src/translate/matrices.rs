//! The ops that read matrices, in the pattern that OpenVINO keeps compressed.

use chaski_gguf::{BlockType, Tensor};
use chaski_graph::{Lookup, Op, Output, Rows, Update};

use super::{Context, Feed};
use crate::ir::Port;
use crate::weights::{Element, Form, Matrix};

pub fn embed(c: &Context) -> Option<Port> {
    let Op::Embed { table, by } = &c.node.op else { return None };
    let rows = c.feed(Feed::Lookups { by: *by, len: table.rows() });
    // The other tables are small, and no kernel multiplies by them.
    let is_kept = *by != Lookup::Token && table.block_type().coding().is_none();
    let form = if is_kept { Form::Floats(table.block_type()) } else { c.session.recipe.policy.form(table, true) };
    Some(c.gather(matrix(c, table, form), rows, 0))
}

pub fn linear(c: &Context) -> Option<Port> {
    let Op::Linear { linear, updates, .. } = &c.node.op else { return None };
    let form = c.session.recipe.policy.form(&linear.weight, c.node.rows == Rows::Wanting(Output::Logits));
    let product = c.matmul(c.input(0), matrix(c, &linear.weight, form), true);
    let biased = linear.bias.as_ref().map_or(product, |bias| c.add(product, c.floats(bias, &[1, bias.len()])));
    Some(updates.iter().fold(biased, |sum, update| c.add(sum, change(c, update))))
}

/// What an update adds. Its matrices are small, so they are never rounded anew.
fn change(c: &Context, &Update { adapter, ref down, ref up, factor }: &Update) -> Port {
    let [down, up] = [down, up].map(|tensor| {
        let float = if tensor.block_type().coding().is_some() { BlockType::F32 } else { tensor.block_type() };
        matrix(c, tensor, Form::Floats(float))
    });
    let scales = c.scale(c.feed(Feed::Scales { rows: c.node.rows, adapter }), factor);
    c.matmul(c.multiply(c.matmul(c.input(0), down, true), scales), up, true)
}

/// In f32, of the shape `[rows, width]`.
fn matrix(c: &Context, tensor: &Tensor, form: Form) -> Port {
    let Matrix { values, scales, zeros, .. } = c.weights.borrow_mut().matrix(tensor, form);
    let shape = [tensor.rows(), tensor.width()];
    let (Form::Codes(codes), Some(scales)) = (form, scales) else {
        let floats = c.constant(values, &shape);
        return if values.element == Element::F32 { floats } else { c.decompress(floats) };
    };
    let groups = tensor.width() / codes.group_len;
    let grouped = |region, len| {
        let shape = if groups == 1 { &[tensor.rows(), len][..] } else { &[tensor.rows(), groups, len] };
        let constant = c.constant(region, shape);
        if region.element == codes.scale { constant } else { c.convert(constant, codes.scale) }
    };
    let values = grouped(values, codes.group_len);
    let scaled = c.multiply(zeros.map_or(values, |zeros| c.subtract(values, grouped(zeros, 1))), grouped(scales, 1));
    let flat = if groups == 1 { scaled } else { c.reshape(scaled, &shape) };
    if codes.scale == Element::F32 { flat } else { c.convert(flat, Element::F32) }
}
