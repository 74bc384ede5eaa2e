//! What an engine tells of itself.

/// How busy an engine is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// The tasks that have their turn.
    pub running: usize,
    /// Those that wait for it.
    pub waiting: usize,
    /// The pages of each [kind](chaski_graph::PageKind) that running tasks are using.
    pub pages_in_use: [usize; 3],
    /// Those that have taken memory, with those that only remember earlier tasks.
    pub pages_committed: [usize; 3],
    /// How often a task has had to give its pages up.
    pub preemptions: u64,
}

/// What a step has computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// The tasks that had rows in it.
    pub tasks: usize,
    /// The rows that each brought a reply its next token.
    pub reply_rows: usize,
    /// The rows of drafts that brought none.
    pub rejected_rows: usize,
    /// The other rows.
    pub prompt_rows: usize,
    /// The rows that came from the archive.
    pub restored_rows: usize,
    /// Whether a task is still waiting for it.
    pub is_restoring: bool,
    /// The pages that went to it, other than to make room.
    pub saved_pages: usize,
    /// Whether an encoder ran in it.
    pub has_encoded: bool,
    /// The rows of media that an encoder has finished.
    pub encoded_rows: usize,
    /// The length of the longest sequence after it.
    pub longest: usize,
}
