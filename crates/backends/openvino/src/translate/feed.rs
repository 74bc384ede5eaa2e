//! The inputs of a model: all that a step's batch says, as tensors.

use std::sync::Arc;

use chaski_graph::{Lookup, Reach, Rope, Rows};

use crate::weights::Element;

/// The sizes of a model's inputs, padding included. In a model that takes any, they are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub rows: usize,
    pub given: usize,
    pub outputs: usize,
    /// By [`Output`](chaski_graph::Output).
    pub wanting: [usize; 2],
    /// The places in the cache of [`Reach::Past`], with those that the run fills.
    pub past: usize,
    /// Likewise of [`Reach::Memory`].
    pub memory: usize,
}

impl Sizes {
    pub fn count(&self, rows: Rows) -> usize {
        match rows {
            Rows::All => self.rows,
            Rows::Given => self.given,
            Rows::Merged(count) => self.rows / count,
            Rows::Outputs => self.outputs,
            Rows::Wanting(output) => self.wanting[output as usize],
        }
    }

    /// How many keys attention has.
    pub fn columns(&self, reach: Reach) -> usize {
        match reach {
            Reach::Past => self.past,
            Reach::Memory => self.memory,
            Reach::Sequence | Reach::Span => self.rows,
        }
    }
}

/// One array of a cache that is an input: a layer's keys or values, or their scales. It is `[1, heads, places, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    /// Its number among the model's planes.
    pub index: usize,
    pub reach: Reach,
    pub element: Element,
    pub heads: usize,
    pub width: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// For each row, its row in a table of `len`.
    Lookups {
        by: Lookup,
        len: usize,
    },
    /// The first columns of the given rows.
    Given {
        width: usize,
    },
    /// For each row, its index among the given rows and those that follow them: its own rest, or one row of zeros.
    Sources {
        has_rest: bool,
    },
    /// The indices of some rows among their parent's.
    Picks(Rows),
    /// An adapter's scale for each of some rows.
    Scales {
        rows: Rows,
        adapter: usize,
    },
    /// For each row, the factor on each value of a head.
    Cosines(Arc<Rope>),
    /// And the factor on the other value of its pair.
    Sines(Arc<Rope>),
    /// Zero for each key that a row sees, and otherwise minus infinity. All rows come `repeats` times.
    Mask {
        reach: Reach,
        window: Option<usize>,
        repeats: usize,
    },
    /// For each row and each key that it sees, which of a head's [terms](chaski_graph::DistanceBias::terms) the pair has.
    Distances {
        reach: Reach,
        farthest: usize,
    },
    /// For each new key, its place in the planes.
    Places(Reach),
    Plane(Plane),
    /// A zero. The plugins fuse attention with its variables only if a beam search could reorder those.
    Beam,
}

impl Feed {
    pub fn element(&self) -> Element {
        match self {
            Self::Lookups { .. }
            | Self::Sources { .. }
            | Self::Picks(_)
            | Self::Distances { .. }
            | Self::Places(_)
            | Self::Beam => Element::I32,
            Self::Given { .. } | Self::Scales { .. } | Self::Cosines(_) | Self::Sines(_) | Self::Mask { .. } => {
                Element::F32
            }
            Self::Plane(plane) => plane.element,
        }
    }

    pub fn shape(&self, sizes: &Sizes) -> Vec<usize> {
        match self {
            Self::Places(Reach::Memory) => vec![sizes.given],
            Self::Lookups { .. } | Self::Sources { .. } | Self::Places(_) => vec![sizes.rows],
            Self::Given { width } => vec![sizes.given, *width],
            Self::Picks(rows) => vec![sizes.count(*rows)],
            Self::Scales { rows, .. } => vec![sizes.count(*rows), 1],
            Self::Cosines(rope) | Self::Sines(rope) => vec![sizes.rows, 1, rope.head_len],
            Self::Mask { reach, repeats, .. } => vec![1, 1, repeats * sizes.rows, sizes.columns(*reach)],
            Self::Distances { reach, .. } => vec![sizes.rows, sizes.columns(*reach)],
            Self::Plane(plane) => vec![1, plane.heads, sizes.columns(plane.reach), plane.width],
            Self::Beam => vec![1],
        }
    }
}
