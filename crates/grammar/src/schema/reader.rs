//! Walks from the root to each schema and constant that it leads to, and gives each an id.

use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::document::{Document, Id, Scalar, Schema, Types};
use crate::error::excerpt;
use crate::limits::{self, Budget};
use crate::regexes::{Count, Regexes};
use crate::{Error, Result};

/// What a piece of the JSON stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Schema,
    /// The schema that allows this value alone.
    Constant,
}

pub struct Reader<'a, 'r> {
    root: &'a Value,
    pub is_strict: bool,
    named: HashMap<String, &'a Value>,
    pub regexes: &'r mut Regexes,
    pub pattern_work: &'r mut Budget,
    document: Document<'a>,
    /// By id. The first that has no schema in the document yet is being read.
    found: Vec<(&'a Value, Role)>,
    ids: HashMap<(*const Value, Role), Id>,
}

impl<'a, 'r> Reader<'a, 'r> {
    pub fn read(
        root: &'a Value,
        is_strict: bool,
        regexes: &'r mut Regexes,
        pattern_work: &'r mut Budget,
    ) -> Result<Document<'a>> {
        let document = Document { schemas: Vec::new(), places: Vec::new() };
        let named = survey(root)?;
        let mut reader =
            Self { root, is_strict, named, regexes, pattern_work, document, found: Vec::new(), ids: HashMap::new() };
        reader.find(root, Role::Schema, None, "#".into());
        while let Some(&(value, role)) = reader.found.get(reader.current()) {
            let mut schema = Schema { id: reader.current(), ..Schema::default() };
            match (role, value) {
                (Role::Constant, _) => reader.constant(&mut schema, value),
                (Role::Schema, Value::Bool(true)) => {}
                (Role::Schema, Value::Bool(false)) => (schema.types, schema.weight) = (Some(Types::NONE), 1),
                (Role::Schema, Value::Object(keywords)) => reader.keywords(&mut schema, keywords)?,
                (Role::Schema, _) => return Err(reader.error("a schema must be an object or a boolean")),
            }
            schema.weight += schema.names.len() + schema.required.len() + schema.pattern_properties.len();
            schema.weight += schema.prefix_items.len() + schema.values.as_ref().map_or(0, BTreeSet::len);
            reader.document.schemas.push(schema);
        }
        Ok(reader.document)
    }

    fn current(&self) -> Id {
        self.document.schemas.len()
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        self.document.error(self.current(), problem)
    }

    fn find(&mut self, value: &'a Value, role: Role, holder: Option<Id>, path: String) -> Id {
        *self.ids.entry((value, role)).or_insert_with(|| {
            self.found.push((value, role));
            self.document.places.push((holder, path));
            self.found.len() - 1
        })
    }

    pub fn child(&mut self, value: &'a Value, role: Role, path: impl Into<String>) -> Id {
        self.find(value, role, Some(self.current()), path.into())
    }

    pub fn children(&mut self, values: &'a [Value], role: Role, keyword: &str) -> Vec<Id> {
        values.iter().enumerate().map(|(index, value)| self.child(value, role, format!("{keyword}/{index}"))).collect()
    }

    pub fn properties(&mut self, schema: &mut Schema<'a>, members: &'a Map<String, Value>, role: Role) {
        schema.names = members.keys().map(String::as_str).collect();
        let ids = members.iter().map(|(name, value)| (&**name, self.child(value, role, format!("properties/{name}"))));
        schema.properties = Some(ids.collect());
    }

    /// Looks within the document, and nowhere else.
    pub fn resolve(&mut self, reference: &str) -> Result<Id> {
        let decoded = percent_decode_str(reference).decode_utf8_lossy();
        let (name, pointer) = decoded.split_once('#').unwrap_or((&decoded, ""));
        let base = if name.is_empty() { Some(self.root) } else { self.named.get(name).copied() };
        let target = self.named.get(reference).copied().or_else(|| base?.pointer(pointer));
        let problem =
            || format!("the $ref {} leads to nothing in this schema; put its target in $defs", excerpt(reference));
        let target = target.ok_or_else(|| self.error(problem()))?;
        Ok(self.find(target, Role::Schema, None, reference.to_owned()))
    }

    pub fn values(&mut self, schema: &mut Schema<'a>, values: &'a [Value], keyword: &str) {
        match values.iter().map(Scalar::of).collect::<Option<BTreeSet<_>>>() {
            Some(scalars) if schema.values.is_none() => {
                schema.restrict(scalars.iter().fold(Types::NONE, |types, scalar| types | scalar.kind()));
                schema.values = Some(scalars);
            }
            _ => schema.any_of.push(self.children(values, Role::Constant, keyword)),
        }
    }

    fn constant(&mut self, schema: &mut Schema<'a>, value: &'a Value) {
        let exactly = |count: usize| Count { min: count as u32, max: Some(count as u32) };
        schema.weight = 1;
        match value {
            Value::Array(items) => {
                (schema.types, schema.item_count) = (Some(Types::ARRAY), exactly(items.len()));
                schema.prefix_items = self.children(items, Role::Constant, "items");
            }
            Value::Object(members) => {
                (schema.types, schema.property_count) = (Some(Types::OBJECT), exactly(members.len()));
                self.properties(schema, members, Role::Constant);
                schema.required = schema.names.clone();
            }
            _ => self.values(schema, std::slice::from_ref(value), "const"),
        }
        schema.implied_types = schema.types.unwrap_or_default();
    }
}

/// Checks the size and the depth, and finds the schemas that a `$ref` can name by their `$id` or `$anchor`.
fn survey(root: &Value) -> Result<HashMap<String, &Value>> {
    let mut bytes = limits::Budget::new(limits::SOURCE_BYTES, "bytes");
    let mut named = HashMap::new();
    let mut unseen = vec![(root, 0)];
    while let Some((value, depth)) = unseen.pop() {
        limits::check(depth, limits::SCHEMA_DEPTH, "levels of nesting")?;
        match value {
            Value::String(text) => bytes.spend(text.len() + 2)?,
            Value::Array(items) => {
                bytes.spend(items.len() + 1)?;
                unseen.extend(items.iter().map(|item| (item, depth + 1)));
            }
            Value::Object(members) => {
                bytes.spend(members.keys().map(|name| name.len() + 4).sum::<usize>() + 1)?;
                unseen.extend(members.values().map(|member| (member, depth + 1)));
                named.extend(value["$id"].as_str().map(|id| (id.trim_end_matches('#').to_owned(), value)));
                named.extend(value["$anchor"].as_str().map(|anchor| (format!("#{anchor}"), value)));
            }
            _ => bytes.spend(1)?,
        }
    }
    Ok(named)
}
