//! Regular expressions over bytes, within a limit on the work that they take.

use std::collections::{BTreeSet, HashMap};

use llguidance::derivre::raw::{DerivCache, ExprSet, RelevanceCache};
use llguidance::derivre::{AlphabetInfo, ExprRef, RegexAst, RegexBuilder};

use crate::{Error, Result, limits};

/// A regular expression. Equal ones are mostly the same value.
pub type Regex = ExprRef;

/// How often something repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Count {
    pub min: u32,
    pub max: Option<u32>,
}

impl Count {
    /// The counts that are in both.
    pub fn and(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.into_iter().chain(other.max).min() }
    }

    /// What is left when some repetitions are done.
    pub fn after(self, done: u32) -> Self {
        Self { min: self.min.saturating_sub(done), max: self.max.map(|max| max.saturating_sub(done)) }
    }

    pub fn reaches(self, count: u32) -> bool {
        self.max.is_none_or(|max| count <= max)
    }

    pub fn is_empty(self) -> bool {
        !self.reaches(self.min)
    }
}

/// Where expressions are made and kept.
#[derive(Default)]
pub struct Regexes {
    pub builder: RegexBuilder,
    parsed: HashMap<String, Regex>,
}

impl Regexes {
    pub fn add(&mut self, ast: &RegexAst) -> Result<Regex> {
        let regex = self.builder.mk(ast).map_err(Error::too_complex)?;
        check_fuel(self.builder.exprset())?;
        Ok(regex)
    }

    /// An expression in the syntax of the `regex` crate, matching whole texts.
    pub fn parse(&mut self, source: &str) -> Result<Regex> {
        if let Some(&regex) = self.parsed.get(source) {
            return Ok(regex);
        }
        let regex = self.add(&RegexAst::Regex(source.to_owned()))?;
        self.parsed.insert(source.to_owned(), regex);
        Ok(regex)
    }

    pub fn literal(&mut self, text: &str) -> Result<Regex> {
        self.add(&RegexAst::Literal(text.to_owned()))
    }

    pub fn any_text(&mut self) -> Result<Regex> {
        self.parse("(?s:.*)")
    }

    pub fn sequence(&mut self, parts: &[Regex]) -> Result<Regex> {
        self.add(&RegexAst::Concat(asts(parts)))
    }

    pub fn any_of(&mut self, options: &[Regex]) -> Result<Regex> {
        // derivre panics when it factors options that are the same sequence but joined differently, like `ab|a(b)`.
        let a_choice = self.parse("|x")?;
        let exprs = self.builder.exprset();
        let is_choice = |option: Regex| exprs.get_tag(option) == exprs.get_tag(a_choice);
        let mut options = Vec::from_iter(BTreeSet::from_iter(options).into_iter().flat_map(|option| {
            if is_choice(*option) { exprs.get_args(*option) } else { std::slice::from_ref(option) }.iter().copied()
        }));
        options.sort_by(|&a, &b| exprs.iter_concat_bytes(a).cmp(exprs.iter_concat_bytes(b)));
        options.dedup_by(|a, b| exprs.iter_concat_bytes(*a).eq(exprs.iter_concat_bytes(*b)));
        self.add(&RegexAst::Or(asts(&options)))
    }

    pub fn all_of(&mut self, conditions: &[Regex]) -> Result<Regex> {
        self.add(&RegexAst::And(asts(conditions)))
    }

    /// What matches the first and none of the others.
    pub fn except(&mut self, regex: Regex, others: &[Regex]) -> Result<Regex> {
        let others = RegexAst::ExprRef(self.any_of(others)?);
        self.add(&RegexAst::And(vec![RegexAst::ExprRef(regex), RegexAst::Not(Box::new(others))]))
    }

    pub fn repeat(&mut self, item: Regex, count: Count) -> Result<Regex> {
        if count.is_empty() {
            return Ok(Regex::NO_MATCH);
        }
        self.add(&RegexAst::Repeat(Box::new(RegexAst::ExprRef(item)), count.min, count.max.unwrap_or(u32::MAX)))
    }

    /// Answers questions about the expressions that were made so far.
    pub fn probe(&self) -> Probe {
        // This copy factors no choices, as in the lexer. See `any_of`.
        let (_, exprs, _) = AlphabetInfo::from_exprset(self.builder.exprset().clone(), &[Regex::EMPTY_STRING]);
        Probe { exprs, derivatives: DerivCache::new(), relevance: RelevanceCache::new() }
    }
}

/// A copy of some expressions, to be taken apart without swelling the original.
pub struct Probe {
    pub exprs: ExprSet,
    derivatives: DerivCache,
    relevance: RelevanceCache,
}

impl Probe {
    /// What may follow a byte.
    pub fn after(&mut self, regex: Regex, byte: u8) -> Result<Regex> {
        let rest = self.derivatives.derivative(&mut self.exprs, regex, byte);
        check_fuel(&self.exprs)?;
        Ok(rest)
    }

    pub fn matches(&mut self, regex: Regex, text: &str) -> Result<bool> {
        let rest = text.bytes().try_fold(regex, |rest, byte| self.after(rest, byte))?;
        Ok(self.exprs.is_nullable(rest))
    }

    pub fn matches_something(&mut self, regex: Regex) -> Result<bool> {
        let fuel = limits::REGEX_FUEL.saturating_sub(self.exprs.cost());
        self.relevance.is_non_empty_limited(&mut self.exprs, regex, fuel).map_err(|_| out_of_fuel())
    }
}

fn asts(regexes: &[Regex]) -> Vec<RegexAst> {
    regexes.iter().copied().map(RegexAst::ExprRef).collect()
}

fn check_fuel(exprs: &ExprSet) -> Result<()> {
    if exprs.cost() > limits::REGEX_FUEL { Err(out_of_fuel()) } else { Ok(()) }
}

pub fn out_of_fuel() -> Error {
    Error::OverLimit { what: "steps of work on regular expressions", limit: limits::REGEX_FUEL as usize }
}
