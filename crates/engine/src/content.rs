//! What a sequence is made of: tokens, with media standing in for some of them.

use std::ops::Range;
use std::sync::Arc;

use chaski_graph::{Layout, Media, Position, Token};

use crate::scales::Scales;

/// Media in a prompt. The tokens that it covers only hold its place.
#[derive(Clone, Debug)]
pub struct Placed {
    /// The index of its first row.
    pub start: usize,
    /// What stands there.
    pub media: Arc<Media>,
}

impl Placed {
    /// The indices of its rows.
    pub fn rows(&self) -> Range<usize> {
        self.start..self.start + self.media.len
    }
}

/// What the cache knows a row by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    Token(Token),
    /// A row of the media with this digest.
    Media([u8; 16]),
}

#[derive(Default)]
pub struct Content {
    pub tokens: Vec<Token>,
    /// In order, and not overlapping.
    pub media: Vec<Placed>,
    /// Where the messages of a prompt start, in order, and then where its last token is. A text to read has none.
    pub boundaries: Vec<usize>,
    /// They change every row, so sequences with other scales share none.
    pub scales: Scales,
}

impl Content {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The media that has a row at `index` or later.
    pub fn media_from(&self, index: usize) -> &[Placed] {
        &self.media[self.media.partition_point(|placed| placed.rows().end <= index)..]
    }

    pub fn entries(&self, indices: Range<usize>) -> impl Iterator<Item = Entry> {
        indices.map(|index| match self.media_at(index) {
            Some(placed) => Entry::Media(placed.media.digest.to_le_bytes()),
            None => Entry::Token(self.tokens[index]),
        })
    }

    /// How many places at the start are an encoder's memory.
    pub fn memory_len(&self) -> usize {
        self.media.first().filter(|placed| placed.media.layout == Layout::Memory).map_or(0, |placed| placed.media.len)
    }

    pub fn position(&self, index: usize) -> Position {
        let earlier = &self.media[..self.media.len() - self.media_from(index).len()];
        let saved: usize = earlier.iter().map(|placed| placed.media.len - placed.media.advance()).sum();
        match self.media_at(index) {
            Some(placed) => placed.media.position((placed.start - saved) as u32, index - placed.start),
            None => [(index - saved) as u32; 4],
        }
    }

    /// Takes tokens out, and the whole of any media that they touch.
    pub fn remove(&mut self, mut indices: Range<usize>) {
        self.media.retain(|placed| {
            let rows = placed.rows();
            let is_touched = rows.start < indices.end && indices.start < rows.end;
            if is_touched {
                indices = indices.start.min(rows.start)..indices.end.max(rows.end);
            }
            !is_touched
        });
        let later = self.media.iter_mut().filter(|placed| placed.start >= indices.end);
        later.for_each(|placed| placed.start -= indices.len());
        self.boundaries.iter_mut().for_each(|index| *index -= indices.len().min(index.saturating_sub(indices.start)));
        self.tokens.drain(indices);
    }

    pub fn media_at(&self, index: usize) -> Option<&Placed> {
        self.media_from(index).first().filter(|placed| placed.start <= index)
    }
}
