//! Drafts what came after the longest earlier occurrence of the latest tokens.
//!
//! Every token of a reply tells whether such a guess would have been right, drafted or not. So the odds are always up
//! to date, and finding out that drafts would pay again costs no row.

use chaski_graph::Token;

use super::odds::Odds;

/// Matches of at least so many tokens are a class, with this chance of going on until the reply shows otherwise.
const CLASSES: [(usize, f32); 8] =
    [(1, 0.1), (2, 0.25), (3, 0.4), (4, 0.55), (6, 0.7), (9, 0.8), (16, 0.9), (LONGEST, 0.95)];
/// A longer match says no more than this one.
const LONGEST: usize = 32;

pub struct Ngrams {
    /// How many tokens `found` is for.
    seen: usize,
    found: Match,
    odds: [Odds; CLASSES.len()],
}

/// The `len` tokens before `end` equal the latest.
#[derive(Clone, Copy, Default)]
struct Match {
    end: usize,
    len: usize,
}

impl Ngrams {
    pub fn new(tokens: &[Token]) -> Self {
        let odds = CLASSES.map(|(_, prior)| Odds::new(prior));
        Self { seen: tokens.len(), found: longest_match(tokens, Match::default()), odds }
    }

    /// Takes in the tokens that are new.
    pub fn follow(&mut self, tokens: &[Token]) {
        for index in std::mem::replace(&mut self.seen, tokens.len())..tokens.len() {
            let Match { end, len } = self.found;
            let is_hit = len > 0 && tokens[end] == tokens[index];
            if len > 0 {
                self.odds[class(len)].record(is_hit);
            }
            let continued = if is_hit { Match { end: end + 1, len: len + 1 } } else { Match::default() };
            self.found = longest_match(&tokens[..=index], continued);
        }
    }

    /// Tokens to come, each with its chance if those before it are right. One that reaches the end starts over, as a
    /// text that repeats itself does.
    pub fn guesses(&self, tokens: &[Token]) -> impl Iterator<Item = (Token, f32)> {
        let Match { end, len } = self.found;
        let source = if len > 0 { &tokens[end..] } else { &[] };
        source.iter().cycle().zip(len..).map(|(&token, len)| (token, self.odds[class(len)].chance()))
    }
}

fn class(len: usize) -> usize {
    CLASSES.partition_point(|&(least, _)| least <= len) - 1
}

/// The latest of the longest matches, unless `best` is as long. A scan needs no index, and costs next to nothing beside
/// attention to the same tokens.
fn longest_match(tokens: &[Token], mut best: Match) -> Match {
    let Some((last, earlier)) = tokens.split_last() else { return best };
    let mut rest = earlier;
    while best.len < LONGEST
        && let Some(index) = rest.iter().rposition(|token| token == last)
    {
        let pairs = tokens[..=index].iter().rev().zip(tokens.iter().rev());
        let len = pairs.take(LONGEST).take_while(|(earlier, latest)| earlier == latest).count();
        if len > best.len {
            best = Match { end: index + 1, len };
        }
        rest = &rest[..index];
    }
    best
}
