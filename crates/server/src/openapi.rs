//! The OpenAPI document, made of the same types that read requests and write answers.

use chaski_api::{Api, ModelCard, ROUTES, Route};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::render::{RENDERS, RenderedPrompt};

const JSON: &str = "application/json";

pub fn document(prefix: &str) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let generator = &mut settings.into_generator();
    let mut paths = json!({});
    for route in &ROUTES {
        let (method, operation) = describe(route, generator);
        route.paths.iter().for_each(|path| paths[path][method] = operation.clone());
    }

    for render in &RENDERS {
        let prompt = generator.subschema_for::<RenderedPrompt>().to_value();
        let schema = if render.is_list { json!({"type": "array", "items": prompt}) } else { prompt };
        let mut post =
            operation("Give the prompt's tokens", Api::default(), json!({JSON: {"schema": schema}}), generator);
        post["requestBody"] = paths[render.route().paths[0]]["post"]["requestBody"].clone();
        paths[render.path()]["post"] = post;
    }

    let card = json!({JSON: {"schema": generator.subschema_for::<ModelCard>()}});
    let mut model = json!({"get": operation("Describe the model", Api::default(), card, generator)});
    model["parameters"] = json!([{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}]);
    paths["/v1/models/{id}"] = model;

    let text = json!({"text/plain": {"schema": {"type": "string"}}});
    paths["/metrics"]["get"] = operation("Show metrics for Prometheus", Api::default(), text, generator);

    let slots = json!({JSON: {"schema": generator.subschema_for::<Vec<chaski_api::SlotState>>()}});
    paths["/slots"]["get"] = operation("Show how many replies are under way", Api::default(), slots, generator);

    let status = json!({JSON: {"schema": {"type": "object", "properties": {"status": {"const": "ok"}}}}});
    let mut health = json!({"get": operation("Answer 200 while the model is loaded, and else 503", Api::default(), status, generator)});
    health["get"]["security"] = json!([]);
    ["/health", "/v1/health"].iter().for_each(|path| paths[path] = health.clone());

    json!({
        "openapi": "3.1.0",
        "info": {"title": "chaski", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": if prefix.is_empty() { "/" } else { prefix }}],
        "security": [{}, {"key": []}, {"header": []}],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    })
}

/// The route's method, and what that does.
fn describe(route: &Route, generator: &mut SchemaGenerator) -> (&'static str, Value) {
    let mut content = json!({JSON: {"schema": (route.response)(generator)}});
    if let Some(chunk) = route.chunk {
        let events = "With `stream`: events whose data is JSON, as in `x-data-schema`";
        content["text/event-stream"] =
            json!({"schema": {"type": "string", "description": events}, "x-data-schema": chunk(generator)});
    }
    if route.is_upload() {
        ["text/plain", "text/vtt"].into_iter().for_each(|kind| content[kind] = json!({"schema": {"type": "string"}}));
    }
    let mut operation = operation(route.summary, route.api(), content, generator);
    let Some(parts) = route.request else { return ("get", operation) };
    let parts = Vec::from_iter(parts.iter().map(|part| part(generator)));
    let kind = if route.is_upload() { "multipart/form-data" } else { JSON };
    operation["requestBody"] = json!({"required": true, "content": {kind: {"schema": {"allOf": parts}}}});
    ("post", operation)
}

fn operation(summary: &str, api: Api, content: Value, generator: &mut SchemaGenerator) -> Value {
    let error = json!({JSON: {"schema": api.error_schema(generator)}});
    json!({
        "summary": summary,
        "responses": {
            "200": {"description": "The answer", "content": content},
            "default": {"description": "A refusal or a failure", "content": error},
        },
    })
}
