//! Chooses experts, and runs only the chosen.

use chaski_graph::{Experts, Groups, Op, Routing, Scoring, Stack};

use super::maths::activate;
use super::{Context, matrices};
use crate::ir::{Kind, Port};
use crate::weights::Element;

/// The merit that stands for NaN, and the lower one of an expert whose group is not chosen. Both fit f16, even in a sum.
const LOWEST: f32 = -1e4;
const BARRED: f32 = -3e4;

pub fn route(c: &Context) -> Option<Port> {
    let Op::Route { routing, .. } = &c.node.op else { return None };
    let count = routing.factors.len();
    let scores = match routing.scoring {
        Scoring::Softmax => c.layer(Kind("SoftMax", 1), r#"axis="1""#, &[c.input(0)]),
        Scoring::Sigmoid => c.op("Sigmoid", &[c.input(0)]),
    };
    let merits = routing.bias.as_ref().map_or(scores, |bias| c.add(scores, c.floats(bias, &[1, count])));
    let merits = c.finite_or(merits, -LOWEST, LOWEST);
    let merits = routing.groups.map_or(merits, |groups| in_best_groups(c, merits, count, groups));
    let [_, chosen] = c.top_k(merits, routing.chosen, 1);

    let mut weights = c.layer(Kind("GatherElements", 6), r#"axis="1""#, &[scores, chosen]);
    if routing.normalizes {
        weights = c.op("Divide", &[weights, c.add(c.reduce("ReduceSum", weights, 1), c.scalar(Routing::LEAST_SUM))]);
    }
    let factors = c.gather(c.floats(&routing.factors, &[count]), chosen, 0);
    Some(c.concat(&[c.convert(chosen, Element::F32), c.multiply(weights, factors)], 1))
}

fn in_best_groups(c: &Context, merits: Port, experts: usize, Groups { count, chosen, judged_by }: Groups) -> Port {
    let grouped = c.reshape(merits, &[0, count, experts / count]);
    let [best, _] = c.top_k(grouped, judged_by, 2);
    let [_, open] = c.top_k(c.reshape(c.reduce("ReduceSum", best, 2), &[0, 1, count]), chosen, 2);
    let is_open = c.reduce("ReduceLogicalOr", c.op("Equal", &[open, column_of_indices(c, count)]), 2);
    c.reshape(c.op("Select", &[is_open, grouped, c.scalar(BARRED)]), &[0, experts])
}

/// Each row becomes one for each of its choices. Sorted by expert, those are what `GroupedMatMul` takes.
pub fn experts(c: &Context) -> Option<Port> {
    let Op::Experts { route, experts, .. } = &c.node.op else { return None };
    let Experts { gate, up, down, activation, limit, gate_scales } = &**experts;
    let (chosen, width) = (c.session.graph[*route].width / 2, c.node.width);

    let choices = c.reshape(c.convert(c.slice(c.input(1), 1, 0..chosen), Element::I32), &[0]);
    let [owners, order] = c.sort(choices);
    let is_reached = c.convert(c.op("LessEqual", &[choices, column_of_indices(c, down.count)]), Element::I32);
    let ends = c.reshape(c.reduce("ReduceSum", is_reached, 1), &[down.count]);

    let project = |x, stack| matrices::by_stack(c, x, stack, Some(ends));
    let finish = |product, stack: &Stack| {
        let own = c.slice(product, 1, stack.rows.clone());
        let biases = stack.bias.as_ref().map(|bias| c.floats(bias, &[stack.count, stack.rows.len()]));
        biases.map_or(own, |biases| c.add(own, c.gather(biases, owners, 0)))
    };
    let x = c.gather(c.as_rows(c.op("Tile", &[c.input(0), c.integers(&[1, chosen as i32])])), order, 0);
    let gates = project(x, gate);
    let ups = if *up.tensor == *gate.tensor { gates } else { project(x, up) };
    let (mut gates, mut ups) = (finish(gates, gate), finish(ups, up));
    if let Some(scales) = gate_scales {
        gates = c.multiply(gates, c.gather(c.floats(scales, &[gate.count, 1]), owners, 0));
    }
    if let Some(limit) = *limit {
        gates = c.op("Minimum", &[gates, c.scalar(limit)]);
        ups = c.add(c.clamp(ups, -limit, limit), c.scalar(1.0));
    }
    let results = finish(project(c.multiply(activate(c, *activation, gates), ups), down), down);

    let [_, places] = c.sort(order);
    let results = c.reshape(c.gather(results, places, 0), &[0, chosen, width]);
    let weights = c.reshape(c.slice(c.input(1), 1, chosen..2 * chosen), &[0, chosen, 1]);
    Some(c.as_rows(c.reduce("ReduceSum", c.multiply(results, weights), 1)))
}

/// From zero on, in the shape `[len, 1]`.
fn column_of_indices(c: &Context, len: usize) -> Port {
    c.reshape(c.integers(&Vec::from_iter(0..len as i32)), &[len, 1])
}
