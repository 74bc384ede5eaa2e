//! Tells reasoning, content and calls apart. The parser and the constraint each follow a reply with one of these.

use std::sync::Arc;

use super::marker::{Exits, Scanned, exits, scan};
use super::{CallFormat, Marker, ReasoningTags, Sign};
use crate::{Token, Tokenizer};

/// How many line breaks may come before a section that is demanded.
const DEMANDED_AFTER_BREAKS: usize = 2;

/// What a sign of a reply belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// Tags, and the white space beside them. A reply is here until it shows what comes next.
    Between,
    /// What the model thinks.
    Reasoning,
    /// What it says.
    Content,
    /// From the opening of the first call to the end of the reply.
    Calls,
}

/// Where a prompt leaves its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// Anything may come.
    #[default]
    Fresh,
    /// The tag that opens reasoning is written.
    Reasoning,
    /// So is some reasoning.
    MidReasoning,
    /// Reasoning is over.
    Reasoned,
    /// Content has begun.
    Content,
}

/// What a constraint wants after any reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Demand {
    /// Whatever the model likes.
    #[default]
    Nothing,
    /// Content of some form, or calls in its place. Nothing in that content is a marker.
    Form,
    /// Calls.
    Calls,
}

/// What a reply may consist of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape<'a> {
    /// If it may have reasoning.
    pub reasoning: Option<&'static ReasoningTags>,
    /// If it may have calls.
    pub calls: Option<&'static CallFormat>,
    /// The names of the tools.
    pub tools: &'a [&'a str],
    /// How it begins.
    pub start: Start,
    /// How it must go on.
    pub demand: Demand,
}

/// A reply, as far as it has come.
#[derive(Clone)]
pub struct Sections {
    layout: Arc<Layout>,
    section: Section,
    has_reasoned: bool,
    /// How much white space has been dropped since the last tag, if there may be more.
    dropped: Option<usize>,
    /// What may yet become a marker.
    unread: Vec<Sign>,
}

struct Layout {
    demand: Demand,
    /// Its first `reasoning_openers` lead to reasoning.
    between: Exits<Section>,
    reasoning_openers: usize,
    reasoning: Exits<Section>,
    content: Exits<Section>,
}

impl Sections {
    /// At the start of a reply.
    pub fn new(shape: Shape, tokenizer: &Tokenizer) -> Self {
        let section = match shape.start {
            Start::Reasoning | Start::MidReasoning => Section::Reasoning,
            Start::Content if shape.demand != Demand::Calls => Section::Content,
            _ => Section::Between,
        };
        let has_reasoned = shape.start != Start::Fresh;
        let follows_tag = matches!(shape.start, Start::Reasoning | Start::Reasoned)
            || shape.demand != Demand::Nothing && section == Section::Between;
        let layout = Arc::new(Layout::new(shape, tokenizer));
        Self { layout, section, has_reasoned, dropped: follows_tag.then_some(0), unread: Vec::new() }
    }

    /// The section that the reply is in.
    pub fn section(&self) -> Section {
        self.section
    }

    /// The end of the reply, of which it is not known yet where it belongs.
    pub fn unread(&self) -> &[Sign] {
        &self.unread
    }

    /// Takes a sign, and routes those that are now settled.
    pub fn push(&mut self, sign: Sign, route: &mut impl FnMut(Section, Sign)) {
        if self.drops(sign) {
            return route(Section::Between, sign);
        }
        self.unread.push(sign);
        while let Some(scanned) = scan(&mut self.unread, self.layout.exits(self.section, self.has_reasoned)) {
            match scanned {
                Scanned::Text(sign) => self.route_text(sign, route),
                Scanned::Exit(section, marker) => self.enter(section, &marker, route),
            }
        }
    }

    /// Ends the reply: what was to become a marker is text.
    pub fn finish(&mut self, route: &mut impl FnMut(Section, Sign)) {
        std::mem::take(&mut self.unread).into_iter().for_each(|sign| self.route_text(sign, route));
    }

    /// The control tokens that its markers have.
    pub(super) fn controls(&self) -> impl Iterator<Item = Token> {
        let Layout { between, reasoning, content, .. } = &*self.layout;
        [between, reasoning, content].into_iter().flatten().flat_map(|(marker, _)| marker.controls())
    }

    /// Whether a sign is layout after a tag. A form may begin with a space, and a constraint must not allow endless ones.
    fn drops(&mut self, sign: Sign) -> bool {
        let is_bounded = self.layout.demand != Demand::Nothing && self.section == Section::Between;
        let is_layout = |count: &usize| match is_bounded {
            true => sign == Sign::Byte(b'\n') && *count < DEMANDED_AFTER_BREAKS,
            false => sign.is_space(),
        };
        self.dropped = self.dropped.filter(is_layout).map(|count| count + 1);
        self.dropped.is_some()
    }

    fn route_text(&mut self, sign: Sign, route: &mut impl FnMut(Section, Sign)) {
        if self.section == Section::Between {
            self.section = Section::Content;
        }
        route(self.section, sign);
    }

    fn enter(&mut self, section: Section, marker: &[Sign], route: &mut impl FnMut(Section, Sign)) {
        let layout_len = match section {
            Section::Calls => marker.iter().take_while(|sign| sign.is_space()).count(),
            _ => marker.len(),
        };
        for (index, &sign) in marker.iter().enumerate() {
            route(if index < layout_len { Section::Between } else { section }, sign);
        }
        self.section = section;
        self.has_reasoned |= section == Section::Reasoning;
        self.dropped = matches!(section, Section::Reasoning | Section::Between).then_some(0);
    }
}

impl Shape<'_> {
    /// Whether it can have anything but content.
    pub fn has_markers(&self) -> bool {
        self.reasoning.is_some() || self.calls.is_some()
    }

    /// The patterns with which a call has begun.
    fn triggers(&self) -> Vec<String> {
        let triggers = self.calls.iter().flat_map(|format| format.openings).map(|[trigger, _]| *trigger);
        let distinct = triggers.flat_map(|trigger| match self.demand == Demand::Form && trigger.starts_with('{') {
            // Content may be JSON that begins alike.
            true => self.tools.iter().map(|name| format!("{trigger}{name}\"")).collect(),
            false => vec![trigger.to_owned()],
        });
        distinct.collect()
    }
}

impl Layout {
    fn new(shape: Shape, tokenizer: &Tokenizer) -> Self {
        let Shape { reasoning, calls, demand, .. } = shape;
        let is_free = demand == Demand::Nothing;
        // A marker's gap holds white space back, and so trims the text before it.
        let after_gap = |pattern: &str| format!("~{}", pattern.trim());
        let first = |pattern: &str| if is_free { after_gap(pattern) } else { pattern.trim_end().to_owned() };
        let (triggers, headers) = (shape.triggers(), reasoning.map_or(&[][..], |tags| tags.content_open));

        let openers = exits(reasoning.map(|tags| first(tags.open)), Section::Reasoning, tokenizer);
        let mut between = openers.clone();
        between.extend(exits(triggers.iter().map(|trigger| first(trigger)), Section::Calls, tokenizer));
        between.extend(exits(headers.iter().filter(|_| demand != Demand::Calls), Section::Content, tokenizer));

        let closers = exits(reasoning.map(|tags| after_gap(tags.close)), Section::Between, tokenizer);
        let breaking_in =
            calls.filter(|format| format.ends_reasoning).map(|format| after_gap(&format.openings[0].concat()));
        let reasoning = [closers.clone(), exits(breaking_in, Section::Calls, tokenizer)].concat();

        let mut content = Vec::new();
        if is_free && calls.is_some_and(|format| format.follows_content) {
            content.extend(exits(triggers.iter().map(|trigger| after_gap(trigger)), Section::Calls, tokenizer));
        }
        if is_free {
            // A tag that is text may be quoted, but a control token is meant.
            content.extend(openers.iter().filter(|(marker, _)| marker.controls().next().is_some()).cloned());
            content.extend(closers.into_iter().filter(|_| !headers.is_empty()));
        }
        Self { demand, between, reasoning_openers: openers.len(), reasoning, content }
    }

    fn exits(&self, section: Section, has_reasoned: bool) -> &[(Marker, Section)] {
        match section {
            Section::Between if has_reasoned && self.demand != Demand::Nothing => {
                &self.between[self.reasoning_openers..]
            }
            Section::Between => &self.between,
            Section::Reasoning => &self.reasoning,
            Section::Content => &self.content,
            Section::Calls => &[],
        }
    }
}
