//! The kernels, and what each one's source is put together from. Both languages have the same files.

use chaski_gguf::BlockType;
use chaski_graph::{CacheType, CacheTypes, PAGE_LEN};

use crate::params::{self, Combine, Field, Function};
use crate::weights::{QUAD, table};

/// How many outputs a work-group of [`Kernel::MatVec`] makes.
pub const MAT_VEC_OUTPUTS: usize = 8;
/// The same for [`Kernel::MatMul`].
pub const MAT_MUL_OUTPUTS: usize = 64;
/// The runs of queries that a work-group of [`Kernel::Attention`] holds. Four latent queries of 576 fit.
pub const QUERY_RUNS: usize = 72;
/// The most experts that local memory has room for. A power of two.
pub const MAX_EXPERTS: usize = 1024;
/// The same for a key of [`Kernel::Delta`].
pub const MAX_DELTA_KEY_LEN: usize = 512;

/// A kernel, with all that is fixed when it is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the kernels' files describe them")]
pub enum Kernel {
    Embed(BlockType),
    MatVec(BlockType),
    MatMul { block_type: BlockType, tile_rows: u8 },
    Map,
    Norm { is_wide: bool },
    Rope,
    Join,
    Pool,
    Rotate,
    Append(CacheTypes),
    Attention { types: CacheTypes, queries: u8 },
    MergeSplits,
    Route,
    SortChoices,
    Conv,
    Delta,
    TopK { merges: bool },
}

/// How to write a kernel's source: the constants, the struct `Params`, the aliases, and then the files.
#[derive(Debug)]
pub struct Recipe {
    /// The entry point.
    pub name: &'static str,
    /// Unsigned integers, with `THREADS`.
    pub constants: Vec<(&'static str, u32)>,
    /// The fields of `Params`.
    pub params: &'static [Field],
    /// Other names for dequantizers, each with the function that it stands for.
    pub aliases: Vec<(&'static str, String)>,
    /// Paths for [`kernel_file!`](crate::kernel_file), each after those that it uses.
    pub files: Vec<String>,
}

impl Kernel {
    /// The size of a work-group.
    pub fn threads(self) -> u32 {
        match self {
            Self::MatMul { .. } => 128,
            Self::Norm { is_wide: true } | Self::TopK { .. } | Self::Route | Self::SortChoices => 256,
            _ => 64,
        }
    }

    /// What its source is made of, on a device with or without subgroups.
    pub fn recipe(self, has_subgroups: bool) -> Recipe {
        let collective = |name| format!("{name}_{}", if has_subgroups { "subgroup" } else { "plain" });
        let recipe = |name, params| Recipe {
            name,
            constants: vec![("THREADS", self.threads())],
            params,
            aliases: vec![],
            files: vec!["common".to_owned()],
        };
        let routed = |name, params| recipe(name, params).with("MAX_EXPERTS", MAX_EXPERTS as u32);
        let linear =
            |name, block_type| routed(name, params::Linear::FIELDS).reading("dequantize", block_type).finishing();
        let mut recipe = match self {
            Self::Embed(block_type) => recipe("embed", params::Embed::FIELDS).reading("dequantize", block_type),
            Self::MatVec(block_type) => linear("mat_vec", block_type).using("linear").using(&collective("sum")),
            Self::MatMul { block_type, tile_rows } => {
                linear("mat_mul", block_type).using("linear").with("TILE_ROWS", tile_rows.into())
            }
            Self::Map => recipe("map", params::Map::FIELDS).finishing(),
            Self::Norm { .. } => recipe("norm", params::Norm::FIELDS).using(&collective("sum")),
            Self::Rope => recipe("rope", params::Rope::FIELDS),
            Self::Join => recipe("join", params::Join::FIELDS),
            Self::Pool => recipe("pool", params::Pool::FIELDS),
            Self::Rotate => recipe("hadamard", params::Rotate::FIELDS),
            Self::Append(CacheTypes { keys, values }) => {
                let codes = ["F32", "F16", "Q8_0", "Q4_0"].into_iter().zip(CacheType::ALL);
                let recipe =
                    recipe("append", params::Append::FIELDS).using("rounding").with("PAGE_LEN", PAGE_LEN as u32);
                let recipe = codes.fold(recipe, |recipe, (name, &code)| recipe.with(name, code as u32));
                recipe.with("KEY_TYPE", keys as u32).with("VALUE_TYPE", values as u32)
            }
            Self::Attention { types, queries } => recipe("attention", params::Attention::FIELDS)
                .reading("key_run", types.keys.block_type())
                .reading("value_run", types.values.block_type())
                .with("QUERIES", queries.into())
                .with("QUERY_RUNS", QUERY_RUNS as u32)
                .with("PAGE_LEN", PAGE_LEN as u32),
            Self::MergeSplits => recipe("merge_splits", params::MergeSplits::FIELDS),
            Self::Route => routed("route", params::Route::FIELDS).using("order"),
            Self::SortChoices => routed("sort_choices", params::SortChoices::FIELDS),
            Self::Conv => recipe("conv", params::Conv::FIELDS).using("segments").applying(),
            Self::Delta => {
                recipe("delta", params::Delta::FIELDS).using("segments").with("MAX_KEY_LEN", MAX_DELTA_KEY_LEN as u32)
            }
            Self::TopK { merges } => recipe("top_k", params::TopK::FIELDS)
                .using("order")
                .using(&collective("scan"))
                .with("MERGES", merges.into()),
        };
        recipe.files.push(recipe.name.to_owned());
        recipe
    }
}

impl Recipe {
    fn with(mut self, name: &'static str, value: u32) -> Self {
        self.constants.push((name, value));
        self
    }

    fn using(mut self, file: &str) -> Self {
        if !self.files.iter().any(|known| known == file) {
            self.files.push(file.to_owned());
        }
        self
    }

    fn reading(mut self, alias: &'static str, block_type: BlockType) -> Self {
        use BlockType::*;
        let name = block_type.to_string().to_lowercase();
        // A second type is one of a cache, which has no table.
        if self.aliases.is_empty() {
            self.constants.push(("TABLE_QUADS", (table(block_type).len() / QUAD) as u32));
        }
        self.aliases.push((alias, format!("{name}_run")));
        let files: &[&str] = match block_type {
            IQ4_NL | IQ4_XS | MXFP4 | NVFP4 => &["f8_e4m3", "levels"],
            TQ1_0 | TQ2_0 | Q1_0 | Q2_0 => &["ternary"],
            IQ3_S | IQ3_XXS | IQ2_S | IQ2_XS | IQ2_XXS | IQ1_S | IQ1_M => &["books"],
            _ => &[&name],
        };
        files.iter().fold(self.using("blocks"), |recipe, file| recipe.using(&format!("blocks/{file}")))
    }

    fn applying(mut self) -> Self {
        self.constants.extend(Function::CONSTANTS);
        self.using("apply")
    }

    fn finishing(mut self) -> Self {
        self.constants.extend(Combine::CONSTANTS);
        self.applying().using("finish")
    }
}

/// The text of one of a [`Recipe`]'s files, from the calling crate's folder `kernels` and with this extension.
#[macro_export]
macro_rules! kernel_file {
    ($path:expr, $extension:literal) => {
        $crate::kernel_file!($path, $extension:
            "apply" "conv" "delta" "order" "route" "segments" "sort_choices"
            "append" "attention" "blocks" "common" "embed" "finish" "hadamard" "join" "linear" "map" "mat_mul" "mat_vec"
            "merge_splits" "norm" "pool" "rope" "rounding" "scan_plain" "scan_subgroup" "sum_plain" "sum_subgroup" "top_k"
            "blocks/f32" "blocks/f16" "blocks/bf16" "blocks/q4_0" "blocks/q4_1" "blocks/q5_0" "blocks/q5_1" "blocks/q8_0"
            "blocks/q2_k" "blocks/q3_k" "blocks/q4_k" "blocks/q5_k" "blocks/q6_k"
            "blocks/books" "blocks/f8_e4m3" "blocks/levels" "blocks/ternary"
        )
    };
    ($path:expr, $extension:literal: $($known:literal)*) => {
        match $path {
            $($known => include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $known, ".", $extension)),)*
            other => unreachable!("no recipe names {other}"),
        }
    };
}
