//! The parser of reasoning and tool calls, in every family's format.

#![no_main]

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use chaski_fuzz::fixtures::GGUFS;
use chaski_fuzz::{case, count, input, items, text};
use chaski_text::reply::formats::{CALLS, REASONING};
use chaski_text::reply::{
    Arguments, CallFormat, Demand, Kinds, Marker, Parser, Shape, Showing, Sign, Signature, Start,
};
use chaski_text::{Part, Tokenizer};
use serde_json::{Value, json};

chaski_fuzz::target!(seeds, ["text/src/reply"], check);

/// Some tags are control tokens in each, and the others are text.
static TOKENIZERS: LazyLock<[Arc<Tokenizer>; 5]> = LazyLock::new(|| {
    ["deepseek2", "gemma4", "gpt-oss", "mistral3", "qwen35"]
        .map(|name| Tokenizer::new(&GGUFS[&*format!("vocab/{name}/vocab.gguf")].metadata).unwrap().into())
});

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (calls, format) in CALLS.into_iter().enumerate() {
        let arguments = match &format.arguments {
            Arguments::Json => vec![r#"{"a": "é\"}", "b": [1, True]}"#.to_owned()],
            Arguments::Marked(mark) => vec![format!("{{a:{mark}é{mark},b:[1,{{c:null}}]}}")],
            Arguments::Pairs(pairs) => {
                let [before, between, after] =
                    [pairs.before_key, pairs.after_key, pairs.after_value].map(Marker::written);
                ["é", "-1.5", "[1]"].map(|value| format!("{before}a{between}{value}{after}")).into()
            }
        };
        for (reasoning, tags) in REASONING.into_iter().enumerate() {
            let call = call(format, &arguments.concat());
            let reply = [tags.open, "Hm", tags.close, "So ", &call, &Marker::written(format.close)];
            let shape = json!([calls, reasoning, 0, 0, 0, calls + reasoning]);
            seeds.push(json!({"shape": shape, "kinds": 127, "reply": reply, "arguments": {"a": ["b", {"c": 1}]}}));
        }
    }
    seeds.into_iter().map(input).collect()
}

fn call(format: &CallFormat, arguments: &str) -> String {
    let [opening, after_name, end] =
        [&format.openings[0].concat(), format.after_name[0], format.after_arguments[0]].map(Marker::written);
    format!("{opening}f{after_name}{arguments}{end}")
}

fn check(input: &[u8]) {
    let Some(case) = case(input) else { return };
    let choice = |place: usize, among: usize| count(&case["shape"][place]) % among;
    let shape = Shape {
        calls: CALLS.get(choice(0, CALLS.len() + 1)).copied(),
        reasoning: REASONING.get(choice(1, REASONING.len() + 1)).copied(),
        tools: &["f"],
        start: [Start::Fresh, Start::Reasoning, Start::MidReasoning, Start::Reasoned, Start::Content][choice(2, 5)],
        demand: [Demand::Nothing, Demand::Form, Demand::Calls][choice(3, 3)],
    };
    let showing =
        [Showing::Content, Showing::ReasoningToo, Showing::ReasoningInstead, Showing::Everything][choice(4, 4)];
    let tokenizer = &TOKENIZERS[choice(5, TOKENIZERS.len())];
    let [null, boolean, integer, fraction, string, array, object] =
        std::array::from_fn(|bit| count(&case["kinds"]) >> bit & 1 == 1);
    let signature =
        Signature { others: Kinds { null, boolean, integer, fraction, string, array, object }, ..Signature::default() };
    let parser = Parser::new(shape, HashMap::from([("f".to_owned(), signature)]), showing, tokenizer);

    // A number is a byte, which may be a part of a character.
    let signs = |piece: &Value| match piece.as_u64() {
        Some(byte) => vec![Sign::Byte(byte as u8)],
        None => Sign::of_text(text(piece), tokenizer),
    };
    let reply = Vec::from_iter(items(&case["reply"]).iter().flat_map(signs));
    let whole = parse(parser.clone(), &reply, usize::MAX);
    assert_eq!(parse(parser, &reply, 1), whole);
    check_numbering(&whole);
    let bytes = reply.iter().map(|sign| if let Sign::Byte(byte) = sign { Some(*byte) } else { None });
    if let (Some(bytes), Showing::Everything) = (bytes.collect::<Option<Vec<_>>>(), showing) {
        let mut expected = Vec::new();
        Part::Content(String::from_utf8_lossy(&bytes).into_owned()).add_to(&mut expected);
        assert_eq!(whole, expected);
    }
    if let Some(format) =
        shape.calls.filter(|format| format.arguments == Arguments::Json && case["arguments"].is_object())
    {
        check_round_trip(format, &case["arguments"].to_string(), tokenizer);
    }
}

fn parse(mut parser: Parser, reply: &[Sign], chunk_len: usize) -> Vec<Part> {
    let mut parts = Vec::new();
    for chunk in reply.chunks(chunk_len) {
        parser.push_signs(chunk.iter().copied()).into_iter().for_each(|part| part.add_to(&mut parts));
    }
    parser.finish().into_iter().for_each(|part| part.add_to(&mut parts));
    parts
}

/// Calls count up from zero, and arguments belong to the latest.
fn check_numbering(parts: &[Part]) {
    let mut calls = 0;
    for part in parts {
        calls += usize::from(matches!(part, Part::Call { .. }));
        if let Part::Call { index, .. } | Part::Arguments { index, .. } = part {
            assert_eq!(index + 1, calls);
        }
    }
}

/// Whatever tags the arguments quote, a call reads back as it was written.
fn check_round_trip(format: &'static CallFormat, arguments: &str, tokenizer: &Arc<Tokenizer>) {
    let shape = Shape { calls: Some(format), tools: &["f"], ..Shape::default() };
    let written = call(format, "\0");
    let (before, after) = written.split_once('\0').unwrap();
    let reply = [
        Sign::of_text(before, tokenizer),
        arguments.bytes().map(Sign::Byte).collect(),
        Sign::of_text(after, tokenizer),
    ];
    let parts = parse(Parser::new(shape, HashMap::new(), Showing::Content, tokenizer), &reply.concat(), 1);
    let is_same = matches!(&parts[..], [Part::Call { name, .. }, Part::Arguments { json, .. }] if name == "f" && json == arguments);
    assert!(is_same, "{}: {arguments} became {parts:?}", format.name);
}
