//! Python's dicts and generators, which behave unlike MiniJinja's maps and lists.

use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

/// A map whose methods hide its keys: in a JSON schema, `schema.items` is the method and `schema['items']` the data.
#[derive(Debug)]
pub(super) struct Dict(pub Value);

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.as_object()?.get_value(key)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if ["items", "keys", "values", "get", "copy"].contains(&name) {
            return Some(Value::from_object(Method));
        }
        self.0.as_object()?.get_value_by_str(name)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.try_iter().into_iter().flatten().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.0.len()
    }

    /// Leaves every call to the environment's callback.
    fn call_method(self: &Arc<Self>, _: &mut State, _: &str, _: &[Value]) -> Result<Value, Error> {
        Err(ErrorKind::UnknownMethod.into())
    }
}

/// A method that is named but not called.
#[derive(Debug)]
struct Method;

impl Object for Method {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// What `map`, `select` and their like return: true even when empty, with no length, and not for `tojson`.
#[derive(Debug)]
pub(super) struct Generator(pub Vec<Value>);

impl Object for Generator {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Iterable
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.clone())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        None
    }
}
