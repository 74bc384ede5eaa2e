//! What each keyword says.

use serde_json::{Map, Value};

use super::document::{Schema, Types};
use super::numbers::{self, Bound};
use super::reader::{Reader, Role};
use super::{formats, pattern};
use crate::error::excerpt;
use crate::regexes::{Count, Regex};
use crate::{Error, Result, limits};

impl<'a> Reader<'a, '_> {
    pub fn keywords(&mut self, schema: &mut Schema<'a>, keywords: &'a Map<String, Value>) -> Result<()> {
        // Some generators write every keyword, with null for those that are not set.
        for (keyword, value) in keywords.iter().filter(|(keyword, value)| !value.is_null() || *keyword == "const") {
            let about = match self.keyword(schema, keyword, value, keywords) {
                // Such as `"type": "any"`, in a schema that the sender often cannot mend.
                Err(Error::Schema { .. }) if !self.is_strict && !keyword.starts_with("pattern") => None,
                about => about?,
            };
            if let Some(about) = about {
                schema.weight = 1;
                if about != Types::ALL {
                    schema.implied_types = schema.implied_types | about;
                }
            }
        }
        Ok(())
    }

    /// Returns the types whose values the keyword constrains, unless it is an annotation or combines other schemas.
    fn keyword(
        &mut self,
        schema: &mut Schema<'a>,
        keyword: &str,
        value: &'a Value,
        siblings: &Map<String, Value>,
    ) -> Result<Option<Types>> {
        let has_any = |keywords: &[&str]| keywords.iter().any(|&keyword| siblings.contains_key(keyword));
        match (keyword, value) {
            ("uniqueItems" | "minProperties", _) if !self.is_strict => {}
            ("$ref", Value::String(reference)) => schema.all_of.push(self.resolve(reference)?),
            ("allOf", Value::Array(list)) => schema.all_of.extend(self.children(list, Role::Schema, keyword)),
            ("anyOf", Value::Array(list)) => schema.any_of.push(self.children(list, Role::Schema, keyword)),
            ("oneOf", Value::Array(list)) => schema.one_of = Some(self.children(list, Role::Schema, keyword)),
            ("not", _) => schema.not = Some(self.child(value, Role::Schema, keyword)),
            ("discriminator", _) => schema.discriminator = value["propertyName"].as_str(),

            ("type", Value::Array(names)) => schema.restrict(self.types(names)?),
            ("type", _) => schema.restrict(self.types(std::slice::from_ref(value))?),
            ("enum", Value::Array(values)) => self.values(schema, values, keyword),
            ("const", _) => self.values(schema, std::slice::from_ref(value), keyword),

            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(number)) => {
                let is_lower = keyword.ends_with("inimum");
                let draft_4_flag = siblings.get(if is_lower { "exclusiveMinimum" } else { "exclusiveMaximum" });
                let is_exclusive = keyword.starts_with('e') || draft_4_flag == Some(&Value::Bool(true));
                schema.bounds.push(Bound { value: number.into(), is_lower, is_exclusive });
            }
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => {}
            ("multipleOf", Value::Number(number)) => {
                let problem = "multipleOf must be above 0 and have at most 8 digits";
                schema.multiple_of =
                    Some(self.regexes.add(&numbers::multiples(&number.into()).ok_or_else(|| self.error(problem))?)?);
            }

            ("minLength" | "maxLength", _) => self.count(&mut schema.length, keyword, value)?,
            ("pattern", Value::String(source)) => schema.patterns.push(self.pattern(source)?),
            ("format", _) => match value.as_str().and_then(formats::regex) {
                Some(source) => schema.patterns.push(self.regexes.parse(&source)?),
                None => return Ok(None),
            },

            ("prefixItems" | "items", Value::Array(list)) => {
                schema.prefix_items = self.children(list, Role::Schema, keyword)
            }
            ("additionalItems", _) if !siblings.get("items").is_some_and(Value::is_array) => return Ok(None),
            ("items" | "additionalItems", _) => schema.items = Some(self.child(value, Role::Schema, keyword)),
            ("minItems" | "maxItems", _) => {
                schema.has_min_items |= keyword == "minItems";
                self.count(&mut schema.item_count, keyword, value)?;
            }
            ("uniqueItems", Value::Bool(unique)) => schema.unique_items = *unique,

            ("properties", Value::Object(members)) => self.properties(schema, members, Role::Schema),
            ("patternProperties", Value::Object(members)) => {
                for (source, value) in members {
                    let names = self.pattern(source)?;
                    schema
                        .pattern_properties
                        .push((names, self.child(value, Role::Schema, format!("{keyword}/{source}"))));
                }
            }
            ("additionalProperties", _) => {
                schema.additional_properties = Some(self.child(value, Role::Schema, keyword))
            }
            ("propertyNames", _) => schema.property_names = Some(self.child(value, Role::Schema, keyword)),
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => {
                schema.required = names.iter().filter_map(Value::as_str).collect();
            }
            // Draft 3 put this on the property itself. llama-server ignores it too.
            ("required", Value::Bool(_)) => return Ok(None),
            ("minProperties" | "maxProperties", _) => self.count(&mut schema.property_count, keyword, value)?,

            ("unevaluatedItems" | "unevaluatedProperties", Value::Bool(true)) => {}
            // With no other schema to evaluate anything, these are their simpler kin.
            ("unevaluatedItems", Value::Bool(_) | Value::Object(_)) if !has_any(&COMBINING) && !has_any(&["items"]) => {
                return self.keyword(schema, "items", value, siblings);
            }
            ("unevaluatedProperties", _) if !has_any(&COMBINING) && !has_any(&["additionalProperties"]) => {
                return self.keyword(schema, "additionalProperties", value, siblings);
            }
            _ if UNENFORCEABLE.contains(&keyword) && !self.is_strict => {}
            _ if UNENFORCEABLE.contains(&keyword) => {
                return Err(self.error(format!("{keyword} cannot be enforced; remove it or set \"strict\": false")));
            }
            _ if about(keyword).is_some() || COMBINING.contains(&keyword) => {
                return Err(self.error(format!("{keyword} cannot be {}; correct it", excerpt(&value.to_string()))));
            }
            _ => {}
        }
        Ok(about(keyword))
    }

    fn types(&self, names: &[Value]) -> Result<Types> {
        names.iter().try_fold(Types::NONE, |types, name| {
            let known = "null, boolean, integer, number, string, array or object";
            let unknown = || self.error(format!("{} is no type; use {known}", excerpt(&name.to_string())));
            Ok(types | name.as_str().and_then(Types::named).ok_or_else(unknown)?)
        })
    }

    fn count(&self, count: &mut Count, keyword: &str, value: &Value) -> Result<()> {
        let number = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        match number.ok_or_else(|| self.error(format!("{keyword} must be a whole number, 0 or more")))? {
            // A maximum like 2^31 - 1 is a way to say that there is none, and no reply is as long.
            max if keyword.starts_with("max") => count.max = (max < 1e9).then_some(max as u32),
            min if min <= limits::LEAST_COUNT as f64 => count.min = min as u32,
            _ => return Err(self.error(format!("{keyword} is above {}; lower it", limits::LEAST_COUNT))),
        }
        Ok(())
    }

    fn pattern(&mut self, source: &str) -> Result<Regex> {
        self.pattern_work.spend(pattern::work(source))?;
        pattern::compile(source, self.regexes).map_err(|failure| match failure {
            pattern::Failure::Pattern(cause) => {
                self.error(format!("the pattern /{}/ does not compile ({cause}); rewrite it", excerpt(source)))
            }
            pattern::Failure::Limit(error) => error,
        })
    }
}

const COMBINING: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// Keywords that ask for more than context-free rules can say. `then`, `minContains` and the like need one of them.
const UNENFORCEABLE: [&str; 9] = [
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "unevaluatedItems",
    "unevaluatedProperties",
];

fn about(keyword: &str) -> Option<Types> {
    Some(match keyword {
        "type" | "enum" | "const" | "discriminator" => Types::ALL,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Types::NUMBER,
        "minLength" | "maxLength" | "pattern" | "format" => Types::STRING,
        "prefixItems" | "items" | "additionalItems" | "minItems" | "maxItems" | "uniqueItems" => Types::ARRAY,
        "properties" | "patternProperties" | "additionalProperties" | "propertyNames" => Types::OBJECT,
        "required" | "minProperties" | "maxProperties" => Types::OBJECT,
        _ => return None,
    })
}
