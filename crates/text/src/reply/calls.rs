//! Reads the calls of a reply into names and JSON.

use std::collections::HashMap;
use std::sync::Arc;

use super::literal::{Literal, escape};
use super::marker::{Exits, Scanned, exits, scan};
use super::value::Value;
use super::{Arguments, CallFormat, Item, Kinds, Sign, Signature};
use crate::{Token, Tokenizer};

/// What the reader has found.
pub(super) enum Found {
    /// A call of this tool begins.
    Call(String),
    Arguments(Vec<u8>),
    /// A byte after the calls.
    Content(u8),
}

/// Where in the calls a reply is, and where a marker leads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    BeforeName,
    Name,
    /// Inside arguments that are one literal.
    Literal,
    /// A string's mark, after which the literal goes on.
    Mark,
    AfterLiteral,
    BetweenPairs,
    Key,
    /// The types are those of the schema, unless the marker tells them.
    Value(Option<Told>),
    AfterCall,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Told {
    String,
    Json,
}

#[derive(Clone)]
pub(super) struct Calls {
    grammar: Arc<Grammar>,
    place: Place,
    unread: Vec<Sign>,
    /// The name or the key so far.
    word: Vec<u8>,
    tool: String,
    literal: Literal,
    value: Value,
    pairs: usize,
    /// Whether the last thing was a marker, after which white space may be layout.
    follows_marker: bool,
}

struct Grammar {
    format: &'static CallFormat,
    exits: HashMap<Place, Exits<Place>>,
    signatures: HashMap<String, Signature>,
}

impl Calls {
    pub fn new(format: &'static CallFormat, signatures: HashMap<String, Signature>, tokenizer: &Tokenizer) -> Self {
        Self {
            grammar: Arc::new(Grammar { format, exits: all_exits(format, tokenizer), signatures }),
            place: Place::BeforeName,
            unread: Vec::new(),
            word: Vec::new(),
            tool: String::new(),
            literal: Literal::default(),
            value: Value::String,
            pairs: 0,
            follows_marker: false,
        }
    }

    /// The control tokens that its markers have.
    pub fn controls(&self) -> impl Iterator<Item = Token> {
        self.grammar.exits.values().flatten().flat_map(|(marker, _)| marker.controls())
    }

    pub fn push(&mut self, sign: Sign, found: &mut impl FnMut(Found)) {
        self.unread.push(sign);
        loop {
            let exits = match self.place {
                Place::Value(_) if !self.value.may_end() => None,
                Place::Value(_) => self.grammar.exits.get(&Place::Value(None)),
                place => self.grammar.exits.get(&place),
            };
            let mut json = Vec::new();
            match scan(&mut self.unread, exits.map_or(&[], Vec::as_slice)) {
                Some(Scanned::Exit(target, _)) => self.go_to(target, &mut json, found),
                Some(Scanned::Text(Sign::Byte(byte))) => self.take(byte, &mut json, found),
                Some(Scanned::Text(Sign::Control(_))) => {}
                None => return,
            }
            found(Found::Arguments(json));
        }
    }

    fn take(&mut self, byte: u8, json: &mut Vec<u8>, found: &mut impl FnMut(Found)) {
        let is_padded = matches!(&self.grammar.format.arguments, Arguments::Pairs(pairs) if pairs.is_padded);
        let follows_marker = std::mem::take(&mut self.follows_marker);
        match self.place {
            Place::Name | Place::Key => self.word.push(byte),
            Place::Literal => {
                self.literal.push(byte, json);
                if self.literal.is_balanced() {
                    self.place = Place::AfterLiteral;
                }
            }
            Place::Value(_) if is_padded && follows_marker && byte == b'\n' => {}
            Place::Value(_) => self.value.push(byte, json),
            Place::AfterCall if follows_marker && byte.is_ascii_whitespace() => self.follows_marker = true,
            Place::AfterCall => found(Found::Content(byte)),
            // The constraint allows nothing here.
            Place::BeforeName | Place::Mark | Place::AfterLiteral | Place::BetweenPairs => {}
        }
    }

    fn go_to(&mut self, target: Place, json: &mut Vec<u8>, found: &mut impl FnMut(Found)) {
        if target == Place::Mark {
            return self.literal.mark(json);
        }
        let word = String::from_utf8_lossy(&std::mem::take(&mut self.word)).into_owned();
        let arguments = &self.grammar.format.arguments;
        let has_pairs = matches!(arguments, Arguments::Pairs(_));
        if self.place == Place::Name {
            (self.tool, self.pairs) = (word.trim().to_owned(), 0);
            found(Found::Call(self.tool.clone()));
            self.literal = Literal::new(matches!(arguments, Arguments::Marked(_)));
            self.literal.push(b'{', json);
        }
        match target {
            Place::Value(told) => self.begin_value(&word, told, json),
            Place::BetweenPairs => self.value.end(json),
            Place::AfterCall if has_pairs && self.place != Place::AfterCall => json.push(b'}'),
            _ => {}
        }
        (self.place, self.follows_marker) = (target, true);
    }

    fn begin_value(&mut self, key: &str, told: Option<Told>, json: &mut Vec<u8>) {
        json.extend(if self.pairs > 0 { &b",\""[..] } else { b"\"" });
        key.bytes().for_each(|byte| escape(byte, json));
        json.extend(b"\":");
        let signature = self.grammar.signatures.get(&self.tool);
        let kinds = match told {
            Some(Told::Json) => Kinds::default(),
            Some(Told::String) => Kinds::STRING,
            None => signature.map_or(Kinds::STRING, |tool| tool.named.get(key).copied().unwrap_or(tool.others)),
        };
        self.value = Value::new(kinds, json);
        self.pairs += 1;
    }
}

impl CallFormat {
    /// The name and the arguments of each whole call in a text.
    pub(crate) fn whole_calls(&'static self, signs: &[Sign], tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        let (mut reader, mut calls, mut whole) = (Calls::new(self, HashMap::new(), tokenizer), Vec::new(), 0);
        for &sign in signs {
            reader.push(sign, &mut |found| match (found, calls.last_mut()) {
                (Found::Call(name), _) => calls.push((name, Vec::new())),
                (Found::Arguments(more), Some((_, json))) => json.extend(more),
                _ => {}
            });
            whole = if reader.place == Place::AfterCall { calls.len() } else { whole };
        }
        calls.truncate(whole);
        calls
    }
}

fn all_exits(format: &CallFormat, tokenizer: &Tokenizer) -> HashMap<Place, Exits<Place>> {
    let mut all = HashMap::<_, Exits<_>>::new();
    let mut add = |from: Place, pattern: &str, to: Place| {
        all.entry(from).or_default().extend(exits([pattern], to, tokenizer));
    };
    format.before_first_name().for_each(|opening| add(Place::BeforeName, &opening, Place::Name));
    format.before_next_name().iter().for_each(|between| add(Place::AfterCall, between, Place::Name));
    if !format.close.is_empty() {
        add(Place::AfterCall, format.close, Place::AfterCall);
    }
    let Arguments::Pairs(pairs) = &format.arguments else {
        format.after_name.iter().for_each(|pattern| add(Place::Name, &format!("{pattern}{{"), Place::Literal));
        format.after_arguments.iter().for_each(|pattern| add(Place::AfterLiteral, pattern, Place::AfterCall));
        if let Arguments::Marked(mark) = format.arguments {
            add(Place::Literal, mark, Place::Mark);
        }
        return all;
    };
    // A name may end with nothing but the first pair.
    let after_names = format.after_name.iter().map(|&pattern| (Place::Name, pattern));
    for (from, start) in after_names.chain([(Place::BetweenPairs, "")]) {
        add(from, &format!("{start}{}", pairs.before_key), Place::Key);
        format.after_arguments.iter().for_each(|end| add(from, &format!("{start}{end}"), Place::AfterCall));
    }
    add(Place::Key, pairs.after_key, Place::Value(pairs.after_key_of_json.map(|_| Told::String)));
    pairs.after_key_of_json.iter().for_each(|pattern| add(Place::Key, pattern, Place::Value(Some(Told::Json))));
    add(Place::Value(None), pairs.after_value, Place::BetweenPairs);
    if pairs.is_padded {
        let exits = all.entry(Place::Value(None)).or_default();
        let mut padded = exits[0].clone();
        padded.0.0.insert(0, Item::Sign(Sign::Byte(b'\n')));
        exits.push(padded);
    }
    all
}
