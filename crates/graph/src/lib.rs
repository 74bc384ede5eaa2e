//! What models and back ends agree on: the [`Graph`], the [`Batch`] and the [`Backend`] trait, with a scalar
//! [`Interpreter`] that defines each op, and the [`cases`] that hold every other back end to it.
//!
//! Internal to chaski: this API may change in any release.

mod adapter;
mod backend;
mod batch;
mod builder;
mod cache_type;
pub mod cases;
mod choices;
mod division;
mod graph;
mod interpreter;
mod media;
mod ops;
mod pages;
mod part;
pub mod plan;
mod relay;
mod share;

pub use adapter::Update;
pub use backend::{Backend, Error, Outputs, Result};
pub use batch::{Batch, Output, Position, Sequence, Token};
pub use builder::{Builder, Linear, Norm};
pub use cache_type::{CacheType, CacheTypes};
pub use choices::{Pooling, UnknownChoice};
pub use division::{Division, Mailbox, Role, Side};
pub use graph::{Graph, Node, Rows, Value};
pub use interpreter::Interpreter;
pub use media::{Layout, Media, Pass};
pub use ops::{
    Activation, Attention, Conv, Delta, DistanceBias, Experts, Groups, Growth, Lookup, NormKind, Offsets, Op, OpKind,
    Pairing, Reach, Rope, Rotation, Routing, Scoring, Stack, Unary,
};
pub use pages::{PAGE_LEN, PageId, PageKind, Snapshot};
pub use part::Part;
pub use relay::Relay;
pub use share::{Given, Share};
