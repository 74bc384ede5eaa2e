//! The scales of LoRA adapters: those that hold by default, and those of one request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Handler, schema};
use super::{Answer, Arrival, Body, Fault, Result, Route, Service, ready};
use crate::{About, AdapterCard};

pub const LIST: Route = Route {
    paths: &["/lora-adapters"],
    summary: "List the LoRA adapters, with their default scales",
    request: None,
    response: schema::<Vec<ListedAdapter>>,
    chunk: None,
    handler: Handler::Json(list),
};

pub const SET: Route = Route {
    paths: &["/lora-adapters"],
    summary: "Set the adapters' scales for later requests; one that is not listed gets 0",
    request: Some(&[schema::<Vec<AdapterScale>>]),
    response: schema::<Success>,
    chunk: None,
    handler: Handler::List(set),
};

/// The choice of LoRA adapters.
#[derive(Deserialize, JsonSchema)]
pub struct AdapterFields {
    /// The adapters' scales in this request. One that is not listed gets 0, but an empty list leaves the defaults.
    lora: Option<Vec<AdapterScale>>,
}

#[derive(Deserialize, JsonSchema)]
struct AdapterScale {
    /// The adapter's place in `/lora-adapters`.
    id: usize,
    /// 0 by default.
    scale: Option<f32>,
}

#[derive(Serialize, JsonSchema)]
struct ListedAdapter<'a> {
    id: usize,
    path: &'a str,
    scale: f32,
    /// The task that its file says it is for, or nothing.
    task_name: &'a str,
    /// What its file says that prompts should start with, or nothing.
    prompt_prefix: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct Success {
    success: bool,
}

/// The scale of each adapter in a request that gives none.
pub struct DefaultScales(Mutex<Vec<f32>>);

impl DefaultScales {
    pub fn new(about: &About) -> Self {
        Self(Mutex::new(about.adapters.iter().map(|adapter| adapter.scale).collect()))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<f32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// The scale of each adapter in a request.
    pub(super) fn adapter_scales(&self, body: &Body) -> Result<Vec<f32>> {
        match body.fields::<AdapterFields>()?.lora.as_deref() {
            None | Some([]) => Ok(self.default_scales.lock().clone()),
            Some(listed) => every_scale("lora", listed, self.about.adapters.len()),
        }
    }
}

/// A scale for each of `count` adapters, of those that `field` lists.
fn every_scale(field: &str, listed: &[AdapterScale], count: usize) -> Result<Vec<f32>> {
    let mut scales = vec![0.0; count];
    for (index, &AdapterScale { id, scale }) in listed.iter().enumerate() {
        let fault = |name, cause: &str| Fault::field(format_args!("{field}[{index}].{name}"), cause);
        let place = scales.get_mut(id).ok_or_else(|| match count {
            0 => fault("id", "no adapter is loaded; start with --lora"),
            _ => fault("id", &format!("there is no adapter {id}; the ids are 0 to {}", count - 1)),
        })?;
        *place = scale.unwrap_or(0.0);
        if !place.is_finite() {
            return Err(fault("scale", "must be finite as a 32-bit number"));
        }
    }
    Ok(scales)
}

fn list(service: &Arc<Service>, _: &Body, _: &Arrival) -> Result<Answer> {
    let scales = service.default_scales.lock().clone();
    let adapters = service.about.adapters.iter().zip(scales).enumerate();
    let listed = adapters.map(|(id, (AdapterCard { path, task_name, prompt_prefix, .. }, scale))| ListedAdapter {
        id,
        path,
        scale,
        task_name,
        prompt_prefix,
    });
    ready(&Vec::from_iter(listed))
}

fn set(service: &Service, body: &Body) -> Result<Answer> {
    let listed: Vec<AdapterScale> = body.fields()?;
    *service.default_scales.lock() = every_scale("", &listed, service.about.adapters.len())?;
    ready(&Success { success: true })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn scales(listed: Value, count: usize) -> Result<Vec<f32>, String> {
        let listed: Vec<AdapterScale> = serde_json::from_value(listed).unwrap();
        every_scale("lora", &listed, count).map_err(|fault| fault.to_string())
    }

    #[test]
    fn an_adapter_that_is_not_listed_is_off_and_the_last_entry_counts() {
        let listed = json!([{"id": 2, "scale": 1}, {"id": 0}, {"id": 2, "scale": -0.5, "path": "a.gguf"}]);
        assert_eq!(scales(listed, 4).unwrap(), [0.0, 0.0, -0.5, 0.0]);
    }

    #[test]
    fn an_unknown_id_or_an_endless_scale_is_refused_by_name() {
        let refusal = |entry: Value, count| scales(json!([entry]), count).unwrap_err();
        assert_eq!(refusal(json!({"id": 2}), 2), "lora[0].id: there is no adapter 2; the ids are 0 to 1");
        assert_eq!(refusal(json!({"id": 0}), 0), "lora[0].id: no adapter is loaded; start with --lora");
        assert!(refusal(json!({"id": 0, "scale": 1e39}), 1).starts_with("lora[0].scale: must be finite"));
    }
}
