//! Reads JSON whose shape depends on its `type`s. serde cannot tell where in such a value a mistake is.

use std::fmt::Display;

use serde_json::Value;

use crate::service::{Body, Fault, Result};

/// A value of a request, with its place there. One that is absent is null.
#[derive(Clone)]
pub struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Field<'a> {
    pub fn of(body: &'a Body, name: &str) -> Self {
        Self { value: &body.json[name], path: name.to_owned() }
    }

    pub fn get(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: format!("{}.{name}", self.path) }
    }

    pub fn fault(&self, cause: impl Display) -> Fault {
        Fault::field(&self.path, cause)
    }

    pub fn text(&self) -> Result<&'a str> {
        self.optional_text()?.ok_or_else(|| self.fault("missing; give a string"))
    }

    pub fn optional_text(&self) -> Result<Option<&'a str>> {
        self.optional(Value::as_str, "a string")
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.optional(Value::as_bool, "true or false")
    }

    /// An object, or null.
    pub fn object(&self) -> Result<&'a Value> {
        self.optional(Value::as_object, "an object").map(|_| self.value)
    }

    /// The items of a list, or none if it is absent.
    pub fn items(&self) -> Result<Vec<Self>> {
        let items = self.optional(Value::as_array, "a list")?.into_iter().flatten().enumerate();
        Ok(items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) }).collect())
    }

    /// The `type` of an object, which may be left out if there is a `default`.
    pub fn kind(&self, default: Option<&'a str>) -> Result<&'a str> {
        if !self.value.is_object() {
            return Err(self.fault("must be an object"));
        }
        let field = self.get("type");
        field.optional_text()?.or(default).map_or_else(|| field.text(), Ok)
    }

    /// Refuses an object for its `type`.
    pub fn unsupported(&self, advice: &str) -> Fault {
        let kind = self.value["type"].as_str().unwrap_or_default();
        self.fault(format_args!("the type \"{kind:.60}\" is not supported here; {advice}"))
    }

    fn optional<T>(&self, read: impl Fn(&'a Value) -> Option<T>, expected: &str) -> Result<Option<T>> {
        match read(self.value) {
            None if !self.value.is_null() => Err(self.fault(format_args!("must be {expected}"))),
            value => Ok(value),
        }
    }
}
