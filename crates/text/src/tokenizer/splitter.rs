//! Cutting text into words with a family's regular expressions, in linear time.

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::{Anchored, Input};

/// How most patterns end: a run of white space, which leaves its last character to a word that follows.
/// Look-ahead would need a backtracking engine, so this part is done by hand.
const SPACE_RUN: &str = r"|\s+(?!\S)|\s+";

/// Each pattern cuts up the pieces that the one before it left. Matches and the gaps between them are all kept.
pub(super) struct Splitter(Vec<Regex>);

impl Splitter {
    pub fn new(patterns: &[&str]) -> Self {
        Self(patterns.iter().map(|pattern| compile(pattern)).collect())
    }

    pub fn split(&self, text: &str, on_word: &mut dyn FnMut(&str)) {
        split(&self.0, text, on_word);
    }
}

fn compile(pattern: &str) -> Regex {
    let alternatives = pattern.strip_suffix(SPACE_RUN).map_or(vec![pattern], |rest| vec![rest, r"\s+"]);
    // Text in many scripts overflows the default cache, and the engine then falls back to a much slower one.
    let config = Regex::config().which_captures(WhichCaptures::Implicit).hybrid_cache_capacity(16 << 20);
    Regex::builder().configure(config).build_many(&alternatives).expect("the tests compile every family's patterns")
}

fn split(stages: &[Regex], mut text: &str, on_word: &mut dyn FnMut(&str)) {
    let Some((regex, later_stages)) = stages.split_first() else { return on_word(text) };
    while !text.is_empty() {
        let (start, end) = next_match(regex, text).unwrap_or((0, text.len()));
        if start > 0 {
            split(later_stages, &text[..start], on_word);
        }
        split(later_stages, &text[start..end], on_word);
        text = &text[end..];
    }
}

fn next_match(regex: &Regex, text: &str) -> Option<(usize, usize)> {
    // Most words start where the last one ended, and an anchored search needs no second pass to find the start.
    let found = regex.search(&Input::new(text).anchored(Anchored::Yes)).or_else(|| regex.find(text))?;
    let is_space_before_word = found.pattern().as_usize() == 1 && found.end() < text.len();
    let last_char = text.floor_char_boundary(found.end() - 1);
    Some((found.start(), if is_space_before_word && last_char > found.start() { last_char } else { found.end() }))
}
