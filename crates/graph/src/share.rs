//! What one sequence brings to a [`Batch`](crate::Batch).

use std::ops::Range;

use crate::{Output, PageId, Snapshot, Token};

/// What one sequence adds to a batch. An encoder's sequence is whole, with no past and no pages.
#[derive(Clone, Debug, Default)]
pub struct Share<'a> {
    /// A token for each row.
    pub tokens: &'a [Token],
    /// How many tokens before these the cache holds.
    pub past: usize,
    /// The sequence's page table, with room for the past and for `tokens`.
    pub pages: &'a [PageId],
    /// The same for [`Window`](crate::PageKind::Window) pages, unless they have the same numbers. Those that end before
    /// the [widest window](crate::Graph::window) of the first row are not read, and their entries may be any page.
    pub window_pages: &'a [PageId],
    /// The page of its recurrent state, which the step updates in place. Without a past, its content counts as zeros.
    pub state: PageId,
    /// The copies to take of that state, in order.
    pub snapshots: &'a [Snapshot],
    /// The rows that ask for output, as indices into `tokens`.
    pub outputs: Range<usize>,
    /// What they ask for.
    pub wants: Output,
    /// That only so many of the highest logits in each row matter. A back end may give the others as minus infinity,
    /// which saves fetching them. Ties go to the lower index, -0 ties with 0, and NaN is lowest of all.
    pub best: Option<usize>,
    /// Where in `tokens` the second text of a pair starts. From there on, rows have token type 1.
    pub second_text: Option<usize>,
    /// Values that some rows have in place of their tokens.
    pub given: Given<'a>,
    /// The stretches of `tokens` whose rows all see each other.
    pub spans: &'a [Range<usize>],
    /// How many places at the start of the sequence hold its [memory](crate::Reach::Memory). What is given for those is cached, and
    /// makes no row of the batch.
    pub memory_len: usize,
    /// A scale for each of the graph's adapters. Those that are missing are zero.
    pub adapters: &'a [f32],
}

/// Rows of values: an encoder's patches or frames, or what a decoder gets from an encoder. All in a batch are as wide.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given<'a> {
    /// The index in [`Share::tokens`] of the first.
    pub start: usize,
    /// The number of values in a row.
    pub width: usize,
    /// The rows, one after the other.
    pub values: &'a [f32],
}
