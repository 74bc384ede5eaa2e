//! GBNF's text to a tree.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use chaski_text::{EncodeOptions, Token};
use regex_syntax::hir::{Class, ClassUnicode, Hir};

use super::scanner::Scanner;
use super::tree::{Id, Node, Tree};
use crate::error::excerpt;
use crate::regexes::Count;
use crate::vocabulary::Vocabulary;
use crate::{Error, Result, limits, references};

pub struct Parsed {
    pub tree: Tree,
    pub root: Id,
    pub root_line: usize,
    pub named_tokens: Vec<RangeInclusive<Token>>,
}

pub fn parse(text: &str, vocabulary: &Vocabulary) -> Result<Parsed> {
    let scanner = Scanner::new(text);
    let mut parser =
        Parser { scanner, vocabulary, tree: Tree::default(), rules: HashMap::new(), named_tokens: Vec::new() };
    let mut root_start = None;
    parser.scanner.skip_space(true);
    while parser.scanner.peek().is_some() {
        let start = parser.scanner;
        if parser.definition()? == "root" {
            root_start = Some(start);
        }
    }
    let root_line = root_start.ok_or(Error::MissingRoot)?.line();
    let undefined = parser.rules.iter().filter(|(_, (rule, _))| parser.tree.nodes[*rule] == Node::Rule(None));
    if let Some((name, (_, first_use))) = undefined.min_by_key(|(_, (rule, _))| rule) {
        return Err(
            first_use.error(format!("the rule {} is not defined; define it or correct the name", excerpt(name)))
        );
    }
    Ok(Parsed { root: parser.rules["root"].0, root_line, tree: parser.tree, named_tokens: parser.named_tokens })
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    vocabulary: &'a Vocabulary,
    tree: Tree,
    /// Each with the place where it is first named.
    rules: HashMap<&'a str, (Id, Scanner<'a>)>,
    named_tokens: Vec<RangeInclusive<Token>>,
}

impl<'a> Parser<'a> {
    /// Reads a rule, and returns its name.
    fn definition(&mut self) -> Result<&'a str> {
        let name = self.scanner.name().ok_or_else(|| self.scanner.expected("the name of a rule"))?;
        let rule = self.rule(name);
        self.scanner.skip_space(false);
        self.scanner.expect("::=")?;
        let body = self.choice(0)?;
        if !matches!(self.scanner.peek(), None | Some('\r' | '\n')) {
            return Err(self.scanner.expected("an item or the end of the rule"));
        }
        self.scanner.skip_space(true);
        self.tree.define_rule(rule, body);
        Ok(name)
    }

    fn rule(&mut self, name: &'a str) -> Id {
        self.rules.entry(name).or_insert_with(|| (self.tree.declare_rule(), self.scanner)).0
    }

    /// `depth` counts the open parentheses. Outside them, the end of a line ends an alternative that has begun.
    fn choice(&mut self, depth: usize) -> Result<Id> {
        limits::check(depth, limits::GROUP_DEPTH, "levels of parentheses")?;
        let mut options = Vec::new();
        while options.is_empty() || self.scanner.eat("|") {
            self.scanner.skip_space(true);
            let mut parts = Vec::new();
            while let Some(mut item) = self.item(depth)? {
                while let Some(count) = self.count(depth > 0)? {
                    item = self.tree.add(Node::Repeat(item, count));
                }
                parts.push(item);
            }
            options.push(self.tree.add(Node::Sequence(parts)));
        }
        Ok(self.tree.add(Node::Choice(options)))
    }

    fn item(&mut self, depth: usize) -> Result<Option<Id>> {
        let node = if let Some(name) = self.scanner.name() {
            return Ok(Some(self.rule(name)));
        } else if self.scanner.eat("(") {
            let group = self.choice(depth + 1)?;
            return self.scanner.expect(")").map(|()| Some(group));
        } else if self.scanner.eat("\"") {
            // A surrogate is in no text.
            let node = |code_point| char::from_u32(code_point).map_or(Node::Choice(Vec::new()), Node::Character);
            Node::Sequence(self.scanner.literal()?.into_iter().map(|each| self.tree.add(node(each))).collect())
        } else if self.scanner.eat("[") {
            self.scanner.class()?.map_or(Node::Sequence(Vec::new()), |class| Node::Class(source(class)))
        } else if self.scanner.eat(".") {
            Node::Class("(?s:.)".into())
        } else if matches!(self.scanner.peek(), Some('<' | '!')) {
            self.token_reference()?
        } else {
            return Ok(None);
        };
        Ok(Some(self.tree.add(node)))
    }

    fn count(&mut self, across_lines: bool) -> Result<Option<Count>> {
        let scanner = &mut self.scanner;
        scanner.skip_space(across_lines);
        for (sign, min, max) in [("*", 0, None), ("+", 1, None), ("?", 0, Some(1))] {
            if scanner.eat(sign) {
                return Ok(Some(Count { min, max }));
            }
        }
        if !scanner.eat("{") {
            return Ok(None);
        }
        scanner.skip_space(across_lines);
        let min = scanner.number()?;
        scanner.skip_space(across_lines);
        let mut max = Some(min);
        if scanner.eat(",") {
            scanner.skip_space(across_lines);
            max = if scanner.peek() == Some('}') { None } else { Some(scanner.number()?) };
            scanner.skip_space(across_lines);
        }
        scanner.expect("}")?;
        match (Count { min, max }) {
            _ if min as usize > limits::LEAST_COUNT => {
                Err(scanner.error(format!("an item must repeat over {} times; lower the count", limits::LEAST_COUNT)))
            }
            count if count.is_empty() => {
                Err(scanner.error("a repetition's first count is above its second; swap them"))
            }
            count => Ok(Some(count)),
        }
    }

    fn token_reference(&mut self) -> Result<Node> {
        let is_negated = self.scanner.eat("!");
        self.scanner.expect("<")?;
        let ranges = if self.scanner.eat("[") { self.token_ids()? } else { vec![self.named_token()?] };
        self.scanner.expect(">")?;
        self.named_tokens.extend(ranges.iter().cloned());
        limits::check(self.named_tokens.len(), limits::TOKEN_RANGES, "token references")?;
        let mut class = references::class(&ranges);
        if is_negated {
            class.symmetric_difference(&references::class(&[0..=Token::MAX]));
        } else if !ranges.into_iter().flatten().any(|token| self.vocabulary.is_matchable(token)) {
            let problem = "a reference names only unused tokens or end tokens, which are implied after root; remove it";
            return Err(self.scanner.error(problem));
        }
        Ok(Node::Tokens(source(class)))
    }

    fn token_ids(&mut self) -> Result<Vec<RangeInclusive<Token>>> {
        let size = self.vocabulary.tokenizer.vocab_size();
        let mut ranges = Vec::new();
        while ranges.is_empty() || self.scanner.eat(",") {
            let first = self.scanner.number()?;
            let last = if self.scanner.eat("-") { self.scanner.number()? } else { first };
            if first > last || last as usize >= size {
                return Err(self.scanner.error(format!("token ids must rise within a range, and be below {size}")));
            }
            ranges.push(first..=last);
        }
        self.scanner.expect("]").map(|()| ranges)
    }

    fn named_token(&mut self) -> Result<RangeInclusive<Token>> {
        let name = format!("<{}>", self.scanner.take_while(|next| next != '>' && next != '\n'));
        match self.vocabulary.tokenizer.encode(&name, EncodeOptions { add_special: false, parse_special: true })[..] {
            [token] => Ok(token..=token),
            _ => {
                Err(self.scanner.error(format!("{} is not one token of this model; quote it as text", excerpt(&name))))
            }
        }
    }
}

fn source(class: ClassUnicode) -> String {
    Hir::class(Class::Unicode(class)).to_string()
}
