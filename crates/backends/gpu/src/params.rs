//! The parameters of each kernel. They are declared only here, and a kernel's source gets them as its struct `Params`.
//!
//! A stride is the number of floats from one row of activations to the next. Tables are named by their first word.

use bytemuck::{Pod, Zeroable};
use chaski_graph::{Activation, Unary};

/// The size that every kernel's parameters are filled up to.
pub const PARAM_WORDS: usize = 24;

/// A parameter of one word.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its name in the kernel.
    pub name: &'static str,
    /// Whether it is a float rather than an unsigned integer.
    pub is_float: bool,
}

macro_rules! params {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type),* }

        impl $name {
            pub const FIELDS: &[Field] =
                &[$(Field { name: stringify!($field), is_float: matches!(stringify!($type).as_bytes(), b"f32") }),*];
        }

        const _: () = assert!($name::FIELDS.len() <= PARAM_WORDS);
    )*};
}

params! {
    Embed {
        /// The table of each row's index.
        indices: u32,
        /// The indices that this piece of the matrix has.
        first_index: u32,
        index_count: u32,
        runs: u32,
        row_quads: u32,
        rests: u32,
        stride: u32,
    }
    Linear {
        rows: u32,
        /// The matrices of the stack that this piece has, and the rows from one to the next.
        first_matrix: u32,
        matrices: u32,
        matrix_rows: u32,
        /// The outputs of each that it makes, of `width` in all, and the row of the first.
        first_output: u32,
        outputs: u32,
        width: u32,
        first_weight: u32,
        /// The runs from one row of `x` to the next.
        x_runs: u32,
        /// With experts, how many a route has. A row is then one of those choices, and `sharing` of them read one of `x`.
        chosen: u32,
        sharing: u32,
        /// That of the experts, unless it is below zero.
        limit: f32,
        runs: u32,
        row_quads: u32,
        rests: u32,
        stride: u32,
        has_bias: u32,
        has_scales: u32,
        function: u32,
        factor: f32,
        combine: u32,
    }
    Map { width: u32, stride: u32, function: u32, factor: f32, combine: u32, has_one_column: u32 }
    Norm { len: u32, stride: u32, centers: u32, has_bias: u32, epsilon: f32 }
    Rope {
        width: u32,
        stride: u32,
        head_len: u32,
        pairs: u32,
        is_adjacent: u32,
        /// The table of each row's cosines and sines.
        angles: u32,
    }
    /// In `x` and in the result, a row's stretches start at a first column and are a step apart.
    Join { count: u32, len: u32, x_first: u32, x_step: u32, x_stride: u32, first: u32, step: u32, stride: u32 }
    /// Without a route, its stride is zero.
    Pool { count: u32, width: u32, stride: u32, route_stride: u32 }
    Route {
        count: u32,
        x_stride: u32,
        is_softmax: u32,
        /// Zero if the choice is free.
        groups: u32,
        open_groups: u32,
        judged_by: u32,
        chosen: u32,
        normalizes: u32,
        least_sum: f32,
        stride: u32,
    }
    /// `rows` counts the choices of all routes.
    SortChoices { rows: u32, chosen: u32, route_stride: u32, count: u32, tile_rows: u32, slots: u32 }
    Conv {
        /// The table with four words for each sequence: its first row, its end, its page, and whether it has a past.
        segments: u32,
        /// The table of the page that takes a snapshot after each row.
        snapshots: u32,
        width: u32,
        stride: u32,
        taps: u32,
        chunk_rows: u32,
        function: u32,
        factor: f32,
    }
    Delta {
        segments: u32,
        snapshots: u32,
        /// The value heads that this buffer of the state has.
        first_head: u32,
        heads: u32,
        key_heads: u32,
        value_heads: u32,
        key_len: u32,
        value_len: u32,
        /// The threads that share a column of the state.
        lanes: u32,
        qkv_stride: u32,
        rate_stride: u32,
        stride: u32,
        epsilon: f32,
        scale: f32,
    }
    Rotate { len: u32, stride: u32, scale: f32 }
    Append {
        /// The table of each row's place in the cache.
        places: u32,
        /// The key heads that this buffer of the cache has.
        first_head: u32,
        heads: u32,
        key_len: u32,
        value_len: u32,
        key_stride: u32,
        value_stride: u32,
        record_quads: u32,
        key_rests: u32,
        value_start: u32,
        value_rests: u32,
    }
    Attention {
        /// The table with three words for each work-group: its first query, how many it has, and its table of pages.
        tiles: u32,
        /// The table of the indices that each row sees, as start and end, each followed by its own.
        visible: u32,
        first_head: u32,
        heads: u32,
        /// The number of query heads for a key head.
        group: u32,
        key_len: u32,
        value_len: u32,
        query_stride: u32,
        stride: u32,
        width: u32,
        record_quads: u32,
        key_rests: u32,
        value_start: u32,
        value_rests: u32,
        splits: u32,
        scale: f32,
        has_sinks: u32,
        /// The number of a head's terms by distance, which may be zero.
        distances: u32,
    }
    MergeSplits { first_column: u32, columns: u32, value_len: u32, width: u32, stride: u32, split_stride: u32, splits: u32 }
    /// A row of candidates holds their values, and from its middle on their indices.
    TopK { len: u32, x_stride: u32, count: u32, tile_len: u32, stride: u32 }
}

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $constant:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const CONSTANTS: &[(&str, u32)] = &[$(($constant, Self::$variant as u32)),*];
        }
    };
}

codes! {
    /// What is applied to a result first.
    Function {
        Identity = "IDENTITY", Scale = "SCALE", SoftCap = "SOFT_CAP", ExactGelu = "EXACT_GELU", Silu = "SILU",
        Gelu = "GELU", QuickGelu = "QUICK_GELU", Relu = "RELU", Sigmoid = "SIGMOID"
    }
}

codes! {
    /// How a result then meets the same place of another value.
    Combine { Alone = "ALONE", Add = "ADD", Multiply = "MULTIPLY" }
}

impl Function {
    /// The code and the factor.
    pub fn of(function: Option<Unary>) -> (u32, f32) {
        let (function, factor) = match function {
            None => (Self::Identity, 0.0),
            Some(Unary::Scale(factor)) => (Self::Scale, factor),
            Some(Unary::SoftCap(cap)) => (Self::SoftCap, cap),
            Some(Unary::Sigmoid) => (Self::Sigmoid, 0.0),
            Some(Unary::ExactGelu) => (Self::ExactGelu, 0.0),
            Some(Unary::Activation(Activation::Silu)) => (Self::Silu, 0.0),
            Some(Unary::Activation(Activation::Gelu)) => (Self::Gelu, 0.0),
            Some(Unary::Activation(Activation::QuickGelu)) => (Self::QuickGelu, 0.0),
            Some(Unary::Relu) => (Self::Relu, 0.0),
        };
        (function as u32, factor)
    }
}
