//! Finds stop strings in a reply as it grows, and holds back what may yet become one.

use std::sync::Arc;

/// A string that is not empty, ready for Knuth, Morris and Pratt's search.
pub struct StopString {
    text: String,
    /// For each length of a match, the longest shorter match that ends with it.
    fallbacks: Vec<usize>,
}

impl StopString {
    pub fn new(text: String) -> Self {
        let mut string = Self { text, fallbacks: vec![0, 0] };
        for len in 1..string.text.len() {
            string.fallbacks.push(string.after(string.fallbacks[len], string.text.as_bytes()[len]));
        }
        string
    }

    /// How much of the string matches when `byte` follows a match of `len` bytes.
    fn after(&self, mut len: usize, byte: u8) -> usize {
        while len > 0 && self.text.as_bytes()[len] != byte {
            len = self.fallbacks[len];
        }
        len + usize::from(self.text.as_bytes()[len] == byte)
    }
}

/// It works on bytes, so that not even a part of a stop string's first character gets out.
pub struct Stops {
    strings: Arc<[StopString]>,
    /// How much of each string the reply ends with.
    matched: Vec<usize>,
    held: Vec<u8>,
}

impl Stops {
    pub fn new(strings: Arc<[StopString]>) -> Self {
        Self { matched: vec![0; strings.len()], strings, held: Vec::new() }
    }

    /// Takes more bytes. Returns those that are now known to come before any stop string, and the string if one has
    /// come, after which it takes no more.
    pub fn push(&mut self, bytes: &[u8]) -> (Vec<u8>, Option<&str>) {
        let completed = self.strings.iter().zip(&mut self.matched).filter_map(|(string, matched)| {
            let last = bytes.iter().position(|&byte| {
                *matched = string.after(*matched, byte);
                *matched == string.text.len()
            })?;
            Some((self.held.len() + last + 1 - *matched, &*string.text))
        });
        let first = completed.min_by_key(|(start, _)| *start);
        self.held.extend(bytes);
        if let Some((start, string)) = first {
            self.held.truncate(start);
            return (std::mem::take(&mut self.held), Some(string));
        }
        let settled = self.held.len() - self.matched.iter().max().unwrap_or(&0);
        (self.held.drain(..settled).collect(), None)
    }

    /// What was held back when the text ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.matched.fill(0);
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// The oracle searches the whole text again after each token.
        #[test]
        fn the_text_ends_before_the_first_stop_string(
            text in "(a|a|b|é){0,40}",
            strings in prop::collection::vec("(a|a|b|é){1,6}", 0..3),
            token_len in 1..5usize,
        ) {
            let ends = (token_len..text.len() + token_len).step_by(token_len);
            let so_far = ends.map(|end| &text[..text.floor_char_boundary(end)]);
            let cut = so_far.filter_map(|text| strings.iter().filter_map(|string| text.find(string)).min()).next();

            let (mut stops, mut sent) = (Stops::new(strings.into_iter().map(StopString::new).collect()), Vec::new());
            let stopped = text.as_bytes().chunks(token_len).any(|token| {
                let (bytes, found) = stops.push(token);
                sent.extend(bytes);
                found.is_some()
            });
            sent.extend(stops.finish());
            prop_assert_eq!((&sent[..], stopped), (&text.as_bytes()[..cut.unwrap_or(text.len())], cut.is_some()));
        }
    }
}
