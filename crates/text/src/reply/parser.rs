//! From a reply's tokens to its parts, as they come.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::calls::{Calls, Found};
use super::{Part, Section, Sections, Shape, Sign, Signature, Start};
use crate::{TextStream, Token, Tokenizer};

/// What goes into the content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Showing {
    /// Only what the model says.
    #[default]
    Content,
    /// Also its reasoning as it is written, which still makes parts of its own.
    ReasoningToo,
    /// Also its reasoning as it is written, which makes no parts.
    ReasoningInstead,
    /// The whole reply as it is written.
    Everything,
}

/// An id for a call: nine letters and digits, which is the only form that every template takes.
pub fn call_id(seed: impl Hash) -> String {
    const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let base = DIGITS.len() as u64;
    (0..9).map(|place| char::from(DIGITS[(hasher.finish() / base.pow(place) % base) as usize])).collect()
}

/// However a reply is cut into tokens, its parts join to the same.
#[derive(Clone)]
pub struct Parser {
    tokenizer: Arc<Tokenizer>,
    sections: Sections,
    calls: Option<Calls>,
    showing: Showing,
    /// The control tokens that are spelled out where a reply is shown as it is written.
    markers: Arc<[Token]>,
    /// Tags and white space that are shown unless calls follow them.
    layout: Vec<Sign>,
    output: Output,
}

#[derive(Clone, Default)]
struct Output {
    reasoning: TextStream,
    content: TextStream,
    arguments: TextStream,
    id_seed: u64,
    call_count: usize,
    parts: Vec<Part>,
}

impl Parser {
    /// At the start of a reply. `signatures` has the tools by name.
    pub fn new(
        shape: Shape,
        signatures: HashMap<String, Signature>,
        showing: Showing,
        tokenizer: &Arc<Tokenizer>,
    ) -> Self {
        let sections = Sections::new(shape, tokenizer);
        let calls = shape.calls.map(|format| Calls::new(format, signatures, tokenizer));
        let controls = sections.controls().chain(calls.iter().flat_map(Calls::controls));
        let markers = controls.filter(|token| !tokenizer.end_of_generation().contains(token)).collect();
        // Clients that look for reasoning in the content need the tag that the prompt has.
        let shows_tags = matches!(showing, Showing::ReasoningToo | Showing::ReasoningInstead);
        let opened = shape.reasoning.filter(|_| shows_tags && shape.start == Start::Reasoning);
        let layout = Sign::of_text(opened.map_or("", |tags| tags.open), tokenizer);
        Self { tokenizer: tokenizer.clone(), sections, calls, showing, markers, layout, output: Output::default() }
    }

    /// The ids of calls come from this, so each reply needs its own.
    pub fn with_id_seed(mut self, seed: u64) -> Self {
        self.output.id_seed = seed;
        self
    }

    /// Takes a token, and returns what is now settled.
    pub fn push(&mut self, token: Token) -> Vec<Part> {
        let tokenizer = self.tokenizer.clone();
        self.push_signs(Sign::of_token(token, &tokenizer))
    }

    /// The same for any stretch of a reply.
    pub fn push_signs(&mut self, signs: impl IntoIterator<Item = Sign>) -> Vec<Part> {
        let mut routed = Vec::new();
        signs.into_iter().for_each(|sign| self.sections.push(sign, &mut |section, sign| routed.push((section, sign))));
        self.take(routed)
    }

    /// Ends the reply, and returns what was held back. A call that is cut short stays so.
    pub fn finish(&mut self) -> Vec<Part> {
        let mut routed = Vec::new();
        self.sections.finish(&mut |section, sign| routed.push((section, sign)));
        let mut parts = self.take(routed);
        self.show_layout();
        parts.append(&mut self.output.parts);
        Part::Reasoning(self.output.reasoning.finish()).add_to(&mut parts);
        Part::Content(self.output.content.finish()).add_to(&mut parts);
        parts
    }

    /// Whether some of what it has taken may still turn out to be content.
    pub fn is_holding(&self) -> bool {
        !(self.sections.unread().is_empty() && self.layout.is_empty() && self.output.content.is_settled())
    }

    /// Whether the reply is in its reasoning.
    pub fn is_reasoning(&self) -> bool {
        self.sections.section() == Section::Reasoning
    }

    /// Whether a call has begun.
    pub fn has_calls(&self) -> bool {
        self.output.call_count > 0
    }

    fn take(&mut self, routed: Vec<(Section, Sign)>) -> Vec<Part> {
        for (section, sign) in routed {
            match (section, self.showing) {
                (_, Showing::Everything) => self.show(sign),
                (Section::Between, Showing::Content) => {}
                (Section::Between, _) => self.layout.push(sign),
                (Section::Reasoning, showing) => {
                    if let (Sign::Byte(byte), false) = (sign, showing == Showing::ReasoningInstead) {
                        Part::Reasoning(self.output.reasoning.push(&[byte])).add_to(&mut self.output.parts);
                    }
                    if showing != Showing::Content {
                        self.show_layout();
                        self.show(sign);
                    }
                }
                (Section::Content, _) => {
                    self.show_layout();
                    if let Sign::Byte(byte) = sign {
                        self.output.add(Found::Content(byte));
                    }
                }
                (Section::Calls, _) => {
                    while self.layout.pop_if(|sign| sign.is_space()).is_some() {}
                    self.show_layout();
                    self.calls.iter_mut().for_each(|calls| calls.push(sign, &mut |found| self.output.add(found)));
                }
            }
        }
        std::mem::take(&mut self.output.parts)
    }

    fn show_layout(&mut self) {
        std::mem::take(&mut self.layout).into_iter().for_each(|sign| self.show(sign));
    }

    fn show(&mut self, sign: Sign) {
        let bytes = match &sign {
            Sign::Byte(byte) => std::slice::from_ref(byte),
            Sign::Control(token) if self.markers.contains(token) => self.tokenizer.piece(*token),
            Sign::Control(_) => &[],
        };
        Part::Content(self.output.content.push(bytes)).add_to(&mut self.output.parts);
    }
}

impl Output {
    fn add(&mut self, found: Found) {
        let part = match found {
            Found::Call(name) => {
                self.call_count += 1;
                Part::Call { index: self.call_count - 1, id: call_id((self.id_seed, self.call_count)), name }
            }
            Found::Arguments(json) => {
                Part::Arguments { index: self.call_count.saturating_sub(1), json: self.arguments.push(&json) }
            }
            Found::Content(byte) => Part::Content(self.content.push(&[byte])),
        };
        part.add_to(&mut self.parts);
    }
}
