//! Every limit, as docs/constraints.md lists them. They count work and not time, so they give the same answer always.

use llguidance::api::ParserLimits;
use llguidance::earley::ParserStats;

use crate::{Error, Result};

/// Bytes of a schema or of GBNF.
pub const SOURCE_BYTES: usize = 1 << 20;
/// Bytes of Lark, whose compiler recurses once for every few.
pub const LARK_BYTES: usize = 1 << 16;
/// Levels of a schema's JSON, and links in a chain of `$ref`, `allOf`, `anyOf` and `oneOf` about one value.
pub const SCHEMA_DEPTH: usize = 128;
/// Levels of parentheses in GBNF.
pub const GROUP_DEPTH: usize = 256;
/// The least count that a repetition may ask for.
pub const LEAST_COUNT: usize = 1_000_000;
/// Ranges in all the token references of a grammar.
pub const TOKEN_RANGES: usize = 2000;
/// Alternatives and lexemes after compiling. llguidance numbers its symbols in 16 bits.
pub const COMPILED_SIZE: usize = 40_000;
/// Steps in multiplying out a schema.
const SCHEMA_STEPS: usize = 4_000_000;
/// Work on regular expressions while compiling, in llguidance's units.
pub const REGEX_FUEL: u64 = 4_000_000;

/// How much the parser may do at one place of a reply.
#[derive(Clone, Copy)]
pub struct Effort {
    row_items: usize,
    /// A row of Earley items can cost its length to this power, while llguidance counts only the length.
    row_power: u32,
    row_work: u64,
}

impl Effort {
    /// An ambiguous grammar costs the cube of a row's length.
    pub const GRAMMAR: Self = Self { row_items: 2000, row_power: 3, row_work: 20_000_000_000 };
    /// In JSON the brackets keep that from happening, and optional properties make long rows.
    pub const SCHEMA: Self = Self { row_items: 10_000, row_power: 2, row_work: 500_000_000 };

    /// Whether a mask was within the limit.
    pub fn allows(self, mask: &ParserStats) -> bool {
        let mean_length = (mask.all_items / mask.rows.max(1)) as u64;
        mean_length.saturating_pow(self.row_power).saturating_mul(mask.rows as u64) <= self.row_work
    }

    pub fn parser_limits(self) -> ParserLimits {
        ParserLimits {
            max_items_in_row: self.row_items,
            initial_lexer_fuel: REGEX_FUEL,
            step_lexer_fuel: 1_000_000,
            step_max_items: 2_000_000,
            ..ParserLimits::default()
        }
    }
}

pub fn check(count: usize, limit: usize, what: &'static str) -> Result<()> {
    if count > limit { Err(Error::OverLimit { what, limit }) } else { Ok(()) }
}

/// The work on one schema, or on those of all tools together.
pub struct SchemaWork {
    pub steps: Budget,
    pub patterns: Budget,
}

impl Default for SchemaWork {
    fn default() -> Self {
        Self {
            steps: Budget::new(SCHEMA_STEPS, "steps in multiplying out its allOf, anyOf and oneOf"),
            patterns: Budget::new(SCHEMA_STEPS, "steps of work on patterns"),
        }
    }
}

/// A running count against a limit.
pub struct Budget {
    spent: usize,
    limit: usize,
    what: &'static str,
}

impl Budget {
    pub fn new(limit: usize, what: &'static str) -> Self {
        Self { spent: 0, limit, what }
    }

    pub fn spend(&mut self, amount: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(amount);
        check(self.spent, self.limit, self.what)
    }
}
