//! Finds the lexemes that would make a greedy lexer lose a reading.
//!
//! The lexer runs all the lexemes that the parser expects side by side, and ends them only at a byte that none can
//! take. So a reading is lost exactly when one lexeme has matched, the next byte could start what follows it, and a
//! rival (or the lexeme itself) takes that byte instead. Every doubt here is settled towards reporting the rival.

use std::collections::HashMap;

use llguidance::toktrie::SimpleVob;

use crate::Result;
use crate::limits::Budget;
use crate::regexes::{Probe, Regex};
use crate::rules::{Rules, Symbol};

/// Words of bit sets that all searches of one grammar may touch.
const STEPS: usize = 200_000_000;
/// Making a set counts as this many passes over it, which keeps memory to some tens of megabytes.
const NEW_SET: usize = 16;

/// Where a lexeme is used: its rule, alternative and index, and the lexeme.
pub type Use = (usize, usize, usize, Regex);

type Bytes = [u32; 8];

#[derive(Clone, Copy)]
pub struct Lexeme {
    /// Matches at least what the lexeme does.
    pub regex: Regex,
    /// False for a single character, which cannot overrun anything.
    pub has_parts: bool,
}

pub struct Search {
    probe: Probe,
    steps: Budget,
    first_bytes: HashMap<Regex, Bytes>,
    /// Whether a text of the first, followed by one of the bytes and anything, or else by nothing, matches the second.
    answers: HashMap<(Regex, Option<Bytes>, Regex), bool>,
}

impl Search {
    pub fn new(probe: Probe) -> Self {
        Self { probe, steps: Budget::new(STEPS, "steps"), first_bytes: HashMap::new(), answers: HashMap::new() }
    }

    /// The uses to break up: those that may overrun, or all of them once the search has become too much work.
    pub fn run(&mut self, rules: &Rules, describe: impl Fn(Regex) -> Lexeme) -> Vec<Use> {
        let mut uses = Vec::new();
        for (rule, alternatives) in rules.0.iter().enumerate() {
            for (alternative, symbols) in alternatives.iter().enumerate() {
                uses.extend(symbols.iter().enumerate().filter_map(|(index, symbol)| match *symbol {
                    Symbol::Lexeme(regex) => Some((rule, alternative, index, regex)),
                    Symbol::Rule(_) => None,
                }));
            }
        }
        let lexemes: Vec<_> = uses.iter().map(|&(.., regex)| describe(regex)).collect();
        let overruns = self.overruns(rules, &lexemes, |regex| describe(regex).regex);
        let overruns = overruns.unwrap_or_else(|_| lexemes.iter().map(|lexeme| lexeme.has_parts).collect());
        uses.into_iter().zip(overruns).filter_map(|(place, overruns)| overruns.then_some(place)).collect()
    }

    fn overruns(&mut self, rules: &Rules, lexemes: &[Lexeme], loose: impl Fn(Regex) -> Regex) -> Result<Vec<bool>> {
        let width = lexemes.len().div_ceil(32);
        self.steps.spend((rules.0.len() + lexemes.len()).saturating_mul(2 * NEW_SET * width))?;
        let exprs = &self.probe.exprs;
        let order = Order::new(rules, lexemes.len(), |regex| exprs.is_nullable(loose(regex)), &mut self.steps)?;
        let starts = lexemes.iter().map(|lexeme| self.first_bytes(lexeme.regex)).collect::<Result<Vec<_>>>()?;
        let start_alike = |a: usize, b: usize| starts[a].iter().zip(&starts[b]).any(|(a, b)| a & b != 0);

        // Two uses are rivals if both can start the text, or if they follow rivals that can match the same text.
        let mut rivals = vec![SimpleVob::alloc(lexemes.len()); lexemes.len()];
        let mut stale = order.first.clone();
        members(&order.first).for_each(|each| rivals[each].or(&order.first));
        while let Some(one) = stale.first_bit_set() {
            stale.set(one, false);
            let mut next = order.follow[one].clone();
            for other in members(&rivals[one]) {
                self.steps.spend(width + 8)?;
                if start_alike(one, other) && self.can_match(lexemes[one].regex, None, lexemes[other].regex)? {
                    next.or(&order.follow[other]);
                }
            }
            for follower in members(&order.follow[one]) {
                if grow(&mut rivals[follower], &next, &mut self.steps)? {
                    stale.set(follower, true);
                }
            }
        }

        let mut overruns = vec![false; lexemes.len()];
        for (one, rivals) in rivals.iter().enumerate() {
            self.steps.spend(8 * order.follow[one].num_set())?;
            let add_start = |bytes: Bytes, next: usize| std::array::from_fn(|word| bytes[word] | starts[next][word]);
            let next_bytes = members(&order.follow[one]).fold(Bytes::default(), add_start);
            for other in members(rivals).filter(|&other| lexemes[other].has_parts && start_alike(one, other)) {
                overruns[other] =
                    overruns[other] || self.can_match(lexemes[one].regex, Some(next_bytes), lexemes[other].regex)?;
            }
        }
        Ok(overruns)
    }

    fn first_bytes(&mut self, regex: Regex) -> Result<Bytes> {
        if let Some(&bytes) = self.first_bytes.get(&regex) {
            return Ok(bytes);
        }
        let mut bytes = Bytes::default();
        for byte in 0..=u8::MAX {
            bytes[usize::from(byte / 32)] |=
                u32::from(self.probe.after(regex, byte)? != Regex::NO_MATCH) << (byte % 32);
        }
        self.first_bytes.insert(regex, bytes);
        Ok(bytes)
    }

    fn can_match(&mut self, one: Regex, then: Option<Bytes>, other: Regex) -> Result<bool> {
        self.steps.spend(64)?;
        if let Some(&answer) = self.answers.get(&(one, then, other)) {
            return Ok(answer);
        }
        let exprs = &mut self.probe.exprs;
        // An empty match is no event for the lexer: what follows it is expected already.
        let mut texts = exprs.mk_and(&mut vec![one, Regex::NON_EMPTY_BYTE_STRING]);
        if let Some(bytes) = then {
            let byte = exprs.mk_byte_set(&bytes);
            texts = exprs.mk_concat_vec(&[texts, byte, Regex::ANY_BYTE_STRING]);
        }
        let both = exprs.mk_and(&mut vec![texts, other]);
        let answer = self.probe.matches_something(both)?;
        self.answers.insert((one, then, other), answer);
        Ok(answer)
    }
}

/// Which uses of lexemes can start the text, and which can come after each.
struct Order {
    first: SimpleVob,
    follow: Vec<SimpleVob>,
}

impl Order {
    fn new(rules: &Rules, uses: usize, is_nullable: impl Fn(Regex) -> bool, steps: &mut Budget) -> Result<Self> {
        // Uses are numbered from 0 in the order of the rules, and the rules after them.
        let mut nullable = Vec::with_capacity(uses);
        let mut productions = Vec::new();
        for (rule, alternatives) in rules.0.iter().enumerate() {
            for symbols in alternatives {
                let numbers = symbols.iter().map(|symbol| match *symbol {
                    Symbol::Rule(rule) => uses + rule,
                    Symbol::Lexeme(regex) => {
                        nullable.push(is_nullable(regex));
                        nullable.len() - 1
                    }
                });
                productions.push((uses + rule, numbers.collect::<Vec<_>>()));
            }
        }
        nullable.extend(rules.completable(|regex| Ok(is_nullable(regex)))?);

        let mut first = vec![SimpleVob::alloc(uses); nullable.len()];
        let mut follow = first.clone();
        (0..uses).for_each(|each| first[each].set(each, true));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (rule, symbols) in productions.iter().rev().chain(&productions) {
                // Going backwards, what the rest of the production can start with, and what can come next in all.
                let (mut rest, mut next) = (SimpleVob::alloc(uses), follow[*rule].clone());
                for &symbol in symbols.iter().rev() {
                    changed |= grow(&mut follow[symbol], &next, steps)?;
                    for set in [&mut rest, &mut next] {
                        if nullable[symbol] { set.or(&first[symbol]) } else { set.set_from(&first[symbol]) }
                    }
                }
                changed |= grow(&mut first[*rule], &rest, steps)?;
            }
        }
        follow.truncate(uses);
        Ok(Self { first: first.swap_remove(uses), follow })
    }
}

fn members(set: &SimpleVob) -> impl Iterator<Item = usize> {
    set.iter().map(|member| member as usize)
}

/// Adds members to a set, and says whether any was new.
fn grow(set: &mut SimpleVob, more: &SimpleVob, steps: &mut Budget) -> Result<bool> {
    steps.spend(3 * set.as_slice().len() + 16)?;
    let before = set.num_set();
    set.or(more);
    Ok(set.num_set() > before)
}
