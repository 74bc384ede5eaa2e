//! `$ref`, `allOf`, `anyOf`, `oneOf` and `not`, multiplied out.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::document::{Document, Id, Scalar, Schema, Types};
use crate::Result;
use crate::limits::{self, Budget};
use crate::regexes::Count;

/// One way to be valid: to meet the plain keywords of all the members, and to be invalid under the excluded schemas.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Branch<'a> {
    pub members: Vec<&'a Schema<'a>>,
    excluded: Vec<Id>,
}

impl PartialEq for Schema<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Schema<'_> {}

impl Hash for Schema<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl<'a> Branch<'a> {
    pub fn types(&self) -> Types {
        self.members.iter().filter_map(|member| member.types).fold(Types::ALL, |all, types| all & types)
    }

    /// The types that the keywords are about.
    pub fn implied_types(&self) -> Types {
        self.members.iter().fold(Types::NONE, |all, member| all | member.implied_types)
    }

    /// Any number is valid under `{"properties": …}`, but that is not what its author wants.
    pub fn types_to_write(&self) -> Types {
        let is_untyped = self.members.iter().all(|member| member.types.is_none());
        if is_untyped && self.implied_types() != Types::NONE { self.implied_types() } else { self.types() }
    }

    /// Whether `type`, `const` and `enum` allow a value.
    pub fn admits(&self, value: &Scalar) -> bool {
        let mut lists = self.members.iter().filter_map(|member| member.values.as_ref());
        self.types().has(value.kind()) && lists.all(|values| values.contains(value))
    }

    /// The only values, if `const` or `enum` lists them.
    pub fn values(&self) -> Option<impl Iterator<Item = &'a Scalar<'a>>> {
        let shortest =
            self.members.iter().filter_map(|member| member.values.as_ref()).min_by_key(|values| values.len())?;
        Some(shortest.iter().filter(|value| self.admits(value)))
    }

    pub fn count(&self, of: fn(&Schema) -> Count) -> Count {
        self.members.iter().fold(Count::default(), |count, member| count.and(of(member)))
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.members.iter().flat_map(|member| member.required.iter().copied())
    }

    fn weight(&self) -> usize {
        self.members.iter().map(|member| member.weight).sum()
    }
}

pub struct Expander<'a> {
    document: &'a Document<'a>,
    pub steps: &'a mut Budget,
    expanded: HashMap<Vec<Id>, Rc<[Branch<'a>]>>,
}

/// What a branch that is being expanded must still meet.
#[derive(Clone, Copy)]
enum Demand<'a> {
    Schema(Id),
    AnyOf(&'a [Id]),
    OneOf(&'a [Id]),
}

impl<'a> Expander<'a> {
    pub fn new(document: &'a Document<'a>, steps: &'a mut Budget) -> Self {
        Self { document, steps, expanded: HashMap::new() }
    }

    /// The ways to be valid under all of some schemas.
    pub fn expand(&mut self, schemas: &[Id]) -> Result<Rc<[Branch<'a>]>> {
        if !self.expanded.contains_key(schemas) {
            let branches = self.multiply_out(schemas)?;
            self.expanded.insert(schemas.to_vec(), branches.into());
        }
        let branches = self.expanded[schemas].clone();
        self.steps.spend(1 + schemas.len() + branches.len())?;
        Ok(branches)
    }

    /// The branches that a value of some types must not be valid under, each with the schema that it comes from.
    /// What they exclude in turn is ignored, which can only rule out more.
    pub fn rivals(&mut self, branch: &Branch<'a>, types: Types) -> Result<Vec<(Id, Branch<'a>)>> {
        let mut rivals = Vec::new();
        for &excluded in &branch.excluded {
            for rival in self.expand(&[excluded])?.iter().filter(|rival| rival.types().has(types)) {
                self.steps.spend(rival.weight())?;
                rivals.push((excluded, Branch { members: rival.members.clone(), excluded: Vec::new() }));
            }
        }
        Ok(rivals)
    }

    /// Pays for one pass over a branch's keywords.
    pub fn visit(&mut self, branch: &Branch) -> Result<()> {
        self.steps.spend(branch.weight().saturating_mul(branch.members.len()))
    }

    fn multiply_out(&mut self, schemas: &[Id]) -> Result<Vec<Branch<'a>>> {
        let mut branches = Vec::new();
        let mut unfinished =
            vec![(Branch::default(), Vec::from_iter(schemas.iter().rev().map(|&id| (Demand::Schema(id), 0))))];
        while let Some((mut branch, mut demands)) = unfinished.pop() {
            let Some((demand, depth)) = demands.pop() else {
                let mut seen = HashSet::new();
                branch.members.retain(|member| seen.insert(member.id));
                branches.extend(Some(branch).filter(|branch| branch.types() != Types::NONE));
                continue;
            };
            match demand {
                Demand::Schema(id) if depth > limits::SCHEMA_DEPTH => {
                    let problem =
                        format!("a chain of $ref is circular or has over {} links; shorten it", limits::SCHEMA_DEPTH);
                    return Err(self.document.error(id, problem));
                }
                Demand::Schema(id) => {
                    let schema = &self.document.schemas[id];
                    self.steps.spend(8 + schema.all_of.len())?;
                    branch.members.extend(Some(schema).filter(|schema| schema.weight > 0));
                    branch.excluded.extend(schema.not);
                    demands.extend(schema.one_of.iter().map(|options| (Demand::OneOf(options), depth)));
                    demands.extend(schema.any_of.iter().map(|options| (Demand::AnyOf(options), depth)));
                    demands.extend(schema.all_of.iter().rev().map(|&part| (Demand::Schema(part), depth + 1)));
                    unfinished.push((branch, demands));
                }
                Demand::AnyOf(options) | Demand::OneOf(options) => {
                    for &option in options.iter().rev() {
                        let (mut branch, mut demands) = (branch.clone(), demands.clone());
                        if matches!(demand, Demand::OneOf(_)) {
                            branch.excluded.extend(options.iter().filter(|&&other| other != option));
                        }
                        self.steps.spend(8 + branch.members.len() + branch.excluded.len() + demands.len())?;
                        demands.push((Demand::Schema(option), depth + 1));
                        unfinished.push((branch, demands));
                    }
                }
            }
        }
        Ok(branches)
    }
}
