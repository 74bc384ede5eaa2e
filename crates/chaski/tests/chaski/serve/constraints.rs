//! Replies that follow a JSON schema or a grammar.

use serde_json::{Value, json};

use super::client::{Client, PROMPT_TOKENS, with};
use super::process::serve;
use super::requests::{CHAT, GENERATING, request};

/// The fixtures' token for `"`.
const QUOTE: u32 = 1;

fn constrained(fields: Value) -> Value {
    with(&request(json!({"ignore_eos": false, "max_tokens": 4000})), fields)
}

fn in_format(schema: &Value) -> Value {
    let named = json!({"name": "answer", "strict": true, "schema": schema});
    constrained(json!({"response_format": {"type": "json_schema", "json_schema": named}}))
}

fn parsed_replies(server: &Client, body: &Value) -> Vec<Value> {
    let texts = server.replies(CHAT, body).into_iter().map(|reply| reply.text);
    texts.map(|text| serde_json::from_str(&text).unwrap_or_else(|cause| panic!("{cause} in {text}"))).collect()
}

fn object_of(name: &str, property: Value) -> Value {
    json!({"type": "object", "properties": {name: property}, "required": [name], "additionalProperties": false})
}

#[test]
fn a_schema_counts_wherever_clients_put_it() {
    let (server, schema) = (serve("qwen3", ""), json!({"const": "🦀 42"}));
    for body in [
        in_format(&schema),
        constrained(json!({"json_schema": schema})),
        constrained(json!({"response_format": {"type": "json_object", "schema": schema}})),
        constrained(json!({"response_format": {"type": "json_schema", "schema": schema}, "grammar": ""})),
    ] {
        for route in GENERATING {
            let text = server.replies_both_ways(route, &body).remove(0).text;
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), "🦀 42");
        }
    }
    let both = constrained(json!({"json_schema": schema, "grammar": "root ::= \"a\""}));
    server.post(CHAT, &both).refused(400, &["json_schema", "grammar"]);
}

#[test]
fn json_object_gives_an_object_and_text_is_free() {
    let server = serve("qwen3", "");
    let closing = json!([["\"", 4], ["}", 4], ["]", 4]]);
    let body = constrained(json!({"response_format": {"type": "json_object"}, "n": 8, "logit_bias": closing}));
    assert!(parsed_replies(&server, &body).iter().all(Value::is_object));
    let free = server.reply(CHAT, &request(json!({})));
    assert_eq!(server.reply(CHAT, &request(json!({"response_format": {"type": "text"}}))), free);
}

#[test]
fn a_blank_schema_is_any_object_alone_and_nothing_beside_a_grammar() {
    let server = serve("qwen3", "");
    let text = |fields| server.reply(CHAT, &request(fields)).text;
    assert!(text(json!({"json_schema": {}})).starts_with('{'));
    assert_eq!(text(json!({"json_schema": {}, "grammar": ""})), text(json!({})));
    assert_eq!(text(json!({"json_schema": {}, "grammar": "root ::= \"a\""})), "a");
}

#[test]
fn max_length_2000_on_a_nested_string_is_accepted_and_enforced() {
    let schema = object_of("post", object_of("body", json!({"type": "string", "maxLength": 2000})));
    // Left to itself, this model would say " the" for ever.
    let body = with(&in_format(&schema), json!({"logit_bias": [[" the", 50], [QUOTE, 20]], "temperature": 0}));
    let reply = parsed_replies(&serve("qwen3", ""), &body).remove(0);
    assert_eq!(reply["post"]["body"].as_str().unwrap().chars().count(), 2000);
}

#[test]
fn an_unanchored_pattern_is_accepted_and_enforced() {
    let schema = object_of("code", json!({"type": "string", "pattern": "[0-9]{2}"}));
    let digits = ('0'..='9').map(|digit| json!([digit, 3]));
    let biases = Value::from_iter(digits.chain([json!([QUOTE, 10])]));
    let replies =
        parsed_replies(&serve("qwen3", ""), &with(&in_format(&schema), json!({"logit_bias": biases, "n": 8})));
    let codes = Vec::from_iter(replies.iter().map(|reply| reply["code"].as_str().unwrap().as_bytes()));
    assert!(codes.iter().all(|code| code.windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit))), "{replies:?}");
    assert!(codes.iter().any(|code| !code[0].is_ascii_digit()), "{replies:?}");
}

#[test]
fn a_pattern_that_does_not_compile_is_a_400_that_names_the_property() {
    let server = serve("qwen3", "");
    let body = in_format(&object_of("address", object_of("postcode", json!({"type": "string", "pattern": "[0-9"}))));
    for stream in [false, true] {
        let error = server.post(CHAT, &with(&body, json!({"stream": stream}))).refused(400, &["postcode", "pattern"]);
        assert_eq!(error["param"], "response_format");
    }
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
}

#[test]
fn each_choice_follows_the_grammar_on_its_own() {
    let grammar = "root ::= animal \" \" [0-9]{3}\nanimal ::= \"llama\" | \"ñandú\"";
    let replies = serve("gemma3", "").replies(CHAT, &constrained(json!({"grammar": grammar, "n": 8})));
    for reply in &replies {
        let (animal, number) = reply.text.split_once(' ').unwrap();
        assert!(["llama", "ñandú"].contains(&animal) && number.len() == 3 && number.parse::<u32>().is_ok());
    }
    assert!(replies.iter().any(|reply| reply.text != replies[0].text));
}

#[test]
fn what_cannot_be_enforced_is_refused_unless_the_client_does_without_strictness() {
    let server = serve("qwen3", "");
    let items = json!({"type": "string", "maxLength": 2});
    let schema = json!({"type": "array", "items": items, "maxItems": 3, "uniqueItems": true, "contains": items});
    let mut body = in_format(&schema);
    server.post(CHAT, &body).refused(400, &["cannot be enforced", "strict"]);
    body["response_format"]["json_schema"]["strict"] = false.into();
    assert!(parsed_replies(&server, &body)[0].as_array().unwrap().iter().all(Value::is_string));
}
