//! GGUF's metadata as a part of a case.

use chaski_gguf::{Array, Metadata, Value};
use serde_json::Value as Json;

use crate::{fields, text};

/// The keys that are wanted, as an object.
pub fn describe(metadata: &Metadata, is_wanted: impl Fn(&str, &Value) -> bool) -> Json {
    metadata.iter().filter(|(key, value)| is_wanted(key, value)).map(|(key, value)| (key, to_json(value))).collect()
}

/// `base` with an object's keys. Null removes one.
pub fn edited(base: &Metadata, edits: &Json) -> Metadata {
    let mut metadata = base.clone();
    for (key, json) in fields(edits) {
        match from_json(json) {
            Some(value) => metadata.set(key, value),
            None => metadata.remove(key),
        }
    }
    metadata
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::String(text) => text.as_str().into(),
        Value::Array(array) => array.values().map(|item| to_json(&item)).collect(),
        scalar => scalar.to_string().parse().unwrap_or_default(),
    }
}

fn from_json(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(n) => n.as_u64().map(Value::U64).or(n.as_i64().map(Value::I64)).unwrap_or(float(json).into()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::Array(array(items)),
        Json::Object(_) => f32::NAN.into(),
    })
}

/// It has the type of its first item.
fn array(items: &[Json]) -> Array {
    let bytes = items.iter().map(|item| item.as_u64()?.try_into().ok()).collect::<Option<_>>();
    match items.first() {
        None | Some(Json::String(_)) => Array::String(items.iter().map(|item| text(item).to_owned()).collect()),
        Some(Json::Bool(_)) => Array::Bool(items.iter().map(|item| item == true).collect()),
        Some(Json::Array(_)) => Array::Nested(items.iter().map(|item| array(crate::items(item))).collect()),
        _ if let Some(bytes) = bytes => Array::U8(bytes),
        Some(first) if first.is_i64() => Array::I64(items.iter().map(|item| item.as_i64().unwrap_or(0)).collect()),
        Some(_) => Array::F32(items.iter().map(float).collect()),
    }
}

fn float(json: &Json) -> f32 {
    json.as_f64().map_or(f32::NAN, |number| number as f32)
}
