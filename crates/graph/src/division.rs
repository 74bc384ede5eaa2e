//! Divides a graph between two back ends. Each gets all of it, with a [`Role`] on every node that says whose it is.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Graph, Node, Op, Reach, Value};

/// One of the two back ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The CPU.
    Host,
    /// The accelerator.
    Device,
}

/// What a back end has to do with a node.
#[derive(Clone, Debug, Default)]
pub enum Role {
    /// It computes it.
    #[default]
    Own,
    /// It computes it, and the other side reads it.
    Sent(Mailbox),
    /// The other side computes it, and this one reads it.
    Received(Mailbox),
    /// Nothing.
    Absent,
}

impl Role {
    /// Whether this back end computes the node.
    pub fn is_own(&self) -> bool {
        matches!(self, Self::Own | Self::Sent(_))
    }
}

/// Holds a value's rows between one side's turn and the other's.
#[derive(Clone, Debug, Default)]
pub struct Mailbox(Arc<Mutex<Vec<f32>>>);

impl Mailbox {
    /// The rows, one after the other. Stale values may follow them.
    pub fn open(&self) -> MutexGuard<'_, Vec<f32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A graph as each side loads it, and the order in which they work.
pub struct Division {
    /// By [`Side`].
    pub graphs: [Graph; 2],
    /// The runs of nodes that one side has.
    pub turns: Vec<(Side, Range<usize>)>,
}

impl Graph {
    /// Gives each node to a side.
    pub fn divide(&self, side_of: impl Fn(Value, &Node) -> Side) -> Division {
        let sides = Vec::from_iter(self.nodes().map(|(value, node)| side_of(value, node)));
        let mut crosses = vec![false; sides.len()];
        for (node, side) in self.nodes.iter().zip(&sides) {
            node.op.inputs().iter().for_each(|input| crosses[input.index()] |= sides[input.index()] != *side);
        }

        let mut division = Division { graphs: [self.clone(), self.clone()], turns: Vec::new() };
        // What is sent in one turn is taken in the next, so a side fills the same mailboxes in each of its turns.
        let mut mailboxes: [Vec<Mailbox>; 2] = Default::default();
        for run in sides.chunk_by(|a, b| a == b) {
            let (side, start) = (run[0], division.turns.last().map_or(0, |(_, nodes)| nodes.end));
            let (own, other, nodes) = (side as usize, 1 - side as usize, start..start + run.len());
            nodes.clone().for_each(|index| division.graphs[other].nodes[index].role = Role::Absent);
            for (sent, index) in nodes.clone().filter(|&index| crosses[index]).enumerate() {
                if sent == mailboxes[own].len() {
                    mailboxes[own].push(Mailbox::default());
                }
                division.graphs[own].nodes[index].role = Role::Sent(mailboxes[own][sent].clone());
                division.graphs[other].nodes[index].role = Role::Received(mailboxes[own][sent].clone());
            }
            division.turns.push((side, nodes));
        }
        division
    }

    /// The first node of each layer. A layer has one self-attention or convolution, and starts where the least is handed on to it.
    pub fn layer_starts(&self) -> Vec<usize> {
        let mut last_reader = Vec::from_iter(0..self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            node.op.inputs().iter().for_each(|input| last_reader[input.index()] = index);
        }
        let mut live_width = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            live_width[index + 1..last_reader[index] + 1].iter_mut().for_each(|width| *width += node.width);
        }
        let is_layer = |&index: &usize| match self.nodes[index].op {
            Op::Attention { attention, .. } => attention.reach != Reach::Memory,
            Op::CausalConv { .. } => true,
            _ => false,
        };
        let mut earliest = 0;
        let start = |attention: usize| {
            let candidates = std::mem::replace(&mut earliest, attention + 1)..=attention;
            candidates.rev().min_by_key(|&index| live_width[index]).expect("the attention itself is one")
        };
        (0..self.nodes.len()).filter(is_layer).map(start).collect()
    }
}
