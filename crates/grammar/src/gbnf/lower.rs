//! A tree to rules, with lexemes as long as is safe.

use std::collections::HashMap;

use llguidance::derivre::RegexAst;

use super::overrun::{self, Lexeme};
use super::tree::{Id, Node, Tree};
use crate::limits::{self, Budget};
use crate::regexes::{Count, Regex, Regexes};
use crate::rules::{Alternatives, Rules, Symbol};
use crate::{Result, references};

/// Levels within one lexeme. What is deeper is left to the parser.
const LEXEME_HEIGHT: usize = 100;
/// Counts above this are taken as unbounded when lexemes are compared, which would otherwise try every one.
const COUNTED: u32 = 8;

pub fn lower(tree: Tree, root: Id) -> Result<(Rules, Regexes)> {
    let mut lowering = Lowering {
        regular: vec![None; tree.nodes.len()],
        tree,
        exact: Regexes::default(),
        loose: Regexes::default(),
        written_out: Budget::new(limits::REGEX_FUEL as usize, "items once its rules are written out"),
        lexemes: HashMap::new(),
        rules: Rules::default(),
        rule_of: HashMap::new(),
        undefined: Vec::new(),
    };
    lowering.find_regular_nodes()?;
    let start = lowering.rules.declare();
    lowering.rules.0[start] = vec![vec![lowering.symbol(root)]];
    lowering.define_rules()?;
    let mut search = overrun::Search::new(lowering.loose.probe());
    loop {
        let overrunning = search.run(&lowering.rules, |regex| lowering.lexeme(regex));
        if overrunning.is_empty() {
            return Ok((lowering.rules, lowering.exact));
        }
        for (rule, alternative, index, regex) in overrunning {
            lowering.rules.0[rule][alternative][index] = lowering.rule(lowering.lexemes[&regex]);
        }
        lowering.define_rules()?;
    }
}

/// A node that leads to no recursion.
#[derive(Clone, Copy)]
struct Regular {
    exact: Regex,
    /// Matches all that `exact` does.
    loose: Regex,
    height: usize,
    /// Items in a row, once nested sequences are flattened.
    length: usize,
}

struct Lowering {
    tree: Tree,
    regular: Vec<Option<Regular>>,
    exact: Regexes,
    loose: Regexes,
    written_out: Budget,
    /// The first node with each exact expression. Its parts came before it, so breaking lexemes up comes to an end.
    lexemes: HashMap<Regex, Id>,
    rules: Rules,
    rule_of: HashMap<Id, usize>,
    undefined: Vec<Id>,
}

impl Lowering {
    /// Visits each node after its children, and so never one that leads to a cycle.
    fn find_regular_nodes(&mut self) -> Result<()> {
        let mut waiting: Vec<_> = self.tree.nodes.iter().map(|node| node.children().len()).collect();
        let mut parents = vec![Vec::new(); waiting.len()];
        for (parent, node) in self.tree.nodes.iter().enumerate() {
            node.children().iter().for_each(|&child| parents[child].push(parent));
        }
        let mut ready: Vec<_> = (0..waiting.len()).filter(|&id| waiting[id] == 0).collect();
        while let Some(id) = ready.pop() {
            self.examine(id)?;
            for &parent in &parents[id] {
                waiting[parent] -= 1;
                ready.extend((waiting[parent] == 0).then_some(parent));
            }
        }
        Ok(())
    }

    fn examine(&mut self, id: Id) -> Result<()> {
        let node = &self.tree.nodes[id];
        let parts: Option<Vec<_>> = node.children().iter().map(|&child| self.regular[child]).collect();
        let Some(parts) = parts.filter(|parts| parts.iter().all(|part| part.height < LEXEME_HEIGHT)) else {
            return Ok(());
        };
        // A sequence is copied into those that hold it, so a few rules can double their way to any length.
        let lengths = parts.iter().map(|part| part.length);
        let length = match node {
            Node::Sequence(_) => lengths.fold(0, usize::saturating_add),
            _ => lengths.max().unwrap_or(1),
        };
        self.written_out.spend(if matches!(node, Node::Sequence(_)) { length } else { 1 })?;
        let (exact, loose): (Vec<_>, Vec<_>) = parts.iter().map(|part| (part.exact, part.loose)).unzip();
        let exact = expression(&mut self.exact, node, &exact, |count| count)?;
        let loosen = |Count { min, max }| Count { min: min.min(COUNTED), max: max.filter(|&max| max <= COUNTED) };
        let loose = expression(&mut self.loose, node, &loose, loosen)?;
        let height = parts.iter().map(|part| part.height + 1).max().unwrap_or(0);
        self.regular[id] = Some(Regular { exact, loose, height, length });
        self.lexemes.entry(exact).or_insert(id);
        Ok(())
    }

    fn lexeme(&self, exact: Regex) -> Lexeme {
        let regular = self.regular[self.lexemes[&exact]].expect("lexemes are regular");
        Lexeme { regex: regular.loose, has_parts: regular.height > 0 }
    }

    fn symbol(&mut self, id: Id) -> Symbol {
        self.regular[id].map_or_else(|| self.rule(id), |regular| Symbol::Lexeme(regular.exact))
    }

    fn rule(&mut self, id: Id) -> Symbol {
        Symbol::Rule(*self.rule_of.entry(id).or_insert_with(|| {
            self.undefined.push(id);
            self.rules.declare()
        }))
    }

    fn define_rules(&mut self) -> Result<()> {
        while let Some(id) = self.undefined.pop() {
            self.rules.0[self.rule_of[&id]] = self.alternatives(id)?;
            limits::check(self.rules.0.len(), limits::COMPILED_SIZE, "rules once compiled")?;
        }
        Ok(())
    }

    fn alternatives(&mut self, id: Id) -> Result<Alternatives> {
        let node = self.tree.nodes[id].clone();
        let is_regular = |id: &Id| self.regular[*id].is_some();
        let mut parts = node.children().to_vec();
        // Regular parts are joined where they can be, unless this is a lexeme that is being broken up.
        if !parts.iter().all(is_regular) {
            if matches!(node, Node::Choice(_)) {
                parts.sort_by_key(is_regular);
            }
            let runs: Vec<_> = parts.chunk_by(|a, b| is_regular(a) && is_regular(b)).map(<[Id]>::to_vec).collect();
            let join = if matches!(node, Node::Choice(_)) { Node::Choice } else { Node::Sequence };
            parts = runs.into_iter().map(|run| self.add(join(run))).collect::<Result<_>>()?;
        }
        let symbols: Vec<_> = parts.into_iter().map(|part| self.symbol(part)).collect();
        Ok(match node {
            Node::Choice(_) => symbols.into_iter().map(|symbol| vec![symbol]).collect(),
            Node::Repeat(_, count) => vec![vec![self.rules.repeat(symbols[0], count)]],
            _ => vec![symbols],
        })
    }

    fn add(&mut self, node: Node) -> Result<Id> {
        let id = self.tree.add(node);
        if id == self.regular.len() {
            self.regular.push(None);
            self.examine(id)?;
        }
        Ok(id)
    }
}

fn expression(regexes: &mut Regexes, node: &Node, parts: &[Regex], adjust: fn(Count) -> Count) -> Result<Regex> {
    match node {
        Node::Character(character) => regexes.literal(&character.to_string()),
        Node::Class(class) => regexes.parse(class),
        Node::Tokens(class) => {
            regexes.add(&RegexAst::Concat(vec![RegexAst::Byte(references::MARKER), RegexAst::Regex(class.clone())]))
        }
        Node::Sequence(_) => regexes.sequence(parts),
        Node::Choice(_) => regexes.any_of(parts),
        Node::Repeat(_, count) => regexes.repeat(parts[0], adjust(*count)),
        Node::Rule(_) => Ok(parts[0]),
    }
}
