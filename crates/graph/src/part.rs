//! Cuts a long step into parts, so that other work can be done in between.

use std::ops::Range;

use crate::{Batch, Graph, Op, Rows};

/// Fewer rows of attention would not keep the threads busy.
const FEWEST_ROWS: usize = 192;

/// Some of a step's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The nodes that run.
    pub nodes: Range<usize>,
    /// The rows that attention without a cache is run for, since its work grows with the square of their number.
    /// If they are not all, the part has just that node. A back end may always run it for more.
    pub rows: Range<usize>,
}

impl Part {
    /// All of a step.
    pub const WHOLE: Self = Self { nodes: 0..usize::MAX, rows: 0..usize::MAX };
    /// What comes before the first part.
    pub const START: Self = Self { nodes: 0..0, rows: 0..usize::MAX };

    /// Whether the step is over with it.
    pub fn is_last(&self, graph: &Graph, batch: &Batch) -> bool {
        self.nodes.end >= graph.nodes().len() && self.rows.end >= batch.count(Rows::All)
    }

    /// The part after one that is not the last. It keeps within `budget` multiplications as far as it can.
    pub fn next(&self, graph: &Graph, batch: &Batch, budget: u64) -> Self {
        let all_rows = batch.count(Rows::All);
        let (first, first_row) =
            if self.rows.end < all_rows { (self.nodes.start, self.rows.end) } else { (self.nodes.end, 0) };
        let mut nodes = graph.nodes().zip(graph.work(batch)).skip(first);
        let ((_, node), work) = nodes.next().expect("a node is left");
        let is_divisible = matches!(&node.op, Op::Attention { attention, .. } if !attention.reach.is_cached());
        if first_row > 0 || is_divisible && work > budget {
            let rows = (budget / (work / all_rows as u64)).min(all_rows as u64) as usize;
            return Self { nodes: first..first + 1, rows: first_row..first_row + rows.max(FEWEST_ROWS) };
        }
        let totals = nodes.scan(work, |total, (_, work)| {
            *total += work;
            Some(*total)
        });
        Self { nodes: first..first + 1 + totals.take_while(|&total| total <= budget).count(), ..Self::WHOLE }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Attention, Builder, Reach};

    #[test]
    fn parts_are_as_large_as_their_budgets_allow() {
        // Each of the four other nodes is 1000 multiplications, and attention is 2000 for each row.
        let g = Builder::default();
        let x = g.scatter(g.input(0..1), None);
        let x = g.attention(x, x, x, Attention { reach: Reach::Sequence, ..Attention::causal(1, 1, 1, 1) });
        let x = g.add(x, g.add(x, x));
        let (graph, batch) = (g.finish([x]), Batch::of_values(vec![0.0; 1000], &[[0; 4]; 1000], &[]));
        let mut part = Part::START;
        for (budget, nodes, rows) in [
            (600_000, 0..2, 0..usize::MAX),
            (600_000, 2..3, 0..300),
            (1, 2..3, 300..492),
            (u64::MAX, 2..3, 492..1492),
            (1999, 3..4, 0..usize::MAX),
            (0, 4..5, 0..usize::MAX),
        ] {
            assert!(!part.is_last(&graph, &batch));
            part = part.next(&graph, &batch, budget);
            assert_eq!(part, Part { nodes, rows });
        }
        assert!(part.is_last(&graph, &batch));
        assert_eq!(Part::START.next(&graph, &batch, 2_004_000).nodes, 0..5);
    }
}
