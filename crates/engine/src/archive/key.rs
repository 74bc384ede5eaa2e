//! The names of pages.

use blake3::Hasher;
use chaski_graph::{Layout, Media, PAGE_LEN};

use crate::content::Content;

/// Names a full page by all that a task brings to its bits: every token and medium up to its end, and the adapters'
/// scales. It is a BLAKE3 hash, and the same in every process.
///
/// It says nothing of the model, its adapters' files, the back end or its settings. An [`Archive`](super::Archive)
/// keeps those apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PageKey(pub [u8; 32]);

/// Adds to the keys of `content`'s first pages until there are `count`.
pub fn extend_keys(keys: &mut Vec<PageKey>, content: &Content, count: usize) {
    for page in keys.len()..count {
        let mut hasher = Hasher::new();
        hasher.update(&keys.last().map_or([0; 32], |previous| previous.0));
        // Each row starts with its kind, and a kind has one length, so no two pages give the same bytes.
        for index in page * PAGE_LEN..(page + 1) * PAGE_LEN {
            match content.media_at(index) {
                Some(placed) => add_media_row(hasher.update(b"m"), &placed.media, index - placed.start),
                None => _ = hasher.update(b"t").update(&content.tokens[index].to_le_bytes()),
            }
        }
        content.scales.bits().iter().for_each(|bits| _ = hasher.update(&bits.to_le_bytes()));
        keys.push(PageKey(hasher.finalize().into()));
    }
}

fn add_media_row(hasher: &mut Hasher, media: &Media, row: usize) {
    let (layout, width) = match media.layout {
        Layout::Line => (0, 0),
        Layout::Span => (1, 0),
        Layout::Grid(width) => (2, width),
        Layout::Memory => (3, 0),
    };
    hasher.update(&media.digest.to_le_bytes());
    for number in [media.encoder, media.len, layout, width, row] {
        hasher.update(&(number as u64).to_le_bytes());
    }
}
