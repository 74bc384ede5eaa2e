//! The ops by name, for the op tests.

use crate::{Op, named};

macro_rules! op_kinds {
    ($($variant:ident = $name:literal),*) => {
        /// An [`Op`] without its fields, or the selection of the [best](crate::Share::best) logits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the ops are documented")]
        pub enum OpKind { $($variant,)* TopK }
        named!(OpKind, "op": $($variant = $name,)* TopK = "top_k");

        impl Op {
            /// Which op it is.
            pub fn kind(&self) -> OpKind {
                match self { $(Self::$variant { .. } => OpKind::$variant),* }
            }
        }
    };
}
op_kinds! {
    Embed = "embed", Input = "input", ScatterRows = "scatter_rows", Regroup = "regroup", Pool = "pool", Slice = "slice",
    Concat = "concat", GatherRows = "gather_rows", Linear = "linear", HeadLinear = "head_linear", Norm = "norm",
    Unary = "unary", Add = "add", Mul = "mul", Glu = "glu", Rope = "rope", Attention = "attention", Route = "route",
    Experts = "experts", CausalConv = "causal_conv", GatedDelta = "gated_delta"
}
