//! Cutting text into words with a family's regular expressions, in linear time.

use regex_automata::hybrid::dfa::DFA;
use regex_automata::hybrid::regex::{Cache, Regex};
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input};

/// How most patterns end: a run of white space, which leaves its last character to a word that follows.
/// Look-ahead would need a backtracking engine, so this part is done by hand.
const SPACE_RUN: &str = r"|\s+(?!\S)|\s+";

/// Each pattern cuts up the pieces that the one before it left. Matches and the gaps between them are all kept.
pub(super) struct Splitter {
    /// Lazy DFAs alone. The engine that chooses among all kinds would add much to a browser's download.
    stages: Vec<Regex>,
    /// For each thread that is splitting, a cache for each stage.
    caches: Pool<Vec<Cache>>,
}

impl Splitter {
    pub fn new(patterns: &[&str]) -> Self {
        Self { stages: patterns.iter().map(|pattern| compile(pattern)).collect(), caches: Pool::new(Vec::new) }
    }

    pub fn split(&self, text: &str, on_word: &mut dyn FnMut(&str)) {
        let mut caches = self.caches.get();
        if caches.is_empty() {
            caches.extend(self.stages.iter().map(Regex::create_cache));
        }
        split(&self.stages, &mut caches, text, on_word);
    }
}

fn compile(pattern: &str) -> Regex {
    let alternatives = pattern.strip_suffix(SPACE_RUN).map_or(vec![pattern], |rest| vec![rest, r"\s+"]);
    // Text in many scripts overflows the default cache, whose states are then made again and again.
    let config = DFA::config().cache_capacity(16 << 20);
    Regex::builder().dfa(config).build_many(&alternatives).expect("the tests compile every family's patterns")
}

fn split(stages: &[Regex], caches: &mut [Cache], mut text: &str, on_word: &mut dyn FnMut(&str)) {
    let ([regex, later_stages @ ..], [cache, later_caches @ ..]) = (stages, caches) else { return on_word(text) };
    while !text.is_empty() {
        let (start, end) = next_match(regex, cache, text).unwrap_or((0, text.len()));
        if start > 0 {
            split(later_stages, later_caches, &text[..start], on_word);
        }
        split(later_stages, later_caches, &text[start..end], on_word);
        text = &text[end..];
    }
}

fn next_match(regex: &Regex, cache: &mut Cache, text: &str) -> Option<(usize, usize)> {
    // Most words start where the last one ended, and an anchored search needs no second pass to find the start.
    let found = regex.find(cache, Input::new(text).anchored(Anchored::Yes)).or_else(|| regex.find(cache, text))?;
    let is_space_before_word = found.pattern().as_usize() == 1 && found.end() < text.len();
    let last_char = text.floor_char_boundary(found.end() - 1);
    Some((found.start(), if is_space_before_word && last_char > found.start() { last_char } else { found.end() }))
}
