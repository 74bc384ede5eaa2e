//! A parsed grammar. Nodes refer to each other by index, so neither depth nor cycles need a stack.

use std::collections::HashMap;

use crate::regexes::Count;

pub type Id = usize;

/// How far down a rule is searched for a reference to itself at its end.
const TAIL_DEPTH: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Character(char),
    /// One character of a class, in the syntax of the `regex` crate.
    Class(String),
    /// One token, of those whose code points are in a class.
    Tokens(String),
    Sequence(Vec<Id>),
    Choice(Vec<Id>),
    Repeat(Id, Count),
    /// A named rule, with its body once that is read.
    Rule(Option<Id>),
}

impl Node {
    pub fn children(&self) -> &[Id] {
        match self {
            Self::Character(_) | Self::Class(_) | Self::Tokens(_) => &[],
            Self::Sequence(children) | Self::Choice(children) => children,
            Self::Repeat(item, _) => std::slice::from_ref(item),
            Self::Rule(body) => body.as_slice(),
        }
    }
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Tree {
    pub fn add(&mut self, node: Node) -> Id {
        if let (Node::Sequence(_) | Node::Choice(_), &[only]) = (&node, node.children()) {
            return only;
        }
        *self.ids.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn declare_rule(&mut self) -> Id {
        self.nodes.push(Node::Rule(None));
        self.nodes.len() - 1
    }

    /// `r ::= a r | b` is defined as `a* b`, which may be regular, and which costs the parser no memory for each turn.
    pub fn define_rule(&mut self, rule: Id, mut body: Id) {
        if let Some((again, exit)) = self.split_tail(body, rule, TAIL_DEPTH) {
            let turns = self.add(Node::Repeat(again, Count::default()));
            body = self.add(Node::Sequence(vec![turns, exit]));
        }
        self.nodes[rule] = Node::Rule(Some(body));
    }

    /// `a` and `b` such that the node means `a rule | b`, if it can end with the rule.
    fn split_tail(&mut self, node: Id, rule: Id, depth: usize) -> Option<(Id, Id)> {
        let depth = depth.checked_sub(1)?;
        let (again, exit) = match self.nodes[node].clone() {
            _ if node == rule => (Node::Sequence(Vec::new()), Node::Choice(Vec::new())),
            Node::Sequence(parts) => {
                let (&last, start) = parts.split_last()?;
                let (again, exit) = self.split_tail(last, rule, depth)?;
                (Node::Sequence([start, &[again]].concat()), Node::Sequence([start, &[exit]].concat()))
            }
            Node::Choice(mut options) => {
                let mut agains = Vec::new();
                for option in &mut options {
                    if let Some((again, exit)) = self.split_tail(*option, rule, depth) {
                        agains.push(again);
                        *option = exit;
                    }
                }
                (Node::Choice(Some(agains).filter(|agains| !agains.is_empty())?), Node::Choice(options))
            }
            Node::Repeat(item, optional @ Count { min: 0, max: Some(1) }) => {
                let (again, exit) = self.split_tail(item, rule, depth)?;
                (Node::Sequence(vec![again]), Node::Repeat(exit, optional))
            }
            _ => return None,
        };
        Some((self.add(again), self.add(exit)))
    }
}
