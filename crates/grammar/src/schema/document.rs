//! A schema's JSON, read into a list of schemas that refer to each other by index.

use std::collections::{BTreeSet, HashMap};
use std::ops::{BitAnd, BitOr};

use serde_json::Value;

use super::numbers::{Bound, Decimal};
use crate::Error;
use crate::error::excerpt;
use crate::regexes::{Count, Regex};

pub type Id = usize;

/// A set of JSON's types.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    /// The numbers that are not integers.
    pub const FRACTION: Self = Self(8);
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "integer" => Self::INTEGER,
            "number" => Self::NUMBER,
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            "object" => Self::OBJECT,
            _ => return None,
        })
    }

    /// Whether the sets have a type in common.
    pub fn has(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A value of `const` or `enum` that is no container.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Number(Decimal),
    String(&'a str),
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(value) => Some(Self::Boolean(*value)),
            Value::Number(number) => Some(Self::Number(Decimal::from(number))),
            Value::String(text) => Some(Self::String(text)),
            Value::Array(_) | Value::Object(_) => None,
        }
    }

    pub fn kind(&self) -> Types {
        match self {
            Self::Null => Types::NULL,
            Self::Boolean(_) => Types::BOOLEAN,
            Self::Number(number) if number.fraction.is_empty() => Types::INTEGER,
            Self::Number(_) => Types::FRACTION,
            Self::String(_) => Types::STRING,
        }
    }
}

/// One schema's keywords.
#[derive(Default)]
pub struct Schema<'a> {
    pub id: Id,
    /// With the target of `$ref`.
    pub all_of: Vec<Id>,
    /// Lists, from each of which one or more must hold.
    pub any_of: Vec<Vec<Id>>,
    pub one_of: Option<Vec<Id>>,
    pub not: Option<Id>,

    /// Roughly how much the keywords below say. Zero if they say nothing.
    pub weight: usize,
    pub types: Option<Types>,
    /// The types that the keywords are about.
    pub implied_types: Types,
    pub values: Option<BTreeSet<Scalar<'a>>>,

    pub bounds: Vec<Bound>,
    pub multiple_of: Option<Regex>,

    pub length: Count,
    /// From `pattern` and `format`.
    pub patterns: Vec<Regex>,

    pub prefix_items: Vec<Id>,
    pub items: Option<Id>,
    pub item_count: Count,
    pub has_min_items: bool,
    pub unique_items: bool,

    pub names: Vec<&'a str>,
    pub properties: Option<HashMap<&'a str, Id>>,
    pub pattern_properties: Vec<(Regex, Id)>,
    pub additional_properties: Option<Id>,
    pub property_names: Option<Id>,
    pub required: Vec<&'a str>,
    pub discriminator: Option<&'a str>,
    pub property_count: Count,
}

impl Schema<'_> {
    pub fn restrict(&mut self, types: Types) {
        self.types = Some(self.types.unwrap_or(Types::ALL) & types);
    }
}

/// The schemas that the root leads to.
pub struct Document<'a> {
    pub schemas: Vec<Schema<'a>>,
    /// For each schema, the one that holds it and the path from there.
    pub places: Vec<(Option<Id>, String)>,
}

impl Document<'_> {
    pub const ROOT: Id = 0;

    pub fn error(&self, id: Id, problem: impl Into<String>) -> Error {
        let holders = std::iter::successors(Some(id), |&id| self.places[id].0);
        let mut path: Vec<_> = holders.map(|id| excerpt(&self.places[id].1)).collect();
        path.reverse();
        Error::Schema { place: path.join("/"), problem: problem.into() }
    }
}
