//! Objects. Which properties they have, and with which values.

use std::collections::HashSet;

use chaski_text::reply::Signature;

use super::Compiler;
use super::branch::Branch;
use super::document::{Document, Id, Schema, Types};
use super::notation::{Notation, PairTags, Role};
use super::order::Property;
use super::punctuation::Brackets;
use crate::Result;
use crate::regexes::{Count, Regex};
use crate::rules::Symbol;

/// How many objects deep to look for the property that tells two schemas apart.
const APART_DEPTH: usize = 2;

/// What stands around an object's properties.
#[derive(Clone, Copy)]
pub enum Frame<'s> {
    Braces,
    Pairs(PairTags, &'s Signature),
}

impl Frame<'_> {
    fn key_role(self) -> Role {
        if matches!(self, Self::Braces) { Role::Key } else { Role::PairKey }
    }
}

/// Which properties an object is written with.
struct Plan<'a> {
    names: Vec<&'a str>,
    required: HashSet<&'a str>,
    forbidden: HashSet<&'a str>,
}

impl<'a> Compiler<'a> {
    pub(super) fn object(&mut self, branch: &Branch<'a>, frame: Frame) -> Result<Symbol> {
        self.expander.visit(branch)?;
        let mut plan = self.plan(branch)?;
        if matches!(self.notation, Notation::Marked(_)) {
            plan.names.sort_by_cached_key(|name| name.to_lowercase());
        }
        let valid_names = self.valid_names(branch, frame)?;
        let mut named = Vec::new();
        for name in plan.names.iter().filter(|name| !plan.forbidden.contains(*name)) {
            let spelled = self.regexes.literal(name).and_then(|name| self.quote(name, frame.key_role()))?;
            let key = valid_names.map_or(Ok(spelled), |valid| self.regexes.all_of(&[spelled, valid]))?;
            let schemas = self.schemas_of_property(branch, name)?;
            let symbol = self.property(frame, Some(name), key, schemas)?;
            named.push(Property { symbol, is_required: plan.required.contains(name) });
        }
        let other = self.other_property(branch, frame, &plan, valid_names)?;

        // Nothing stops two of the other properties from having one name, so they count as one towards the minimum.
        let count = branch.count(|member| member.property_count);
        let is_too_many = |min: u32| min as usize > named.len() + 1;
        if let Some(member) = branch.members.iter().find(|member| is_too_many(member.property_count.min)) {
            let problem = "minProperties can be enforced only up to one more than the named properties; lower it";
            return Err(self.document.error(member.id, problem));
        }
        let brackets = if matches!(frame, Frame::Braces) { self.punctuation.object } else { Brackets::NONE };
        let rest = match self.is_call && count == Count::default() {
            true => self.in_free_order(brackets, &named, other)?,
            false => self.in_order(brackets, &named, other, count)?,
        };
        Ok(self.rules.add(Vec::from_iter((!count.is_empty()).then(|| vec![brackets.open, rest]))))
    }

    fn property(&mut self, frame: Frame, name: Option<&str>, key: Regex, schemas: Vec<Id>) -> Result<Symbol> {
        if let Frame::Pairs(tags, signature) = frame {
            return self.pair(tags, key, &schemas, name.map_or(signature.others, |name| signature.named[name]));
        }
        let value = self.value(schemas);
        Ok(self.rules.add(vec![vec![Symbol::Lexeme(key), self.punctuation.colon, value]]))
    }

    /// Requires or forbids as few properties as make the object invalid under each of its rivals.
    fn plan(&mut self, branch: &Branch<'a>) -> Result<Plan<'a>> {
        let mut listed = HashSet::new();
        let names = branch.members.iter().flat_map(|member| member.names.iter().copied()).chain(branch.required());
        let names: Vec<_> = names.filter(|name| listed.insert(*name)).collect();
        // pydantic cannot read a union without its discriminator, even one that has a default.
        let discriminators = branch.members.iter().filter_map(|member| member.discriminator);
        let mut required: HashSet<_> =
            branch.required().chain(discriminators.filter(|name| listed.contains(name))).collect();
        let mut forbidden = HashSet::new();
        for (excluded, rival) in self.expander.rivals(branch, Types::OBJECT)? {
            self.expander.steps.spend(names.len())?;
            let candidates = |among_required: bool, required: &HashSet<_>| -> Vec<_> {
                let is_candidate = |name: &&str| required.contains(name) == among_required && !forbidden.contains(name);
                names.iter().copied().filter(is_candidate).collect()
            };
            if let Some(name) = rival.required().find(|name| !listed.contains(name) || forbidden.contains(name)) {
                forbidden.insert(name);
            } else if self.telling(candidates(true, &required), branch, &rival, APART_DEPTH)?.is_some() {
            } else if let Some(name) = self.telling(candidates(false, &required), branch, &rival, APART_DEPTH)? {
                required.insert(name);
            } else if let Some(name) = rival.required().find(|name| !required.contains(name)) {
                forbidden.insert(name);
            } else {
                self.overlap(excluded)?;
            }
        }
        Ok(Plan { names, required, forbidden })
    }

    /// The first of some properties whose value, as we write it, is never valid for the rival.
    fn telling(&mut self, names: Vec<&'a str>, ours: &Branch, rival: &Branch, depth: usize) -> Result<Option<&'a str>> {
        for name in names {
            let (ours, theirs) = (self.schemas_of_property(ours, name)?, self.schemas_of_property(rival, name)?);
            if self.are_apart(&ours, &theirs, depth)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Whether it is plain that nothing we write for the first schemas is valid under the second.
    pub(super) fn are_apart(&mut self, ours: &[Id], theirs: &[Id], depth: usize) -> Result<bool> {
        for ours in self.expander.expand(ours)?.iter() {
            for theirs in self.expander.expand(theirs)?.iter() {
                self.expander.visit(ours)?;
                let common = ours.types_to_write() & theirs.types();
                let is_apart = match ours.values() {
                    Some(mut values) => !values.any(|value| theirs.admits(value)),
                    None if common == Types::OBJECT && depth > 0 => {
                        self.telling(ours.required().collect(), ours, theirs, depth - 1)?.is_some()
                    }
                    None => common == Types::NONE,
                };
                if !is_apart {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub(super) fn schemas_of_property(&mut self, branch: &Branch, name: &str) -> Result<Vec<Id>> {
        let mut schemas = Vec::new();
        for member in &branch.members {
            self.expander.steps.spend(1 + member.pattern_properties.len() * (1 + name.len()))?;
            let before = schemas.len();
            schemas.extend(member.properties.as_ref().and_then(|properties| properties.get(name)));
            for &(pattern, schema) in &member.pattern_properties {
                let patterns = self.patterns.get_or_insert_with(|| self.regexes.probe());
                schemas.extend(patterns.matches(pattern, name)?.then_some(schema));
            }
            schemas.extend(member.additional_properties.filter(|_| schemas.len() == before));
        }
        Ok(schemas)
    }

    /// What `propertyNames` allows, if it is there.
    fn valid_names(&mut self, branch: &Branch, frame: Frame) -> Result<Option<Regex>> {
        let schemas: Vec<_> = branch.members.iter().filter_map(|member| member.property_names).collect();
        if schemas.is_empty() {
            return Ok(None);
        }
        let options = self.expander.expand(&schemas)?;
        let options =
            options.iter().map(|option| self.strings(option, frame.key_role())).collect::<Result<Vec<_>>>()?;
        self.regexes.any_of(&options).map(Some)
    }

    /// Among a tool's parameters, an object with an empty list is meant as a dictionary.
    fn lists_properties(&self, schema: &Schema) -> bool {
        let is_dictionary = schema.names.is_empty() && self.is_call && schema.id != Document::ROOT;
        schema.properties.is_some() && !is_dictionary
    }

    /// A property that the schema does not name. Its name matches one of the patterns, or none.
    fn other_property(
        &mut self,
        branch: &Branch,
        frame: Frame,
        plan: &Plan,
        valid_names: Option<Regex>,
    ) -> Result<Option<Symbol>> {
        let members = &branch.members;
        let mut patterns: Vec<_> =
            members.iter().flat_map(|member| &member.pattern_properties).map(|(names, _)| *names).collect();
        patterns.sort_unstable();
        patterns.dedup();
        // As in llama.cpp, a schema that lists its properties gets no others unless it asks for them.
        let lists_all = !patterns.is_empty() || members.iter().any(|member| self.lists_properties(member));
        let is_open = !lists_all || members.iter().any(|member| member.additional_properties.is_some());
        let kinds: Vec<_> = patterns.iter().copied().map(Some).chain(is_open.then_some(None)).collect();

        let mut alternatives = Vec::new();
        for kind in kinds {
            self.expander.visit(branch)?;
            let mut schemas = Vec::new();
            for member in members {
                let before = schemas.len();
                schemas.extend(
                    member.pattern_properties.iter().filter(|(names, _)| Some(*names) == kind).map(|(_, id)| id),
                );
                schemas.extend(member.additional_properties.filter(|_| schemas.len() == before));
            }
            if self.expander.expand(&schemas)?.is_empty() {
                continue;
            }
            let mut forbidden: Vec<_> = plan.forbidden.iter().copied().collect();
            if let Frame::Pairs(_, signature) = frame {
                forbidden.extend(signature.named.keys().map(String::as_str));
            }
            forbidden.sort_unstable();
            let taken = plan.names.iter().chain(&forbidden).map(|name| self.regexes.literal(name));
            let mut taken = taken.collect::<Result<Vec<_>>>()?;
            taken.extend(patterns.iter().filter(|&&other| Some(other) != kind));
            let (names, taken) = (kind.map_or_else(|| self.regexes.any_text(), Ok)?, self.regexes.any_of(&taken)?);
            let (names, taken) = (self.quote(names, frame.key_role())?, self.quote(taken, frame.key_role())?);
            let names = self.regexes.all_of(&[names, valid_names.unwrap_or(names)])?;
            let key = self.regexes.except(names, &[taken])?;
            alternatives.push(vec![self.property(frame, None, key, schemas)?]);
        }
        Ok((!alternatives.is_empty()).then(|| self.rules.add(alternatives)))
    }
}
