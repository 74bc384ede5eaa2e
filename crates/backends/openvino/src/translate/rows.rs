//! The ops that move rows and columns.

use chaski_graph::{Op, Rows};

use super::{Context, Feed};
use crate::ir::Port;

pub fn input(c: &Context) -> Option<Port> {
    let Op::Input { first } = c.node.op else { return None };
    Some(c.slice(c.feed(Feed::Given { width: c.session.graph.given_width() }), 1, first..first + c.node.width))
}

pub fn scatter(c: &Context) -> Option<Port> {
    let (Op::ScatterRows { rest, .. }, width) = (&c.node.op, c.node.width) else { return None };
    let others = if rest.is_some() { c.input(1) } else { c.floats(&vec![0.0; width], &[1, width]) };
    Some(c.gather(c.concat(&[c.input(0), others], 0), c.feed(Feed::Sources { has_rest: rest.is_some() }), 0))
}

pub fn gather(c: &Context) -> Option<Port> {
    Some(c.gather(c.input(0), c.feed(Feed::Picks(c.node.rows)), 0))
}

/// A run's rows are padded to a multiple of what is merged.
pub fn regroup(c: &Context) -> Option<Port> {
    Some(c.as_rows(c.input(0)))
}

pub fn pool(c: &Context) -> Option<Port> {
    let Rows::Merged(count) = c.node.rows else { return None };
    Some(c.as_rows(c.reduce("ReduceMean", c.reshape(c.input(0), &[0, count, c.node.width]), 1)))
}

pub fn slice(c: &Context) -> Option<Port> {
    let Op::Slice { heads, first, .. } = c.node.op else { return None };
    Some(c.as_rows(c.slice(c.input_heads(0, heads), 2, first..first + c.node.width / heads)))
}

pub fn concat(c: &Context) -> Option<Port> {
    let Op::Concat { heads, .. } = c.node.op else { return None };
    Some(c.as_rows(c.concat(&[c.input_heads(0, heads), c.input_heads(1, heads)], 2)))
}
