//! Context-free rules over lexemes: what schemas and GBNF compile to, and what llguidance's Lark compiles to as well.
//!
//! Nothing here recurses along the rules, so chains of any length are safe.

use std::collections::HashMap;

use llguidance::api::GrammarInit;
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Grammar, SymIdx, SymbolProps};

use crate::regexes::{Count, Regex, Regexes};
use crate::{Error, Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Rule(usize),
    Lexeme(Regex),
}

pub type Alternatives = Vec<Vec<Symbol>>;

/// The first rule is the start.
#[derive(Default)]
pub struct Rules(pub Vec<Alternatives>);

impl Rules {
    /// A rule whose alternatives come later.
    pub fn declare(&mut self) -> usize {
        self.0.push(Vec::new());
        self.0.len() - 1
    }

    pub fn add(&mut self, alternatives: Alternatives) -> Symbol {
        self.0.push(alternatives);
        Symbol::Rule(self.0.len() - 1)
    }

    /// Takes rules in the logarithm of the count, and has one way to read each number of items.
    pub fn repeat(&mut self, item: Symbol, count: Count) -> Symbol {
        let least = self.exactly(item, count.min);
        let more = match count.after(count.min).max {
            Some(max) => self.at_most(item, max),
            // An Earley parser takes left recursion in constant space.
            None => self.add(vec![vec![], vec![Symbol::Rule(self.0.len()), item]]),
        };
        self.add(vec![[least, vec![more]].concat()])
    }

    fn exactly(&mut self, item: Symbol, count: u32) -> Vec<Symbol> {
        if count < 2 {
            return vec![item; count as usize];
        }
        let pair = self.add(vec![vec![item, item]]);
        [self.exactly(pair, count / 2), vec![item; count as usize % 2]].concat()
    }

    fn at_most(&mut self, item: Symbol, count: u32) -> Symbol {
        let alternatives = match count {
            0 => vec![vec![]],
            1 => vec![vec![], vec![item]],
            _ if count.is_multiple_of(2) => vec![vec![], vec![item, self.at_most(item, count - 1)]],
            _ => {
                let pair = self.add(vec![vec![item, item]]);
                vec![vec![self.at_most(pair, count / 2), self.at_most(item, 1)]]
            }
        };
        self.add(alternatives)
    }

    /// Whether each rule can be completed, if only the lexemes that pass a test are used.
    pub fn completable(&self, mut usable: impl FnMut(Regex) -> Result<bool>) -> Result<Vec<bool>> {
        // For each alternative, its rule and how many of its symbols are still in doubt.
        let mut doubts = Vec::new();
        let mut users = vec![Vec::new(); self.0.len()];
        for (rule, alternatives) in self.0.iter().enumerate() {
            for symbols in alternatives {
                let mut count = 0;
                for &symbol in symbols {
                    match symbol {
                        Symbol::Rule(used) => users[used].push(doubts.len()),
                        Symbol::Lexeme(regex) if usable(regex)? => continue,
                        Symbol::Lexeme(_) => {}
                    }
                    count += 1;
                }
                doubts.push((rule, count));
            }
        }
        let mut completable = vec![false; self.0.len()];
        let mut found: Vec<_> = doubts.iter().filter(|(_, count)| *count == 0).map(|&(rule, _)| rule).collect();
        while let Some(rule) = found.pop() {
            if !std::mem::replace(&mut completable[rule], true) {
                for &user in &users[rule] {
                    let (rule, count) = &mut doubts[user];
                    *count -= 1;
                    found.extend((*count == 0).then_some(*rule));
                }
            }
        }
        Ok(completable)
    }

    /// The grammar, without the alternatives that lead to dead ends. If that leaves nothing of one of the `needed`
    /// rules, `explain` gets a chain of rules from that one, each of which fails for want of the next.
    pub fn finish(
        mut self,
        regexes: Regexes,
        needed: &[usize],
        explain: impl FnOnce(&[usize]) -> Error,
    ) -> Result<GrammarInit> {
        let mut probe = regexes.probe();
        let mut lexemes = HashMap::new();
        let completable = self.completable(|regex| {
            let usable = probe.matches_something(regex)?;
            lexemes.insert(regex, usable);
            Ok(usable)
        })?;
        if let Some(&failed) = needed.iter().find(|&&rule| !completable[rule]) {
            return Err(explain(&self.chain_of_failures(failed, completable)));
        }
        let is_usable = |symbol: &Symbol| match symbol {
            Symbol::Rule(rule) => completable[*rule],
            Symbol::Lexeme(regex) => lexemes[regex],
        };
        self.0.iter_mut().for_each(|alternatives| alternatives.retain(|symbols| symbols.iter().all(is_usable)));
        let symbols = self.reachable()?;
        self.hand_over(&symbols, regexes)
    }

    fn chain_of_failures(&self, first: usize, mut settled: Vec<bool>) -> Vec<usize> {
        let unsettled = |symbol: &Symbol, settled: &[bool]| match *symbol {
            Symbol::Rule(rule) if !settled[rule] => Some(rule),
            _ => None,
        };
        let next = |&rule: &usize| {
            settled[rule] = true;
            self.0[rule].iter().flatten().find_map(|symbol| unsettled(symbol, &settled))
        };
        std::iter::successors(Some(first), next).collect()
    }

    /// The symbols that the start leads to, nearest first.
    fn reachable(&self) -> Result<Vec<Symbol>> {
        let mut size = limits::Budget::new(limits::COMPILED_SIZE, "alternatives and terminals once compiled");
        let mut symbols = vec![Symbol::Rule(0)];
        let mut seen = std::collections::HashSet::from([Symbol::Rule(0)]);
        let mut next = 0;
        while let Some(&symbol) = symbols.get(next) {
            match symbol {
                Symbol::Rule(rule) => {
                    size.spend(self.0[rule].len())?;
                    symbols.extend(self.0[rule].iter().flatten().filter(|&&symbol| seen.insert(symbol)));
                }
                Symbol::Lexeme(_) => size.spend(1)?,
            }
            next += 1;
        }
        Ok(symbols)
    }

    fn hand_over(&self, symbols: &[Symbol], regexes: Regexes) -> Result<GrammarInit> {
        let mut lexer = LexerSpec::new().map_err(Error::too_complex)?;
        lexer.regex_builder = regexes.builder;
        lexer.setup_lexeme_class(RegexAst::NoMatch).map_err(Error::too_complex)?;
        let mut grammar = Grammar::new(None);
        // Marking the first rule too keeps it from being inlined. llguidance would miss that its start may be empty.
        let mut declare = |is_start| grammar.fresh_symbol_ext("", SymbolProps { is_start, ..SymbolProps::default() });
        let start = declare(true);
        // Farthest first, since llguidance finds what may be empty by sweeping in this order until nothing changes.
        let fresh = symbols.iter().rev().map(|&symbol| (symbol, declare(symbol == Symbol::Rule(0))));
        let ids: HashMap<Symbol, SymIdx> = fresh.collect();
        for symbol in symbols {
            let defined = match *symbol {
                Symbol::Rule(rule) => self.0[rule]
                    .iter()
                    .try_for_each(|parts| grammar.add_rule(ids[symbol], parts.iter().map(|part| ids[part]).collect())),
                Symbol::Lexeme(Regex::EMPTY_STRING) => grammar.add_rule(ids[symbol], Vec::new()),
                Symbol::Lexeme(regex) => lexer
                    .add_greedy_lexeme(String::new(), RegexAst::ExprRef(regex), false, None, usize::MAX)
                    .and_then(|lexeme| grammar.make_terminal(ids[symbol], lexeme, &lexer)),
            };
            defined.map_err(Error::too_complex)?;
        }
        grammar.add_rule(start, vec![ids[&Symbol::Rule(0)]]).map_err(Error::too_complex)?;
        Ok(GrammarInit::Internal(grammar, lexer))
    }
}
