//! The work of one step. Prefill and decode are the same thing here: some rows for each of some sequences.

use std::ops::Range;

use crate::{Attention, Error, Lookup, PAGE_LEN, PageId, PageKind, Reach, Result, Rows, Share, Snapshot};

/// An index into the vocabulary.
pub type Token = u32;

/// Where RoPE sees a row, on up to four axes. Text has the same number on all of them.
pub type Position = [u32; 4];

/// What a row can ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// Scores for the vocabulary, or for a classifier's labels.
    #[default]
    Logits,
    /// The hidden state after the final norm.
    Embeddings,
}

/// Where one sequence is in a batch.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// Its rows in the batch.
    pub rows: Range<usize>,
    /// How many of its tokens the cache already holds.
    pub past: usize,
    /// The page of its recurrent state.
    pub state: PageId,
    /// Its given rows.
    pub(crate) given: Range<usize>,
    pages: Range<usize>,
    window_pages: Range<usize>,
    snapshots: Range<usize>,
    adapters: Range<usize>,
    memory_len: usize,
    /// The given rows that are the last of the past, as its memory.
    new_memory: Range<usize>,
}

impl Sequence {
    /// Where in the sequence, and so in its pages, a row of the batch belongs.
    pub fn index_of(&self, row: usize) -> usize {
        self.past + row - self.rows.start
    }

    /// The rows of keys and values that attention adds to the cache, each with its index in the sequence.
    pub fn entries(&self, reach: Reach) -> impl Iterator<Item = (usize, usize)> + use<> {
        match reach {
            Reach::Memory => self.new_memory.clone().zip(self.past - self.new_memory.len()..),
            _ => self.rows.clone().zip(self.past..),
        }
    }
}

/// The rows of a step. It is cleared and filled again, so that a step allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    tokens: Vec<Token>,
    positions: Vec<Position>,
    token_types: Vec<u8>,
    /// For each row, the indices of its span in its sequence. A row outside any is its own.
    spans: Vec<Range<usize>>,
    /// For each row, which of the given rows it has.
    given_rows: Vec<Option<usize>>,
    given: Vec<f32>,
    given_width: usize,
    outputs: Vec<usize>,
    /// For each kind of [`Output`], the indices into `outputs` of the rows that want it.
    wanting: [Vec<usize>; 2],
    /// For each row that wants logits, how many of them matter.
    best: Vec<Option<usize>>,
    sequences: Vec<Sequence>,
    pages: Vec<PageId>,
    snapshots: Vec<Snapshot>,
    adapters: Vec<f32>,
}

impl Batch {
    /// An encoder's batch: one sequence of rows that are all given, with a position for each, and with these spans.
    pub fn of_values(values: Vec<f32>, positions: &[Position], spans: &[Range<usize>]) -> Self {
        let mut batch = Self::default();
        batch.push(Share { tokens: &vec![0; positions.len()], spans, ..Share::default() });
        batch.positions.copy_from_slice(positions);
        let (given_rows, given_width) = ((0..positions.len()).map(Some).collect(), values.len() / positions.len());
        Self { given: values, given_rows, given_width, ..batch }
    }

    /// Adds a sequence's rows.
    pub fn push(&mut self, share: Share) {
        let Share { tokens, past, outputs, wants, best, second_text, given, spans, memory_len, .. } = share;
        let in_rows = memory_len.saturating_sub(past).min(tokens.len())..tokens.len();
        assert!(outputs.is_empty() || in_rows.start <= outputs.start && outputs.end <= in_rows.end);
        let rows = self.tokens.len()..self.tokens.len() + in_rows.len();
        let row_of = |index: usize| rows.start + index - in_rows.start;

        let first_given = self.count(Rows::Given);
        if !given.values.is_empty() {
            assert!(first_given == 0 || given.width == self.given_width);
            self.given_width = given.width;
            self.given.extend(given.values);
        }
        let given = given.start..given.start + self.count(Rows::Given) - first_given;
        assert!(in_rows.start == 0 || given == (0..in_rows.start));
        for index in in_rows.clone() {
            self.tokens.push(tokens[index]);
            self.positions.push([(past + index - memory_len) as u32; 4]);
            self.token_types.push(u8::from(second_text.is_some_and(|at| index >= at)));
            self.spans.push(past + index..past + index + 1);
            self.given_rows.push(given.contains(&index).then(|| first_given + index - given.start));
        }
        for span in spans {
            self.spans[row_of(span.start)..row_of(span.end)].fill(past + span.start..past + span.end);
        }
        self.wanting[wants as usize].extend(self.outputs.len()..self.outputs.len() + outputs.len());
        self.best.resize(self.wanting[Output::Logits as usize].len(), best);
        self.outputs.extend(outputs.map(row_of));

        assert!(share.snapshots.iter().all(|snapshot| (past + 1..=past + tokens.len()).contains(&snapshot.len)));
        assert!(share.snapshots.is_sorted_by(|a, b| a.len < b.len));
        let page_count = (past + tokens.len()).div_ceil(PAGE_LEN);
        let [pages, window_pages] = [share.pages, share.window_pages]
            .map(|table| append(&mut self.pages, &table[..table.len().min(page_count)]));
        self.sequences.push(Sequence {
            rows,
            past: past + in_rows.start,
            state: share.state,
            given: first_given..self.count(Rows::Given),
            window_pages: if window_pages.is_empty() { pages.clone() } else { window_pages },
            pages,
            snapshots: append(&mut self.snapshots, share.snapshots),
            adapters: append(&mut self.adapters, share.adapters),
            memory_len,
            new_memory: first_given..first_given + in_rows.start,
        });
    }

    /// Removes all rows.
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.positions.clear();
        self.token_types.clear();
        self.spans.clear();
        self.given_rows.clear();
        self.given.clear();
        self.outputs.clear();
        self.wanting.iter_mut().for_each(Vec::clear);
        self.best.clear();
        self.sequences.clear();
        self.pages.clear();
        self.snapshots.clear();
        self.adapters.clear();
    }

    /// How many rows a value has in this step.
    pub fn count(&self, rows: Rows) -> usize {
        match rows {
            Rows::All => self.tokens.len(),
            Rows::Given => self.given.len() / self.given_width.max(1),
            Rows::Merged(count) => self.tokens.len() / count,
            Rows::Outputs | Rows::Wanting(_) => self.picks(rows).len(),
        }
    }

    /// The indices in its sequence that a row attends to. Neither end is before that of an earlier row.
    #[inline]
    pub fn visible(&self, attention: &Attention, sequence: &Sequence, row: usize) -> Range<usize> {
        match attention.reach {
            Reach::Past => {
                let start = attention.window.map_or(0, |window| (sequence.index_of(row) + 1).saturating_sub(window));
                start.max(sequence.memory_len)..self.spans[row].end
            }
            Reach::Memory => 0..sequence.memory_len,
            Reach::Sequence => 0..sequence.rows.len(),
            Reach::Span => self.spans[row].clone(),
        }
    }

    /// The values of a given row.
    pub fn given(&self, index: usize) -> &[f32] {
        &self.given[index * self.given_width..][..self.given_width]
    }

    /// Which of the given rows a row of the batch has.
    pub fn given_row(&self, row: usize) -> Option<usize> {
        self.given_rows[row]
    }

    /// The indices of `rows` among their [parent](Rows::parent)'s, in ascending order.
    pub fn picks(&self, rows: Rows) -> &[usize] {
        match rows {
            Rows::All | Rows::Given | Rows::Merged(_) => panic!("{rows:?} are not picked from other rows"),
            Rows::Outputs => &self.outputs,
            Rows::Wanting(output) => &self.wanting[output as usize],
        }
    }

    /// For each row that wants logits, its [`Share::best`].
    pub fn best(&self) -> &[Option<usize>] {
        &self.best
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

    /// A sequence's table of one kind of page: token `i` is in page `i / PAGE_LEN`. A state is one page.
    pub fn pages<'a>(&'a self, sequence: &'a Sequence, kind: PageKind) -> &'a [PageId] {
        match kind {
            PageKind::Tokens => &self.pages[sequence.pages.clone()],
            PageKind::Window => &self.pages[sequence.window_pages.clone()],
            PageKind::State => std::slice::from_ref(&sequence.state),
        }
    }

    /// A sequence's [`Share::snapshots`].
    pub fn snapshots(&self, sequence: &Sequence) -> &[Snapshot] {
        &self.snapshots[sequence.snapshots.clone()]
    }

    /// A sequence's [`Share::adapters`].
    pub fn adapters(&self, sequence: &Sequence) -> &[f32] {
        &self.adapters[sequence.adapters.clone()]
    }
}

/// Says where the items went.
fn append<T: Copy>(list: &mut Vec<T>, items: &[T]) -> Range<usize> {
    list.extend(items);
    list.len() - items.len()..list.len()
}
