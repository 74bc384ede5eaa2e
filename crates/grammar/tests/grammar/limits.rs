//! Large constraints work, and those past a limit are refused. Tests run on threads with a stack of 2 MB.

use chaski_grammar::Tool;
use chaski_text::reply::formats;
use serde_json::{Map, Value, json};

use super::*;

/// Definitions from 0 to `length`, of which each but the last is made from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let reference = |index| json!({"$ref": format!("#/$defs/{index}")});
    let mut definitions: Map<_, _> = (0..length).map(|index| (index.to_string(), link(reference(index + 1)))).collect();
    definitions.insert(length.to_string(), json!({"type": "null"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

/// Rules from 0 to `length`, of which each but the last is the link, with `@` for the next.
fn rules(length: usize, link: &str, last: &str) -> String {
    let links = (0..length).map(|index| format!("r{index} ::= {}\n", link.replace('@', &format!("r{}", index + 1))));
    format!("root ::= r0\n{}r{length} ::= {last}", links.collect::<String>())
}

#[test]
fn large_schemas_work() {
    let properties =
        |count| (0..count).map(|index| (format!("p{index}"), json!({"type": "integer"}))).collect::<Map<_, _>>();
    let required = json!({"properties": properties(5000), "required": Vec::from_iter(properties(5000).keys())});
    assert!(!matches(&GRAMMARS.json_schema(&required).unwrap(), r#"{"p0":1,"p1":2}"#));
    let constants = Vec::from_iter((0..500).map(|index| json!({"const": format!("c{index}")})));
    let tagged =
        (0..100).map(|index| json!({"properties": {"a": {}, "tag": {"const": index}}, "required": ["a", "tag"]}));
    for (schema, text) in [
        (json!({"properties": properties(1000)}), r#"{"p1":1,"p999":2}"#),
        (json!({"enum": Vec::from_iter((0..10_000).map(|index| format!("value {index}")))}), r#""value 9999""#),
        (json!({"enum": Vec::from_iter((0..1200).map(|length| "a".repeat(length)))}), r#""aaa""#),
        (json!({"oneOf": constants}), r#""c499""#),
        (json!({"oneOf": Vec::from_iter(tagged)}), r#"{"a":1,"tag":99}"#),
        (json!({"maxItems": 900_000_000, "items": {"maxLength": u64::MAX}}), r#"["a","b"]"#),
        (json!({"minimum": f64::MIN, "maximum": f64::MAX}), "-1.5"),
        (chain(100, |next| next), "null"),
        (chain(3000, |next| json!({"items": next})), "[[[]]]"),
        ((0..127).fold(json!({}), |inner, _| json!({"items": inner})), "[[[]]]"),
    ] {
        assert!(
            matches(&GRAMMARS.json_schema(&schema).unwrap_or_else(|error| panic!("{text}: {error}")), text),
            "{text}"
        );
    }
}

#[test]
fn schemas_past_a_limit_are_refused() {
    let either = json!({"anyOf": [{"minLength": 1}, {"maxLength": 9}]});
    for (schema, part) in [
        (json!({"description": "a".repeat(1 << 20)}), "1048576 bytes"),
        ((0..200).fold(json!({}), |inner, _| json!({"items": inner})), "128 levels"),
        (chain(20_000, |next| next), "128 links"),
        (chain(20_000, |next| json!({"items": next})), "once"),
        (chain(60, |next| json!({"allOf": [next, next]})), "multiplying out"),
        (chain(60, |next| json!({"anyOf": [next, next]})), "multiplying out"),
        (json!({"allOf": vec![either; 60]}), "multiplying out"),
        (json!({"minItems": 1e12}), "minItems is above"),
        (json!({"pattern": "(".repeat(50_000) + &")".repeat(50_000)}), "does not compile"),
        (json!({"pattern": format!("(?i){}", r"[\s\S]".repeat(10_000))}), "work on patterns"),
        (json!({"pattern": "^a{999999}b", "minLength": 1}), "work on regular expressions"),
        // Zero is valid at once, but only a search of all remainders shows that nothing may follow a minus.
        (json!({"type": "number", "multipleOf": 1 << 24, "minimum": -10}), "work on regular expressions"),
    ] {
        assert_refused(GRAMMARS.json_schema(&schema), &[part]);
    }
}

#[test]
fn the_tools_of_a_request_share_the_limits_on_work() {
    // Each is compared with every name, which is cheap to do and counts for much.
    let patterns = Map::from_iter((0..100).map(|index| (format!("^{index}$"), json!(false))));
    let costly = [
        (json!({"properties": {"x".repeat(3000): {}}, "patternProperties": patterns}), "multiplying out"),
        (json!({"properties": {"x": {"pattern": format!("(?i){}", r"[\s\S]".repeat(100))}}}), "work on patterns"),
    ];
    let names = Vec::from_iter((0..512).map(|index| format!("f{index}")));
    for (parameters, part) in &costly {
        let tools = Vec::from_iter(names.iter().map(|name| Tool { name, parameters, is_strict: true }));
        let calls = |tools| GRAMMARS.calls(formats::CALLS[0], tools, true).map(|(matcher, _)| matcher);
        calls(&tools[..1]).unwrap();
        assert_refused(calls(&tools), &[part]);
    }
}

#[test]
fn a_tool_that_cannot_be_strict_has_all_of_the_limits() {
    let parameters = json!({"properties": {"x": {"pattern": r"\p{L}".repeat(1500)}, "y": {"contains": {}}}});
    let tool = Tool { name: "f", parameters: &parameters, is_strict: false };
    let calls = |tool| GRAMMARS.calls(formats::CALLS[0], &[tool], true).map(|(matcher, _)| matcher);
    assert_refused(calls(Tool { is_strict: true, ..tool }), &["contains"]);
    assert!(calls(tool).is_ok());
}

#[test]
fn large_grammars_work() {
    let words = Vec::from_iter((0..20_000).map(|index| format!("\"w{index}\""))).join(" | ");
    for (grammar, text) in [
        (format!("root ::= {words}"), "w19999"),
        (format!("root ::= {}\"x\"{}", "(".repeat(256), " \"y\")".repeat(256)), &*format!("x{}", "y".repeat(256))),
        (rules(20_000, "@", "\"x\""), "x"),
        (rules(3000, "\"(\" @ \")\" | \"x\"", "root"), "((x))"),
        ("root ::= .{2,99999999999}".into(), "abc"),
    ] {
        assert!(matches(&GRAMMARS.gbnf(&grammar).unwrap_or_else(|error| panic!("{text}: {error}")), text), "{text}");
    }
}

#[test]
fn grammars_past_a_limit_are_refused() {
    for (grammar, part) in [
        (format!("root ::= \"{}\"", "a".repeat(1 << 20)), "1048576 bytes"),
        (format!("root ::= {}", "(".repeat(100_000)), "256 levels"),
        (format!("root ::= \"x\"{}", "?".repeat(100_000)), "once compiled"),
        (rules(50_000, "@", "\"x\""), "once compiled"),
        (rules(60, "@ @", "\"x\""), "written out"),
        ("root ::= .{1000001}".into(), "1000000"),
        (format!("root ::= {}", "<s> ".repeat(2001)), "2000 token references"),
        (format!("%llguidance {{}}\nstart: \"{}\"", "a".repeat(1 << 16)), "65536 bytes"),
        // Nothing may follow a "y", and it takes 2^40 states to show that.
        (
            format!("%llguidance {{}}\nstart: T\nT: \"x\" | \"y\" (/{0}/ & ~/{0}|c/)", "[ab]*a[ab]{40}"),
            "work on regular",
        ),
    ] {
        assert_refused(GRAMMARS.gbnf(&grammar), &[part]);
    }
}

#[test]
fn the_longest_chains_in_lark_fit_the_stack() {
    let chain = |name: &str, count, (open, close): (&str, &str)| {
        let links = (0..count).map(|index| format!("{name}{index}:{open}{name}{}{close}\n", index + 1));
        format!("%llguidance {{}}\nstart:{name}0\n{}{name}{count}:\"x\"", links.collect::<String>())
    };
    let deep = ("(".repeat(28), ")".repeat(28));
    for name in ["r", "T"] {
        for grammar in [chain(name, 5500, ("", "")), chain(name, 990, (&deep.0, &deep.1))] {
            assert!(matches(&GRAMMARS.gbnf(&grammar).unwrap(), "x"));
        }
    }
    let negations = format!("%llguidance {{}}\nstart:T\nT:{}\"x\"", "~".repeat(65_000));
    assert_refused(GRAMMARS.gbnf(&negations), &["Lark"]);
}

#[test]
fn a_grammar_with_too_many_readings_is_stopped() {
    let options = Vec::from_iter((0..128).map(|byte| format!("\"\\x{byte:02x}\" root? root?")));
    let mut matcher = GRAMMARS.gbnf(&format!("root ::= {}", options.join(" | "))).unwrap();
    let error = (0..300).find_map(|_| allowed(&mut matcher).and_then(|_| matcher.accept(word("abc"))).err()).unwrap();
    assert!(error.to_string().contains("too many ways"), "{error}");
}

#[test]
fn a_grammar_that_grows_too_costly_fails_alone() {
    let fresh = GRAMMARS.gbnf(&rules(20, "@ | \"y\"", "\"x\" root?")).unwrap();
    let mut matcher = fresh.clone();
    let error = (0..5000).find_map(|_| matcher.accept(Token::from(b'x')).err()).unwrap();
    assert!(matches!(error, chaski_grammar::Error::TooComplex(_)), "{error}");
    assert!(allowed(&mut matcher).is_err() && matches(&fresh, "xxy"));
}
