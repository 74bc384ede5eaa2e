//! Whatever a format's grammar allows is read back as calls with valid arguments.

use chaski_grammar::Tool;
use chaski_text::reply::{Demand, Shape, formats};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::random_schemas::{assert_valid, random_schema};
use super::replies::{Asked, Reply, VOCABULARIES, format};
use super::*;

fn calling(family: &str, parameters: Value) -> Reply {
    let shape = Shape { calls: Some(format(family)), ..Shape::default() };
    VOCABULARIES[1].reply(Asked { shape, tools: &[("f", parameters)], ..Asked::default() }).unwrap()
}

fn xml(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(key, value)| format!("<parameter={key}>\n{value}\n</parameter>\n"));
    format!("<tool_call>\n<function=f>\n{}</function>\n</tool_call>", String::from_iter(pairs))
}

fn hermes(arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"f\", \"arguments\": {arguments}}}\n</tool_call>")
}

#[test]
fn random_calls_in_every_format_have_the_tools_arguments() {
    let properties =
        json!({"n": {"type": "integer", "minimum": 1, "maximum": 9}, "s": {"type": "string", "maxLength": 3}});
    let tools =
        [("get", json!({"properties": properties, "required": ["n"]})), ("get_json", json!({"properties": {}}))];
    let random = &mut Pcg64::seed_from_u64(0);
    for (format, vocabulary) in
        formats::CALLS.into_iter().flat_map(|format| VOCABULARIES.iter().map(move |v| (format, v)))
    {
        let shape = Shape { calls: Some(format), demand: Demand::Calls, ..Shape::default() };
        let reply = vocabulary.reply(Asked { shape, tools: &tools, ..Asked::default() }).unwrap();
        let messages = Vec::from_iter((0..6).filter_map(|_| reply.write(random)));
        assert!(!messages.is_empty(), "no reply of {} ended", format.name);
        for message in messages {
            assert!(!message.calls.is_empty() && message.content.is_empty(), "{}: {message:?}", format.name);
            for (name, mut arguments) in message.parsed_calls() {
                let [n, s] = ["n", "s"].map(|key| arguments.as_object_mut().unwrap().remove(key));
                let is_valid = match name {
                    "get" => {
                        matches!(n.unwrap().as_u64(), Some(1..=9))
                            && s.is_none_or(|s| s.as_str().unwrap().chars().count() <= 3)
                    }
                    _ => name == "get_json" && (n, s) == (None, None),
                };
                assert!(is_valid && arguments == json!({}), "{}: {message:?}", format.name);
            }
        }
    }
}

#[test]
#[ignore = "needs Python with jsonschema, named by CHASKI_PYTHON"]
fn random_calls_under_random_schemas_are_valid() {
    let (random, mut calls) = (&mut Pcg64::seed_from_u64(0), Vec::new());
    let families = ["Hermes", "Qwen XML", "GLM", "Gemma 4", "DeepSeek V3.2"].map(format);
    for round in 0..600 {
        let mut schema =
            json!({"properties": {"a": random_schema(random, 1), "b": random_schema(random, 2)}, "required": ["a"]});
        if round % 3 == 0 {
            schema = random_schema(random, 2);
        }
        let shape = Shape { calls: Some(families[round % 5]), demand: Demand::Calls, ..Shape::default() };
        let asked = Asked { shape, tools: &[("f", schema.clone())], is_single: true, ..Asked::default() };
        match VOCABULARIES[round % 2].reply(asked) {
            Ok(reply) => calls.extend((0..4).filter_map(|_| Some(json!([schema, reply.write(random)?.calls[0].1])))),
            Err(error) => assert!(error.to_string().contains("of the tool f: in the schema"), "{schema}: {error}"),
        }
    }
    assert!(calls.len() > 1200, "only {} calls ended", calls.len());
    assert_valid(&calls);
}

#[test]
fn an_unquoted_value_has_the_type_that_the_schema_allows() {
    let cases = [
        (json!("string"), "12", json!("12")),
        (json!("string"), "", json!("")),
        (json!("string"), "\n  a \"b\" \\ <c>\n", json!("\n  a \"b\" \\ <c>\n")),
        (json!("integer"), "12", json!(12)),
        (json!("boolean"), "True", json!(true)),
        (json!(["string", "null"]), "None", json!(null)),
        (json!(["string", "null"]), "None at all", json!("None at all")),
        (json!(["string", "integer"]), "1.5", json!("1.5")),
        (json!(["string", "number"]), "-1.25e3", json!(-1250.0)),
        (json!(["string", "array"]), "[\"</parameter>\", 1]", json!(["</parameter>", 1])),
        (json!(["string", "array"]), "{a}", json!("{a}")),
    ];
    for (kind, written, value) in cases {
        let reply = calling("Qwen XML", json!({"properties": {"x": {"type": kind}}}));
        let text = xml(&[("x", written)]);
        assert!(reply.allows(&text), "{text}");
        assert_eq!(reply.parse(&text).parsed_calls(), [("f", json!({"x": value}))]);
    }
}

#[test]
fn arguments_come_in_any_order_but_not_twice() {
    let of_size =
        |size| Value::from_iter(('a'..).take(size).map(|name| (name.to_string(), json!({"type": "integer"}))));
    let small = calling("Hermes", json!({"properties": of_size(6), "required": ["b", "c"]}));
    assert!(small.allows(&hermes(r#"{"f": 1, "c": 1, "a": 1, "b": 1}"#)));
    assert!(!small.allows(&hermes(r#"{"c": 1, "a": 1}"#)));
    assert!(!small.allows(&hermes(r#"{"b": 1, "c": 1, "a": 1, "a": 1}"#)));
    let large = calling("Qwen XML", json!({"properties": of_size(20), "required": ["c"]}));
    assert!(large.allows(&xml(&[("c", "1"), ("t", "1"), ("a", "1")])));
    assert!(large.allows(&xml(&[("t", "1"), ("c", "1"), ("a", "1")])));
    assert!(!large.allows(&xml(&[("a", "1"), ("t", "1")])));
    let listed = ["b", "c", "d", "e", "f", "g", "h"];
    let demanding = calling("Qwen XML", json!({"properties": of_size(9), "required": listed}));
    let keys = |keys: &str| xml(&Vec::from_iter(keys.split(' ').map(|key| (key, "1"))));
    assert!(demanding.allows(&keys("i b c d a e f g h")) && !demanding.allows(&keys("b c d e f g")));
}

#[test]
fn a_string_is_streamed_as_it_comes() {
    let texts = [
        ("Hermes", r#"<tool_call>{"name": "f", "arguments": {"x":"one\ntwo"#),
        ("Qwen XML", "<tool_call>\n<function=f>\n<parameter=x>\none\ntwo"),
        ("Gemma 4", "<|tool_call>call:f{x:<|\"|>one\ntwo"),
    ];
    for (family, text) in texts {
        let reply = calling(family, json!({"properties": {"x": {"type": ["string", "null"]}}}));
        assert_eq!(reply.parse(text).calls, [("f".into(), r#"{"x":"one\ntwo"#.into())]);
    }
}

#[test]
fn a_long_limit_and_an_unanchored_pattern_are_enforced_on_unquoted_strings() {
    let reply =
        calling("Qwen XML", json!({"properties": {"x": {"type": "string", "maxLength": 2000, "pattern": "b"}}}));
    let with = |text: String| reply.allows(&xml(&[("x", &text)]));
    assert!(with("a".repeat(1999) + "b") && !with("a".repeat(2000) + "b") && !with("aa".into()));
}

#[test]
fn a_fault_names_the_tool_and_the_property() {
    let compile = |parameters: Value, is_strict| {
        let tools = [
            Tool { name: "fine", parameters: &json!({}), is_strict },
            Tool { name: "f", parameters: &parameters, is_strict },
        ];
        GRAMMARS.calls(format("Hermes"), &tools, true).map(|(matcher, _)| matcher)
    };
    assert_refused(
        compile(json!({"properties": {"x": {"pattern": "("}}}), false),
        &["tool f", "properties/x", "pattern"],
    );
    assert_refused(compile(json!({"type": "string"}), false), &["tool f", "no object"]);
    let unique = json!({"properties": {"x": {"uniqueItems": true}}});
    assert_refused(compile(unique.clone(), true), &["tool f", "uniqueItems"]);
    assert!(compile(unique, false).is_ok());
    let sloppy =
        json!({"properties": {"x": {"type": "any", "minimum": "1"}, "y": {"$ref": "#/none"}}, "required": "x"});
    assert!(compile(sloppy.clone(), true).is_err() && compile(sloppy, false).is_ok());
}

#[test]
fn hundreds_of_tools_fit() {
    let properties =
        |tool: usize| Value::from_iter((0..tool % 14).map(|key| (format!("p{tool}_{key}"), json!({"type": "string"}))));
    let tools = Vec::from_iter((0..512).map(|tool| (format!("tool_{tool}"), json!({"properties": properties(tool)}))));
    let tools = Vec::from_iter(tools.iter().map(|(name, parameters)| Tool { name, parameters, is_strict: true }));
    for family in ["Hermes", "Qwen XML", "Gemma 4"] {
        assert_eq!(GRAMMARS.calls(format(family), &tools, true).unwrap().1.len(), 512);
    }
}
