//! The OpenAPI document describes the server that serves it.

use serde_json::{Value, json};

use super::client::{items, with};
use super::embeddings::serve_embed_fixture;
use super::process::Server;
use super::requests::request;

/// One model that answers on every route.
fn serve_everything() -> (Server, Value) {
    let server = serve_embed_fixture("qwen3-embed/model.gguf", "--reranking --alias tiny");
    let document = server.get("/openapi.json").json();
    (server, document)
}

/// As much of JSON Schema as the document uses. Unlike it, this takes no field that a schema leaves out, if `is_closed`.
pub fn fits(value: &Value, schema: &Value, document: &Value, is_closed: bool) -> bool {
    let fits = |value, schema| fits(value, schema, document, is_closed);
    let Some(keywords) = schema.as_object() else { return schema == true };
    let (list, object) = (value.as_array().into_iter(), value.as_object().into_iter());
    keywords.iter().all(|(keyword, rule)| match &**keyword {
        "$ref" => fits(value, resolve(rule, document)),
        "allOf" => items(rule).iter().all(|part| fits(value, part)),
        "anyOf" | "oneOf" => items(rule).iter().any(|part| fits(value, part)),
        "type" => rule.as_array().map_or(has_type(value, rule), |kinds| kinds.iter().any(|kind| has_type(value, kind))),
        "const" => value == rule,
        "enum" => items(rule).contains(value),
        "required" => !value.is_object() || items(rule).iter().all(|name| value.get(name.as_str().unwrap()).is_some()),
        "items" => list.clone().flatten().all(|item| fits(item, rule)),
        "properties" => {
            let is_closed = is_closed && schema["additionalProperties"] != true;
            object.clone().flatten().all(|(name, field)| rule.get(name).map_or(!is_closed, |rule| fits(field, rule)))
        }
        _ => true,
    })
}

fn has_type(value: &Value, kind: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

fn resolve<'a>(reference: &Value, document: &'a Value) -> &'a Value {
    let place = reference.as_str().and_then(|reference| document.pointer(reference.strip_prefix('#')?));
    place.unwrap_or_else(|| panic!("{reference} leads nowhere"))
}

fn references(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields.values().flat_map(references).chain(fields.get("$ref")).collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_reference_resolves_and_every_route_and_alias_is_listed() {
    let (_, document) = serve_everything();
    let references = references(&document);
    assert!(!references.is_empty() && references.iter().all(|reference| resolve(reference, &document).is_object()));

    let with_and_without_v1 = "/chat/completions /completions /embeddings /rerank /reranking /models /health \
        /audio/transcriptions /audio/translations /responses /responses/input_tokens /chat/completions/input_tokens";
    let others = "/completion /embedding /tokenize /detokenize /apply-template /props /metrics /v1/models/{id} \
        /lora-adapters /slots /infill /v1/messages /v1/messages/count_tokens /v1/chat/completions/render \
        /v1/completions/render /v1/responses/render";
    let paths = with_and_without_v1.split(' ').flat_map(|path| [path.to_owned(), format!("/v1{path}")]);
    let mut expected = Vec::from_iter(paths.chain(others.split(' ').map(str::to_owned)));
    let mut listed = Vec::from_iter(document["paths"].as_object().unwrap().keys().cloned());
    expected.sort();
    listed.sort();
    assert_eq!(listed, expected);
}

#[test]
fn every_listed_path_answers_as_its_schemas_say() {
    let (server, document) = serve_everything();
    let plain = request(json!({"input": "a", "content": "a🦀", "tokens": [1], "query": "a", "documents": ["a"]}));
    let rich = json!({
        "n": 2, "logprobs": true, "top_logprobs": 2, "n_probs": 2, "echo": true, "return_progress": true,
        "stream_options": {"include_usage": true}, "encoding_format": "base64", "with_pieces": true,
        "return_documents": true,
    });
    let other =
        json!({"n_probs": 2, "post_sampling_probs": true, "documents": null, "texts": ["a"], "return_text": true});
    let bodies = [with(&plain, rich), with(&plain, other), plain];
    let (no_adapters, response) = ([json!([])], [json!({"input": "a", "max_output_tokens": 8, "seed": 1})]);
    let check =
        |path: &str, value: &Value, schema: &Value| assert!(fits(value, schema, &document, true), "{path}: {value}");
    let schema = |message: &Value| message["content"]["application/json"]["schema"].clone();

    // This model cannot infill, whose answers are those of `/completion`.
    assert_eq!(
        document["paths"]["/infill"]["post"]["responses"],
        document["paths"]["/completion"]["post"]["responses"]
    );
    let is_json = |path: &str| path != "/metrics" && path != "/infill" && !path.contains("/audio/");
    for (path, item) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| is_json(path)) {
        if let Some(get) = item.get("get") {
            check(path, &server.get(&path.replace("{id}", "tiny")).json(), &schema(&get["responses"]["200"]));
        }
        let Some(post) = item.get("post") else { continue };
        let (success, failure) = (&post["responses"]["200"], &post["responses"]["default"]);
        let own_bodies = match &**path {
            "/lora-adapters" => &no_adapters[..],
            _ if path.contains("/responses") => &response,
            _ => &bodies,
        };
        for body in own_bodies {
            assert!(fits(body, &schema(&post["requestBody"]), &document, false), "{path}: {body}");
            check(path, &server.post(path, body).json(), &schema(success));
            if let Some(events) = success["content"].get("text/event-stream") {
                server.stream(path, body).for_each(|chunk| check(path, &chunk, &events["x-data-schema"]));
            }
        }
        let refusal = server.post(path, &json!(7));
        assert_eq!(refusal.status, 400);
        let error = refusal.text.parse().unwrap();
        check(path, &error, &schema(failure));
        assert!(!fits(&error, &schema(success), &document, true), "{path} may answer anything");
    }
}
