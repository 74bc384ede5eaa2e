//! The work of one step. Prefill and decode are the same thing here: some rows for each of some sequences.

use std::ops::Range;

use crate::Rows;

/// An index into the vocabulary.
pub type Token = u32;

/// Where RoPE sees a row, on up to four axes. Text has the same number on all of them.
pub type Position = [u32; 4];

/// A page of the cache. Numbers are handed out from zero, and a back end commits a page's memory at its first use.
pub type PageId = usize;

/// The number of tokens whose keys and values, for all layers, make a page.
pub const PAGE_LEN: usize = 32;

/// One sequence's share of a batch.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// Its rows in the batch.
    pub rows: Range<usize>,
    /// How many of its tokens the cache already holds.
    pub past: usize,
    pages: Range<usize>,
}

impl Sequence {
    /// Where in the sequence, and so in its pages, a row of the batch belongs.
    pub fn index_of(&self, row: usize) -> usize {
        self.past + row - self.rows.start
    }
}

/// The rows of a step. It is cleared and filled again, so that a step allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    tokens: Vec<Token>,
    positions: Vec<Position>,
    outputs: Vec<usize>,
    sequences: Vec<Sequence>,
    pages: Vec<PageId>,
}

impl Batch {
    /// Adds `tokens`, which follow `past` cached ones. `pages` has room for both. The last `outputs` rows ask for output.
    pub fn push(&mut self, tokens: &[Token], past: usize, pages: &[PageId], outputs: usize) {
        assert!(outputs <= tokens.len());
        let rows = self.tokens.len()..self.tokens.len() + tokens.len();
        let first_page = self.pages.len();
        self.tokens.extend(tokens);
        self.positions.extend((past..past + tokens.len()).map(|index| [index as u32; 4]));
        self.outputs.extend(rows.end - outputs..rows.end);
        self.pages.extend(&pages[..(past + tokens.len()).div_ceil(PAGE_LEN)]);
        self.sequences.push(Sequence { rows, past, pages: first_page..self.pages.len() });
    }

    /// Removes all rows.
    pub fn clear(&mut self) {
        let Self { tokens, positions, outputs, sequences, pages } = self;
        tokens.clear();
        positions.clear();
        outputs.clear();
        sequences.clear();
        pages.clear();
    }

    /// How many rows a value has in this step.
    pub fn count(&self, rows: Rows) -> usize {
        match rows {
            Rows::All => self.tokens.len(),
            Rows::Outputs => self.outputs.len(),
        }
    }

    /// Each row's token.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Each row's position. It need not be the row's index in the cache.
    pub fn positions(&self) -> &[Position] {
        &self.positions
    }

    /// Each row's position, for rows that do not count up as text does.
    pub fn positions_mut(&mut self) -> &mut [Position] {
        &mut self.positions
    }

    /// The rows that ask for output, in ascending order.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// The sequences, in the order of their rows.
    pub fn sequences(&self) -> &[Sequence] {
        &self.sequences
    }

    /// A sequence's page table: token `i` is in page `i / PAGE_LEN`.
    pub fn pages(&self, sequence: &Sequence) -> &[PageId] {
        &self.pages[sequence.pages.clone()]
    }
}
