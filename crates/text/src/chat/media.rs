//! Finding the places of a chat's images and audio in what its template writes.

use serde_json::Value;

use super::content::text_part;
use crate::Passage;

/// What stands for one image or recording in a prompt's text.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    /// The control token that the media replace.
    pub token: &'a str,
    /// What comes before and after it.
    pub frame: [&'a str; 2],
}

/// Turns each image or audio part into the text of its slot, for a template that knows no such parts.
pub(super) fn spell_out(message: &mut Value, slots: &mut std::slice::Iter<Slot>) {
    let parts = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    let media = parts.filter(|part| part["type"] == "image" || part["type"] == "audio");
    for (part, Slot { token, frame: [before, after] }) in media.zip(slots) {
        *part = text_part(&format!("{before}{token}{after}"));
    }
}

/// The text around the slots' tokens, if it has just those, in order.
pub(super) fn around(whole: &Passage, slots: &[Slot]) -> Option<Vec<Passage>> {
    let mut kinds = Vec::from_iter(slots.iter().map(|slot| slot.token));
    kinds.sort_unstable();
    kinds.dedup();
    let found = kinds.into_iter().flat_map(|token| whole.text.match_indices(token));
    let mut found = Vec::from_iter(found.filter(|&(at, _)| whole.allows_control(at)));
    found.sort_unstable();
    if !found.iter().map(|(_, token)| token).eq(slots.iter().map(|slot| &slot.token)) {
        return None;
    }
    let starts = [0].into_iter().chain(found.iter().map(|(at, token)| at + token.len()));
    let ends = found.iter().map(|&(at, _)| at).chain([whole.text.len()]);
    Some(starts.zip(ends).map(|(start, end)| whole.slice(start, end)).collect())
}
