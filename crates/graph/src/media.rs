//! Pictures and sound as the engine sees them: rows that an encoder makes, to stand in a prompt in place of tokens.

use std::fmt;

use crate::{Batch, Position};

/// What one pass of an encoder makes rows of: an image or a tile of one, or a stretch of audio.
pub struct Media {
    /// A cryptographic hash of all that the rows depend on. The caches trust it.
    pub digest: u128,
    /// Which of the engine's encoders reads it.
    pub encoder: usize,
    /// How many rows it makes. Above zero.
    pub len: usize,
    /// How they stand in a sequence.
    pub layout: Layout,
    /// Makes the encoder's input, which is large, and is not needed if the rows are cached.
    pub pass: Box<dyn Fn() -> Pass + Send + Sync>,
}

/// An encoder's input.
pub struct Pass {
    /// What it runs on.
    pub batch: Batch,
    /// For each of the media's rows, the row of the output that it is. Without this they come in order.
    pub order: Option<Vec<usize>>,
}

/// How the rows of media stand in a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As text does: counting up on all axes, and attending to the past.
    Line,
    /// Counting up likewise, but all attending to each other.
    Span,
    /// Row by row in a grid of this width. Time stands still on the first axis, and the next two are y and x.
    Grid(usize),
    /// At the very start and without positions, for [`Reach::Memory`](crate::Reach::Memory) alone to read.
    Memory,
}

impl Media {
    /// The position of a row, if the media begins at `first`.
    pub fn position(&self, first: u32, row: usize) -> Position {
        match self.layout {
            Layout::Grid(width) => [first, first + (row / width) as u32, first + (row % width) as u32, first],
            _ => [first + row as u32; 4],
        }
    }

    /// By how much the position of the text after it is further on.
    pub fn advance(&self) -> usize {
        match self.layout {
            Layout::Line | Layout::Span => self.len,
            Layout::Grid(width) => width.max(self.len / width),
            Layout::Memory => 0,
        }
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { digest, len, layout, .. } = self;
        write!(f, "Media({len} rows, {layout:?}, {digest:032x})")
    }
}
