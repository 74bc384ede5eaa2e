//! A whole reply: reasoning, its budget, and the way from there into content or calls.

use chaski_grammar::Budget;
use chaski_text::reply::{Demand, Shape, Showing, Start, formats};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::json;

use super::replies::{Asked, Message, Reply, VOCABULARIES, format};

const CALL: &str = "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>";

fn qwen(start: Start, demand: Demand) -> Shape<'static> {
    Shape { reasoning: Some(&formats::THINK), calls: Some(format("Hermes")), start, demand, tools: &[] }
}

fn harmony(demand: Demand) -> Shape<'static> {
    Shape { reasoning: Some(formats::REASONING[0]), calls: Some(format("Harmony")), demand, ..Shape::default() }
}

fn reply_in(vocabulary: usize, asked: Asked) -> Reply {
    let content = (asked.shape.demand == Demand::Form).then(|| json!({"enum": [[], "yes"]}));
    VOCABULARIES[vocabulary].reply(Asked { tools: &[("f", json!({"properties": {}}))], content, ..asked }).unwrap()
}

fn reply(shape: Shape<'static>) -> Reply {
    reply_in(1, Asked { shape, ..Asked::default() })
}

fn message(reasoning: &str, content: &str, calls: usize) -> Message {
    Message { reasoning: reasoning.into(), content: content.into(), calls: vec![("f".into(), "{}".into()); calls] }
}

#[test]
fn white_space_beside_tags_is_layout_and_elsewhere_is_text() {
    let cases = [
        (Start::Fresh, "\n<think>\n a\n\nb \n</think>\n\nc \n".to_owned(), message("a\n\nb", "c \n", 0)),
        (Start::Fresh, " c <think>a</think> <tool".to_owned(), message("", " c <think>a</think> <tool", 0)),
        (Start::Fresh, "<thi".to_owned(), message("", "<thi", 0)),
        (Start::Reasoning, "a </thin".to_owned(), message("a </thin", "", 0)),
        (Start::Reasoning, format!("a {CALL}</think>c\n\n{CALL}\n{CALL}\n"), message(&format!("a {CALL}"), "c", 2)),
        (Start::Reasoned, "\nc".to_owned(), message("", "c", 0)),
        (Start::Content, " <think>".to_owned(), message("", " <think>", 0)),
    ];
    for (start, text, expected) in cases {
        let reply = reply(qwen(start, Demand::Nothing));
        assert_eq!(reply.parse(&text), expected);
        assert!(reply.allows(&text), "{text}");
    }
}

#[test]
fn text_that_spells_a_control_token_begins_no_call() {
    let mut parser = reply(Shape { calls: Some(format("Mistral")), ..Shape::default() }).parser;
    let text = "[TOOL_CALLS]f[ARGS]{}";
    let parts = Vec::from_iter(text.bytes().flat_map(|byte| parser.push(byte.into())));
    assert_eq!(Message::of(parts.into_iter().chain(parser.finish())), message("", text, 0));
}

#[test]
fn a_call_is_constrained_from_the_token_that_begins_it() {
    let mut reply =
        reply_in(0, Asked { shape: qwen(Start::Fresh, Demand::Nothing), is_single: true, ..Asked::default() });
    assert_eq!(reply.clone().follow(r#"Hi <tool_call>{"name": "g""#), "g\"");
    assert_eq!(reply.clone().follow(&format!("{CALL}\n{CALL}")), CALL);
    assert_eq!(reply.follow("Hi <tool_call"), "");
    let allowed = Vec::from_iter(reply.allowed().into_iter().map(|token| VOCABULARIES[0].tokenizer.decode(&[token])));
    let is_allowed = |piece: &str| allowed.iter().any(|other| other == piece);
    assert_eq!([">", ">\n", ">{\"", "x", ">x"].map(is_allowed), [true, true, true, true, false]);
}

#[test]
fn what_is_demanded_comes_after_free_reasoning() {
    let (form, calls) = (reply(qwen(Start::Fresh, Demand::Form)), reply(qwen(Start::Reasoning, Demand::Calls)));
    for text in ["\"yes\"", "<think>\nany {thing\n</think>\n\n[]", CALL] {
        assert!(form.allows(text), "{text}");
    }
    for text in ["no", "<think>a", "<think>a</think>", "<think>a</think><think>b</think>[]", "\n\n\n[]"] {
        assert!(!form.allows(text), "{text}");
    }
    assert!(calls.allows(&format!("a\n</think>\n\n{CALL}")) && !calls.allows(&format!("a</think>c{CALL}")));
    assert!(!reply(qwen(Start::Reasoned, Demand::Form)).allows("<think>a</think>[]"));
}

#[test]
fn harmony_has_headers() {
    let thought = "<|channel|>analysis<|message|>a<|end|><|start|>assistant";
    let call = "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}";
    let said = format!("{thought}<|channel|>commentary<|message|>c<|end|><|start|>assistant{call}");
    let (free, form) = (reply(harmony(Demand::Nothing)), reply(harmony(Demand::Form)));
    assert!(free.allows(&said));
    assert_eq!(free.parse(&said), message("a", "c", 1));
    let answer = format!("{thought}<|channel|>final <|constrain|>json<|message|>[]");
    assert!(form.allows(&answer) && !form.allows(&format!("{thought}[]")));
    assert_eq!(form.parse(&answer), message("a", "[]", 0));
}

#[test]
fn random_replies_meet_every_demand_within_their_budget() {
    let random = &mut Pcg64::seed_from_u64(0);
    let llama = Shape { calls: Some(format("Llama 3")), ..Shape::default() };
    let mistral = Shape { reasoning: Some(formats::REASONING[2]), calls: Some(format("Mistral")), ..Shape::default() };
    let shapes =
        [qwen(Start::Fresh, Demand::Form), qwen(Start::Reasoning, Demand::Form), harmony(Demand::Form), llama, mistral];
    for round in 0..400 {
        let demand = if round % 3 == 0 { Demand::Calls } else { Demand::Form };
        let budget = Some(Budget { tokens: round % 7, message: "Enough.".into() });
        let asked = Asked { shape: Shape { demand, ..shapes[round % 5] }, budget, is_single: true, ..Asked::default() };
        let message = reply_in(round % 2, asked).write(random).unwrap();
        let has_form = ["[]", "[ ]", "\"yes\""].contains(&&*message.content) || message.content.starts_with("[\n");
        let has_call = message.content.is_empty() && message.parsed_calls() == [("f", json!({}))];
        assert!(has_call || demand == Demand::Form && has_form && message.calls.is_empty(), "{round}: {message:?}");
        assert!(message.reasoning.len() < 100, "{round}: {message:?}");
    }
}

#[test]
fn a_spent_budget_ends_reasoning_with_its_message_after_a_whole_character() {
    let budget = Some(Budget { tokens: 3, message: " Enough.".into() });
    let mut reply = reply_in(1, Asked { shape: qwen(Start::Reasoning, Demand::Nothing), budget, ..Asked::default() });
    assert_eq!(reply.follow("ab€cd"), "cd");
    let mut forced = Vec::new();
    while let [token] = reply.allowed()[..] {
        reply.guide.accept(token).unwrap();
        forced.extend(VOCABULARIES[1].tokenizer.piece(token));
    }
    assert_eq!(String::from_utf8(forced).unwrap(), " Enough.\n</think>\n");
    assert_eq!(reply.follow("\n<think>"), ">");
}

#[test]
fn reasoning_or_everything_can_stay_in_the_content() {
    let shape = Shape { reasoning: Some(formats::REASONING[2]), calls: Some(format("Mistral")), ..Shape::default() };
    let text = "[THINK]a [/THINK] c [TOOL_CALLS]f[ARGS]{}";
    let parse = |showing| reply_in(1, Asked { shape, showing, ..Asked::default() }).parse(&format!("{text}</s>"));
    assert_eq!(parse(Showing::Content), message("a", "c", 1));
    assert_eq!(parse(Showing::ReasoningToo), message("a", "[THINK]a [/THINK] c", 1));
    assert_eq!(parse(Showing::ReasoningInstead), message("", "[THINK]a [/THINK] c", 1));
    assert_eq!(parse(Showing::Everything), message("", text, 0));
}

#[test]
fn in_some_families_a_call_ends_reasoning() {
    let xml = "<tool_call>\n<function=f>\n</function>\n</tool_call>";
    for demand in [Demand::Nothing, Demand::Calls] {
        let reply = reply(Shape { calls: Some(format("Qwen XML")), ..qwen(Start::Reasoning, demand) });
        let text = format!("\nA <tool_call> is due.\n\n{xml}");
        assert!(reply.allows(&text) && !reply.allows(&text.replace("=f", "=g")));
        assert_eq!(reply.parse(&text), message("A <tool_call> is due.", "", 1));
    }
}

#[test]
fn json_content_may_begin_as_an_untagged_call_does() {
    let shape = Shape { calls: Some(format("Llama 3")), demand: Demand::Form, ..Shape::default() };
    let content = Some(json!({"properties": {"name": {"type": "string"}}, "required": ["name"]}));
    let reply =
        VOCABULARIES[1].reply(Asked { shape, tools: &[("f", json!({}))], content, ..Asked::default() }).unwrap();
    let (said, called) = (r#"{"name": "fay"}"#, r#"{"name": "f", "parameters": {}}"#);
    assert!(reply.allows(said) && reply.allows(called));
    assert_eq!([reply.parse(said), reply.parse(called)], [message("", said, 0), message("", "", 1)]);
}

#[test]
fn a_control_token_opens_reasoning_after_content_too() {
    let reply = reply(Shape { reasoning: Some(formats::REASONING[1]), ..Shape::default() });
    assert_eq!(reply.parse("c.<|channel>thought\na <channel|>d"), message("a", "c.d", 0));
}

#[test]
fn reasoning_that_stays_in_the_content_gets_the_tag_that_the_prompt_has() {
    let shown = |start| {
        let asked =
            Asked { shape: qwen(start, Demand::Nothing), showing: Showing::ReasoningInstead, ..Asked::default() };
        reply_in(1, asked).parse("a</think>c").content
    };
    assert_eq!([Start::Reasoning, Start::MidReasoning].map(shown), ["<think>\na</think>c", "a</think>c"]);
}
