//! Schemas as people write them.

use serde_json::{Value, json};

use super::*;

/// From tools/make_schema_cases.py: schemas, each with texts that `jsonschema` found valid and invalid.
pub fn cases() -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(repository().join("tests/fixtures/schemas/cases.json")).unwrap()).unwrap()
}

fn matcher(schema: &Value) -> Matcher {
    GRAMMARS.json_schema(schema).unwrap_or_else(|error| panic!("{schema}: {error}"))
}

#[test]
fn texts_are_judged_as_jsonschema_judges_them() {
    for case in cases() {
        let matcher = matcher(&case["schema"]);
        for (list, is_valid) in [("valid", true), ("invalid", false)] {
            for text in case[list].as_array().unwrap() {
                assert_eq!(matches(&matcher, text.as_str().unwrap()), is_valid, "{text} under {}", case["schema"]);
            }
        }
    }
}

#[test]
fn a_long_max_length_on_a_nested_string_is_enforced() {
    let text = json!({"type": "string", "maxLength": 2000});
    let matcher = matcher(&json!({"properties": {"a": {"type": "array", "items": {"properties": {"b": text}}}}}));
    for (length, is_valid) in [(2000, true), (2001, false)] {
        let content = "x".repeat(length - 3) + r"é\n\ud83d\ude00";
        assert_eq!(matches(&matcher, &format!(r#"{{"a":[{{"b":"{content}"}}]}}"#)), is_valid);
    }
}

#[test]
fn patterns_mean_what_they_do_in_ecmascript() {
    for (pattern, valid, invalid) in [
        (r"^\d\w$", "1_", "١é"),
        (r"^\D\W$", "١é", "1_"),
        (r"^\s\S$", "\u{feff}\u{85}", "\u{85}\u{feff}"),
        (r"^.$", "😀", "\r"),
        (r"^a$", "a", "a\n"),
        (r"^[^][]?$", "\n", ""),
        (r"^[\w-.[&&~~]+$", "a-.[&~", ","),
        (r"^[+-\d][a-c-e][\b]$", "--\u{8}", ",d\u{8}"),
        (r"^(?<name>\ud83d\ude00)\u{e9}\x41\/\<{a}\p{Lu}$", "😀éA/<{a}É", "😀éA/<{a}é"),
        (r"^\[\\]$", r"[\]", "["),
    ] {
        let matcher = matcher(&json!({"type": "string", "pattern": pattern}));
        assert!(matches(&matcher, &json!(valid).to_string()), "{pattern}");
        assert!(!matches(&matcher, &json!(invalid).to_string()), "{pattern}");
    }
}

#[test]
fn white_space_is_free_enough_to_indent_and_no_freer() {
    let value = json!({"a": [1, {"b": [[], {}, [[{"c": null}]]]}], "d": "e"});
    for schema in [json!(true), json!({}), json!({"type": "object", "x-guidance": {"whitespace_pattern": " *"}})] {
        let matcher = matcher(&schema);
        let indented = format!("{value:#}");
        let spaced = value.to_string().replace(',', ", ").replace(':', ": ");
        for text in [value.to_string(), spaced, indented.replace("  ", "    "), indented.replace("  ", "\t"), indented]
        {
            assert!(matches(&matcher, &text), "{text}");
        }
        for text in [" {}", "{} ", "{  }", "{\n\n}", &format!("{{\n{}}}", " ".repeat(41))] {
            assert!(!matches(&matcher, text), "{text:?}");
        }
    }
}

#[test]
fn where_the_schema_is_silent_the_reply_keeps_to_what_it_names() {
    for (schema, meant, merely_valid) in [
        (json!({"type": "object", "properties": {"a": {}}}), r#"{"a":1}"#, r#"{"a":1,"b":1}"#),
        (json!({"properties": {"a": {}}}), "{}", "1"),
        (json!({"prefixItems": [{}, {}]}), "[1,2]", "[1]"),
        (json!({"items": [{}, {}]}), "[1,2]", "[1,2,3]"),
        (json!({"type": "number"}), "-1.5e-30", "1e999"),
        (json!({"exclusiveMaximum": 1}), "0.999999999999999", "0.99999999999999999999"),
        (
            json!({"discriminator": {"propertyName": "a"}, "oneOf": [{"properties": {"a": {"const": 1}}}]}),
            r#"{"a":1}"#,
            "{}",
        ),
    ] {
        let matcher = matcher(&schema);
        assert!(matches(&matcher, meant) && !matches(&matcher, merely_valid), "{schema}");
    }
}

#[test]
fn errors_name_the_keyword_and_its_place() {
    for (schema, part) in [
        (json!({"type": "string", "pattern": "(a"}), "the pattern /(a/ does not compile"),
        (json!({"pattern": r"(a)\1"}), "does not compile"),
        (json!({"pattern": "(?<=a)b"}), "does not compile"),
        (json!({"pattern": r"\bword"}), "boundaries"),
        (json!({"type": "array", "uniqueItems": true}), "uniqueItems"),
        (json!({"contains": {}}), "contains"),
        (json!({"if": {}, "then": {}}), "if cannot"),
        (json!({"minProperties": 2}), "minProperties"),
        (json!({"oneOf": [{"type": "object"}, {"type": "object"}]}), "oneOf"),
        (json!({"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}), "use anyOf"),
        (json!({"$ref": "other.json"}), "$ref other.json"),
        (json!({"$ref": "#/$defs/missing"}), "$ref #/$defs/missing"),
        (json!({"$ref": "#/properties/name"}), "circular"),
        (json!({"type": "str"}), "\"str\" is no type"),
        (json!({"minimum": "1"}), "minimum cannot be \"1\""),
        (json!({"maxLength": -1}), "maxLength"),
        (json!({"multipleOf": 0}), "multipleOf"),
        (json!({"type": "integer", "minimum": 0.2, "maximum": 0.8}), "no value"),
        (json!({"pattern": "^abc", "maxLength": 2}), "no value"),
        (json!({"enum": []}), "no value"),
        (json!({"$ref": "#"}), "no value"),
        (json!(5), "object or a boolean"),
    ] {
        let outer = json!({"type": "object", "properties": {"name": schema}, "required": ["name"]});
        assert_refused(GRAMMARS.json_schema(&outer), &["#/properties/name", part]);
    }
}
