//! Whatever is written under a schema is valid.

use std::process::{Command, Stdio};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::*;

const SCHEMA_COUNT: u64 = 1000;

/// A reply of random tokens, with a leaning to those that close things. None if it runs on.
fn write(matcher: &Matcher, random: &mut Pcg64) -> Option<String> {
    let (mut matcher, mut bytes) = (matcher.clone(), Vec::new());
    for _ in 0..600 {
        let mut tokens = allowed(&mut matcher).unwrap();
        let is_favoured = |token: &Token| ENDS.contains(token) || b"\"]},.019ab".map(Token::from).contains(token);
        if random.random_bool(0.7) && tokens.iter().any(is_favoured) {
            tokens.retain(is_favoured);
        }
        let token = *tokens.choose(random).unwrap();
        matcher.accept(token).unwrap();
        if ENDS.contains(&token) {
            return Some(String::from_utf8(bytes).unwrap());
        }
        bytes.extend(TOKENIZER.piece(token));
    }
    None
}

pub fn random_schema(random: &mut Pcg64, depth: usize) -> Value {
    let mut schema = json!({});
    for _ in 0..random.random_range(1..4) {
        let mut pick = |options: Value| options.as_array().unwrap().choose(random).unwrap().clone();
        let (number, count) = (pick(json!([-10, -0.5, 0, 0.25, 1, 9, 19.5, 100])), pick(json!([0, 1, 2, 3])));
        let constants = json!([null, true, 0, 1.0, 0.5, "a", "ab", "\n", [], [1], {"a": 1}]);
        let constants = json!([pick(constants.clone()), pick(constants.clone()), pick(constants)]);
        let pattern = pick(json!(["a", "^b", "^[ab]*$", "(?=.a)b|0$", "^(?!a)"]));
        let kind =
            pick(json!(["integer", "number", "string", "array", "object", "object", ["string", "null"], "boolean"]));
        let (name, step) = (pick(json!(["a", "b", "ab"])), pick(json!([0.25, 2.5, 3])));
        let choice = random.random_range(0..if depth == 0 { 20 } else { 36 });
        let mut inner = || random_schema(random, depth - 1);
        let (keyword, value) = match choice {
            0..4 => ("type", kind),
            4..8 => (["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"][choice - 4], number),
            8..14 => (
                ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"][choice - 8],
                count,
            ),
            14 => ("enum", constants),
            15 => ("const", constants[0].clone()),
            16 => ("pattern", pattern),
            17 => ("multipleOf", step),
            18 => ("required", json!([name])),
            19 => ("uniqueItems", json!(true)),
            20..24 => ("properties", json!({"a": inner(), "b": inner()})),
            24 => ("properties", json!({"a": inner(), "ab": {"$ref": "#"}})),
            25 => ("patternProperties", json!({"^a": inner(), "b$": inner()})),
            26 => ("additionalProperties", json!(false)),
            27..31 => (["additionalProperties", "propertyNames", "items", "not"][choice - 27], inner()),
            _ => (["prefixItems", "allOf", "anyOf", "oneOf", "oneOf"][choice - 31], json!([inner(), inner()])),
        };
        schema[keyword] = value;
    }
    schema
}

#[test]
#[ignore = "needs Python with jsonschema, named by CHASKI_PYTHON"]
fn random_replies_are_valid() {
    let random = &mut Pcg64::seed_from_u64(0);
    let mut schemas: Vec<_> = schemas::cases().into_iter().map(|mut case| (case["schema"].take(), 20)).collect();
    schemas.extend((0..SCHEMA_COUNT).map(|_| (random_schema(random, 2), 6)));
    let mut replies = Vec::new();
    for (schema, count) in &schemas {
        match GRAMMARS.json_schema(schema) {
            Ok(matcher) => replies.extend((0..*count).filter_map(|_| Some(json!([schema, write(&matcher, random)?])))),
            Err(error) => assert!(matches!(error, chaski_grammar::Error::Schema { .. }), "{schema}: {error}"),
        }
    }
    assert!(replies.len() > 4 * schemas.len(), "only {} replies ended", replies.len());
    assert_valid(&replies);
}

/// Each case is a schema and a text.
pub fn assert_valid(replies: &[Value]) {
    let mut python = Command::new(std::env::var_os("CHASKI_PYTHON").expect("CHASKI_PYTHON names a Python"));
    python.arg(repository().join("tools/validate_json.py")).stdin(Stdio::piped());
    let mut python = python.spawn().unwrap();
    serde_json::to_writer(std::io::BufWriter::new(python.stdin.take().unwrap()), &replies).unwrap();
    assert!(python.wait().unwrap().success(), "some of {} replies are invalid", replies.len());
}
