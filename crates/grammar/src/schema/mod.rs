//! JSON Schema.
//!
//! The rules allow valid JSON only, but not all of it: where there is a choice, they keep to what a person would
//! write. llguidance has a compiler for schemas too, but it lets invalid numbers through, knows no lookahead, cannot
//! tell the `$ref`s of a `oneOf` apart, and has no bound on its stack or memory.

mod array;
mod branch;
mod document;
mod formats;
mod keywords;
mod numbers;
mod object;
mod pattern;
mod punctuation;
mod scalars;

use std::collections::HashMap;

use llguidance::api::GrammarInit;
use serde_json::Value;

use self::branch::{Branch, Expander};
use self::document::{Document, Id, Types};
use self::punctuation::Punctuation;
use crate::regexes::{Probe, Regex, Regexes};
use crate::rules::{Alternatives, Rules, Symbol};
use crate::{Result, limits};

pub fn compile(root: &Value, is_strict: bool) -> Result<GrammarInit> {
    let mut regexes = Regexes::default();
    let document = Document::read(root, is_strict, &mut regexes)?;
    let mut compiler = Compiler {
        document: &document,
        expander: Expander::new(&document),
        patterns: regexes.probe(),
        punctuation: Punctuation::new(&mut regexes)?,
        regexes,
        rules: Rules::default(),
        rule_of: HashMap::new(),
        undefined: Vec::new(),
        compiled: HashMap::new(),
    };
    compiler.value(vec![Document::ROOT]);
    while let Some((rule, schemas)) = compiler.undefined.pop() {
        compiler.rules.0[rule] = compiler.alternatives(&schemas)?;
    }
    let Compiler { rules, regexes, rule_of, .. } = compiler;
    rules.finish(regexes, |failures| {
        let schema_of: HashMap<_, _> =
            rule_of.iter().filter_map(|(schemas, rule)| Some((rule, *schemas.first()?))).collect();
        let deepest = failures.iter().rev().find_map(|rule| schema_of.get(rule).copied());
        document
            .error(deepest.unwrap_or(Document::ROOT), "no value can be written that meets every keyword (and no more than one alternative of a oneOf); relax them")
    })
}

struct Compiler<'a> {
    document: &'a Document<'a>,
    expander: Expander<'a>,
    /// For matching names against `patternProperties`.
    patterns: Probe,
    punctuation: Punctuation,
    regexes: Regexes,
    rules: Rules,
    rule_of: HashMap<Vec<Id>, usize>,
    undefined: Vec<(usize, Vec<Id>)>,
    /// For each branch, its scalars and its containers.
    compiled: HashMap<Branch<'a>, (Regex, Vec<Symbol>)>,
}

impl<'a> Compiler<'a> {
    /// The values that are valid under all of some schemas. The rule is defined later, so recursion takes no stack.
    fn value(&mut self, mut schemas: Vec<Id>) -> Symbol {
        schemas.dedup();
        Symbol::Rule(*self.rule_of.entry(schemas).or_insert_with_key(|schemas| {
            let rule = self.rules.declare();
            self.undefined.push((rule, schemas.clone()));
            rule
        }))
    }

    fn alternatives(&mut self, schemas: &[Id]) -> Result<Alternatives> {
        let (mut scalars, mut symbols) = (Vec::new(), Vec::new());
        for branch in self.expander.expand(schemas)?.iter() {
            if !self.compiled.contains_key(branch) {
                let compiled = self.branch(branch)?;
                self.compiled.insert(branch.clone(), compiled);
            }
            scalars.push(self.compiled[branch].0);
            symbols.extend(&self.compiled[branch].1);
        }
        symbols.push(Symbol::Lexeme(self.regexes.any_of(&scalars)?));
        Ok(symbols.into_iter().map(|symbol| vec![symbol]).collect())
    }

    fn branch(&mut self, branch: &Branch<'a>) -> Result<(Regex, Vec<Symbol>)> {
        let mut containers = Vec::new();
        if self.may_write(branch, Types::ARRAY)? {
            containers.push(self.array(branch)?);
        }
        if self.may_write(branch, Types::OBJECT)? {
            containers.push(self.object(branch)?);
        }
        self.check_size()?;
        Ok((self.scalars(branch)?, containers))
    }

    /// Not if a rival takes every container of the type.
    fn may_write(&mut self, branch: &Branch<'a>, container: Types) -> Result<bool> {
        Ok(branch.types_to_write().has(container)
            && self.expander.rivals(branch, container)?.iter().all(|(_, rival)| rival.implied_types().has(container)))
    }

    /// Many rules turn out to be unused, so the limit on those that are used comes later.
    fn check_size(&self) -> Result<()> {
        limits::check(self.rules.0.len(), 4 * limits::COMPILED_SIZE, "rules once multiplied out")
    }

    fn overlap(&self, excluded: Id) -> crate::Error {
        let problem = "oneOf or not must rule this out, but it differs from the rest in no type, constant or required \
                       property; add one, or use anyOf";
        self.document.error(excluded, problem)
    }
}
