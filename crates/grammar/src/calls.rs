//! The grammar of a reply's tool calls: a family's format around each tool's schema.

use std::collections::HashMap;

use chaski_text::Tokenizer;
use chaski_text::reply::{Arguments, CallFormat, Signature};
use llguidance::api::GrammarInit;
use serde_json::Value;

use crate::limits::SchemaWork;
use crate::markers::Markers;
use crate::references::References;
use crate::regexes::{Regex, Regexes};
use crate::rules::{Rules, Symbol};
use crate::schema::{self, Notation, PairTags};
use crate::{Error, Result};

/// A tool that may be called.
#[derive(Clone, Copy, Debug)]
pub struct Tool<'a> {
    /// It has no white space, quotes or brackets.
    pub name: &'a str,
    /// The schema of its arguments.
    pub parameters: &'a Value,
    /// Whether a keyword that cannot be enforced is an error, and not passed over.
    pub is_strict: bool,
}

pub struct Compiled {
    pub grammar: GrammarInit,
    pub references: References,
    pub signatures: HashMap<String, Signature>,
}

pub fn compile(format: &CallFormat, tools: &[Tool], is_parallel: bool, tokenizer: &Tokenizer) -> Result<Compiled> {
    let (mut regexes, mut rules, mut markers) = (Regexes::default(), Rules::default(), Markers::new(tokenizer));
    let start = rules.declare();
    let notation = notation(&format.arguments, &mut markers, &mut regexes)?;
    let after_name = markers.any_of(format.after_name, &mut regexes)?;
    let after_arguments = Symbol::Lexeme(markers.any_of(format.after_arguments, &mut regexes)?);

    let (mut calls, mut arguments, mut signatures) = (Vec::new(), Vec::new(), HashMap::new());
    // Apart, so that a tool which is tried both ways does not pay twice.
    let (mut strict_work, mut lenient_work) = (SchemaWork::default(), SchemaWork::default());
    for tool in tools {
        let mut compile = |is_strict| {
            let work = if is_strict { &mut strict_work } else { &mut lenient_work };
            schema::arguments(tool.parameters, is_strict, notation, &mut regexes, &mut rules, work)
        };
        let compiled = compile(true).or_else(|error| if tool.is_strict { Err(error) } else { compile(false) });
        let (rule, signature) = compiled.map_err(|cause| Error::in_tool(tool.name, cause))?;
        let name = regexes.literal(tool.name)?;
        calls.push(vec![Symbol::Lexeme(regexes.sequence(&[name, after_name])?), Symbol::Rule(rule), after_arguments]);
        arguments.push(rule);
        signatures.insert(tool.name.to_owned(), signature);
    }
    let call = rules.add(calls);
    let mut all = vec![Symbol::Lexeme(markers.any_of(format.before_first_name(), &mut regexes)?), call];
    if is_parallel {
        let between = Symbol::Lexeme(markers.any_of(format.before_next_name(), &mut regexes)?);
        all.push(rules.add(vec![vec![], vec![Symbol::Rule(rules.0.len()), between, call]]));
    }
    all.push(Symbol::Lexeme(markers.one(format.close, &mut regexes)?));
    let line_break = Symbol::Lexeme(regexes.parse(r"\n\n?")?);
    all.push(rules.add(vec![vec![], vec![line_break]]));
    rules.0[start] = vec![all];

    let grammar = rules.finish(regexes, &arguments, |failures| {
        let tool = arguments.iter().position(|rule| *rule == failures[0]).unwrap_or(0);
        let problem = "no object can be written that meets every keyword; relax them".to_owned();
        Error::in_tool(tools[tool].name, Error::Schema { place: "#".to_owned(), problem })
    })?;
    Ok(Compiled { grammar, references: markers.references(), signatures })
}

fn notation(arguments: &Arguments, markers: &mut Markers, regexes: &mut Regexes) -> Result<Notation> {
    let mut marker = |pattern| -> Result<Regex> { markers.one(pattern, regexes) };
    Ok(match arguments {
        Arguments::Json => Notation::Json,
        Arguments::Marked(mark) => Notation::Marked(marker(mark)?),
        Arguments::Pairs(pairs) => Notation::Pairs(PairTags {
            before_key: marker(pairs.before_key)?,
            before_string: marker(pairs.after_key)?,
            before_json: marker(pairs.after_key_of_json.unwrap_or(pairs.after_key))?,
            after_value: marker(pairs.after_value)?,
            is_padded: pairs.is_padded,
        }),
    })
}
