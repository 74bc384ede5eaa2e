//! Finds stop strings in a reply as it grows, and holds back what may yet become one.

use std::sync::Arc;

/// It works on bytes, so that not even a part of a stop string's first character gets out.
pub struct Stops {
    /// None is empty.
    strings: Arc<[String]>,
    held: Vec<u8>,
}

impl Stops {
    pub fn new(strings: Arc<[String]>) -> Self {
        Self { strings, held: Vec::new() }
    }

    /// Takes more bytes. Returns those that are now known to come before any stop string, and the string if one has come.
    pub fn push(&mut self, bytes: &[u8]) -> (Vec<u8>, Option<&str>) {
        self.held.extend(bytes);
        let tails = || (0..self.held.len()).map(|start| (start, &self.held[start..]));
        let opening = |tail: &[u8]| self.strings.iter().find(|string| tail.starts_with(string.as_bytes()));
        if let Some((start, string)) = tails().find_map(|(start, tail)| Some((start, opening(tail)?))) {
            self.held.truncate(start);
            return (std::mem::take(&mut self.held), Some(string));
        }
        let may_stop = |tail| self.strings.iter().any(|string| string.as_bytes().starts_with(tail));
        let settled = tails().find(|(_, tail)| may_stop(tail)).map_or(self.held.len(), |(start, _)| start);
        (self.held.drain(..settled).collect(), None)
    }

    /// What was held back when the reply ended.
    pub fn finish(&mut self) -> Vec<u8> {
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
            text in "[abé]{0,30}",
            strings in prop::collection::vec("[abé]{1,4}", 0..3),
            token_len in 1..5usize,
        ) {
            let ends = (token_len..text.len() + token_len).step_by(token_len);
            let so_far = ends.map(|end| &text[..text.floor_char_boundary(end)]);
            let cut = so_far.filter_map(|text| strings.iter().filter_map(|string| text.find(string)).min()).next();

            let (mut stops, mut sent) = (Stops::new(strings.into()), Vec::new());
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
