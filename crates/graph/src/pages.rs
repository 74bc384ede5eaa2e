//! What a back end keeps of a sequence from step to step.

/// A page's number among those of its kind. They are handed out from zero, and a back end may commit a page's memory at
/// its first use.
pub type PageId = usize;

/// The number of tokens whose keys and values make a page.
pub const PAGE_LEN: usize = 32;

/// Each kind of page has a pool of its own, and holds its part of all layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PageKind {
    /// Keys and values of attention without a window.
    Tokens,
    /// Those of attention with a window. A back end may keep them with the others, and leave these pages empty.
    Window,
    /// A sequence's recurrent state.
    State,
}

impl PageKind {
    /// In the order of their discriminants.
    pub const ALL: [Self; 3] = [Self::Tokens, Self::Window, Self::State];
}

/// A copy of a sequence's state, taken in the middle or at the end of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// How many tokens of the sequence it comes after, past included. The last of them is in this step.
    pub len: usize,
    /// The page that takes it, which nothing else in the step uses.
    pub page: PageId,
}
