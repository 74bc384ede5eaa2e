//! The work of one step. Prefill and decode are the same thing here: some rows for each of some sequences.

use std::ops::Range;

use crate::{Error, Lookup, Result, Rows};

/// An index into the vocabulary.
pub type Token = u32;

/// Where RoPE sees a row, on up to four axes. Text has the same number on all of them.
pub type Position = [u32; 4];

/// A page of the cache. Numbers are handed out from zero, and a back end commits a page's memory at its first use.
pub type PageId = usize;

/// The number of tokens whose keys and values, for all layers, make a page.
pub const PAGE_LEN: usize = 32;

/// What a row can ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// Scores for the vocabulary, or for a classifier's labels.
    #[default]
    Logits,
    /// The hidden state after the final norm.
    Embeddings,
}

/// What one sequence adds to a batch. An encoder's sequence is whole, with no past and no pages.
#[derive(Clone, Debug, Default)]
pub struct Share<'a> {
    /// A token for each row.
    pub tokens: &'a [Token],
    /// How many tokens before these the cache holds.
    pub past: usize,
    /// The sequence's page table, with room for the past and for `tokens`.
    pub pages: &'a [PageId],
    /// The rows that ask for output, as indices into `tokens`.
    pub outputs: Range<usize>,
    /// What they ask for.
    pub wants: Output,
    /// Where in `tokens` the second text of a pair starts. From there on, rows have token type 1.
    pub second_text: Option<usize>,
}

/// Where one sequence is in a batch.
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
    token_types: Vec<u8>,
    outputs: Vec<usize>,
    /// For each kind of [`Output`], the indices into `outputs` of the rows that want it.
    wanting: [Vec<usize>; 2],
    sequences: Vec<Sequence>,
    pages: Vec<PageId>,
}

impl Batch {
    /// Adds a sequence's rows.
    pub fn push(&mut self, Share { tokens, past, pages, outputs, wants, second_text }: Share) {
        assert!(outputs.is_empty() || outputs.end <= tokens.len());
        let rows = self.tokens.len()..self.tokens.len() + tokens.len();
        let first_page = self.pages.len();
        self.tokens.extend(tokens);
        self.positions.extend((past..past + tokens.len()).map(|index| [index as u32; 4]));
        self.token_types.extend((0..tokens.len()).map(|index| u8::from(second_text.is_some_and(|at| index >= at))));
        self.wanting[wants as usize].extend(self.outputs.len()..self.outputs.len() + outputs.len());
        self.outputs.extend(outputs.map(|index| rows.start + index));
        self.pages.extend(pages.iter().take((past + tokens.len()).div_ceil(PAGE_LEN)));
        self.sequences.push(Sequence { rows, past, pages: first_page..self.pages.len() });
    }

    /// Removes all rows.
    pub fn clear(&mut self) {
        let Self { tokens, positions, token_types, outputs, wanting, sequences, pages } = self;
        tokens.clear();
        positions.clear();
        token_types.clear();
        outputs.clear();
        wanting.iter_mut().for_each(Vec::clear);
        sequences.clear();
        pages.clear();
    }

    /// How many rows a value has in this step.
    pub fn count(&self, rows: Rows) -> usize {
        match rows {
            Rows::All => self.tokens.len(),
            _ => self.picks(rows).len(),
        }
    }

    /// The indices of `rows` among their [parent](Rows::parent)'s, in ascending order.
    pub fn picks(&self, rows: Rows) -> &[usize] {
        match rows {
            Rows::All => panic!("all rows are not picked from others"),
            Rows::Outputs => &self.outputs,
            Rows::Wanting(output) => &self.wanting[output as usize],
        }
    }

    /// Which of a table's `len` rows a row of the batch reads.
    pub fn look_up(&self, by: Lookup, row: usize, len: usize) -> Result<usize> {
        let (what, index) = match by {
            Lookup::Token => ("token", self.tokens[row] as usize),
            Lookup::Position => ("position", self.positions[row][0] as usize),
            Lookup::TokenType => return Ok(usize::from(self.token_types[row]).min(len - 1)),
        };
        if index < len { Ok(index) } else { Err(Error::OutsideTable { what, index, len }) }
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

    /// The sequences, in the order of their rows.
    pub fn sequences(&self) -> &[Sequence] {
        &self.sequences
    }

    /// A sequence's page table: token `i` is in page `i / PAGE_LEN`.
    pub fn pages(&self, sequence: &Sequence) -> &[PageId] {
        &self.pages[sequence.pages.clone()]
    }
}
