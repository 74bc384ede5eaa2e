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
mod notation;
mod numbers;
mod object;
mod order;
mod pairs;
mod pattern;
mod punctuation;
mod reader;
mod scalars;

use std::collections::HashMap;

use chaski_text::reply::Signature;
use llguidance::api::GrammarInit;
use serde_json::Value;

use self::branch::{Branch, Expander};
use self::document::{Document, Id, Types};
pub use self::notation::{Notation, PairTags};
use self::object::Frame;
use self::punctuation::Punctuation;
use self::reader::Reader;
use crate::limits::{Budget, SchemaWork};
use crate::regexes::{Probe, Regex, Regexes};
use crate::rules::{Alternatives, Rules, Symbol};
use crate::{Result, limits};

pub fn compile(root: &Value, is_strict: bool) -> Result<GrammarInit> {
    let (mut regexes, mut rules, mut work) = (Regexes::default(), Rules::default(), SchemaWork::default());
    let document = Reader::read(root, is_strict, &mut regexes, &mut work.patterns)?;
    let mut compiler = Compiler::new(&document, is_strict, &mut regexes, &mut rules, &mut work.steps)?;
    compiler.value(vec![Document::ROOT]);
    compiler.define_all()?;
    let rule_of = compiler.rule_of;
    rules.finish(regexes, &[0], |failures| {
        let schema_of: HashMap<_, _> =
            rule_of.iter().filter_map(|(schemas, rule)| Some((rule, *schemas.first()?))).collect();
        let deepest = failures.iter().rev().find_map(|rule| schema_of.get(rule).copied());
        document
            .error(deepest.unwrap_or(Document::ROOT), "no value can be written that meets every keyword (and no more than one alternative of a oneOf); relax them")
    })
}

/// Adds a rule for a tool's arguments, which are an object whatever else the schema allows.
pub fn arguments(
    root: &Value,
    is_strict: bool,
    notation: Notation,
    regexes: &mut Regexes,
    rules: &mut Rules,
    work: &mut SchemaWork,
) -> Result<(usize, Signature)> {
    let document = Reader::read(root, is_strict, regexes, &mut work.patterns)?;
    let plain = Compiler::new(&document, is_strict, regexes, rules, &mut work.steps)?;
    let mut compiler = Compiler { notation, is_call: true, ..plain };
    let branches = compiler.expander.expand(&[Document::ROOT])?;
    let branches = Vec::from_iter(branches.iter().filter(|branch| branch.types().has(Types::OBJECT)));
    let (rule, signature) = (compiler.rules.declare(), compiler.signature(&branches)?);
    let frame = if let Notation::Pairs(tags) = notation { Frame::Pairs(tags, &signature) } else { Frame::Braces };
    for branch in branches {
        if compiler.is_unrivalled(branch, Types::OBJECT)? {
            let object = compiler.object(branch, frame)?;
            compiler.rules.0[rule].push(vec![object]);
        }
    }
    compiler.define_all()?;
    Ok((rule, signature))
}

struct Compiler<'a> {
    document: &'a Document<'a>,
    is_strict: bool,
    notation: Notation,
    /// Whether the values are a call's arguments.
    is_call: bool,
    expander: Expander<'a>,
    /// For matching names against `patternProperties`. It copies all earlier tools' expressions, so it is made at need.
    patterns: Option<Probe>,
    punctuation: Punctuation,
    regexes: &'a mut Regexes,
    rules: &'a mut Rules,
    rule_of: HashMap<Vec<Id>, usize>,
    undefined: Vec<(usize, Vec<Id>)>,
    /// For each branch, its scalars and its containers.
    compiled: HashMap<Branch<'a>, (Regex, Vec<Symbol>)>,
}

impl<'a> Compiler<'a> {
    fn new(
        document: &'a Document,
        is_strict: bool,
        regexes: &'a mut Regexes,
        rules: &'a mut Rules,
        steps: &'a mut Budget,
    ) -> Result<Self> {
        Ok(Self {
            document,
            is_strict,
            notation: Notation::Json,
            is_call: false,
            expander: Expander::new(document, steps),
            patterns: None,
            punctuation: Punctuation::new(regexes)?,
            regexes,
            rules,
            rule_of: HashMap::new(),
            undefined: Vec::new(),
            compiled: HashMap::new(),
        })
    }

    fn define_all(&mut self) -> Result<()> {
        while let Some((rule, schemas)) = self.undefined.pop() {
            self.rules.0[rule] = self.alternatives(&schemas)?;
        }
        Ok(())
    }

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
            let (scalar, containers) = self.compiled(branch)?;
            scalars.push(scalar);
            symbols.extend(containers);
        }
        symbols.push(Symbol::Lexeme(self.regexes.any_of(&scalars)?));
        Ok(symbols.into_iter().map(|symbol| vec![symbol]).collect())
    }

    fn compiled(&mut self, branch: &Branch<'a>) -> Result<(Regex, Vec<Symbol>)> {
        if !self.compiled.contains_key(branch) {
            let compiled = self.branch(branch)?;
            self.compiled.insert(branch.clone(), compiled);
        }
        Ok(self.compiled[branch].clone())
    }

    fn branch(&mut self, branch: &Branch<'a>) -> Result<(Regex, Vec<Symbol>)> {
        let mut containers = Vec::new();
        if self.may_write(branch, Types::ARRAY)? {
            containers.push(self.array(branch)?);
        }
        if self.may_write(branch, Types::OBJECT)? {
            containers.push(self.object(branch, Frame::Braces)?);
        }
        self.check_size()?;
        Ok((self.scalars(branch)?, containers))
    }

    fn may_write(&mut self, branch: &Branch<'a>, container: Types) -> Result<bool> {
        Ok(branch.types_to_write().has(container) && self.is_unrivalled(branch, container)?)
    }

    /// Not if a rival takes every container of the type.
    fn is_unrivalled(&mut self, branch: &Branch<'a>, container: Types) -> Result<bool> {
        Ok(self.expander.rivals(branch, container)?.iter().all(|(_, rival)| rival.implied_types().has(container)))
    }

    /// Many rules turn out to be unused, so the limit on those that are used comes later.
    fn check_size(&self) -> Result<()> {
        limits::check(self.rules.0.len(), 4 * limits::COMPILED_SIZE, "rules once multiplied out")
    }

    /// Refuses a rival that cannot be ruled out, unless that is to be passed over.
    fn overlap(&self, excluded: Id) -> Result<()> {
        let problem = "oneOf or not must rule this out, but it differs from the rest in no type, constant or required \
                       property; add one, or use anyOf";
        if self.is_strict { Err(self.document.error(excluded, problem)) } else { Ok(()) }
    }
}
