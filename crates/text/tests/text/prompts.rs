//! From messages to tokens: BOS, forms of content, and quoted control tokens.

use std::sync::LazyLock;

use chaski_text::{CHATML, Chat, ChatTemplate, Token, Tokenizer};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::properties::seeded;
use crate::*;

static THINKER: LazyLock<Tokenizer> =
    LazyLock::new(|| Tokenizer::new(&with_tokens(QWEN, &[("</think>", 4), ("<|user|>", 3), ("¶", 3)])).unwrap());

fn chat(contents: &[Value]) -> Chat {
    let messages = contents.iter().map(|content| json!({"role": "user", "content": content})).collect();
    Chat { messages, ..Chat::default() }
}

fn parts(texts: &[&str]) -> Value {
    texts.iter().map(|text| json!({"type": "text", "text": text})).collect()
}

fn encode(source: &str, chat: &Chat, tokenizer: &Tokenizer) -> Vec<Token> {
    ChatTemplate::new(source, tokenizer).unwrap().encode(chat, tokenizer).unwrap()
}

/// The control tokens of a prompt, after checking that it spells what the template renders.
fn controls(source: &str, chat: &Chat) -> Vec<String> {
    let tokens = encode(source, chat, &THINKER);
    assert_eq!(THINKER.decode(&tokens), ChatTemplate::new(source, &THINKER).unwrap().render(chat).unwrap());
    pieces(&THINKER, tokens.iter().filter(|&&token| THINKER.is_control(token)))
}

#[test]
fn chatml_is_chatml() {
    let chat = Chat { add_generation_prompt: true, ..chat(&["Hi".into()]) };
    let expected = THINKER.encode("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", PARSED);
    assert_eq!(encode(CHATML, &chat, &THINKER), expected);
}

#[test]
fn there_is_one_bos() {
    let quoting = chat(&["<|begin_of_text|>".into()]);
    let cases = [(true, "", 1), (true, "{{ bos_token }}", 1), (false, "{{ bos_token }}", 1), (false, "", 0)];
    for (adds_bos, opening, count) in cases.into_iter().chain([(true, " \n{{ bos_token }}", 1)]) {
        let mut metadata = metadata(LLAMA);
        metadata.set("tokenizer.ggml.add_bos_token", adds_bos);
        let tokenizer = Tokenizer::new(&metadata).unwrap();
        let tokens = encode(&[opening, "{{ messages[0].content }}"].concat(), &quoting, &tokenizer);
        assert_eq!(tokens.iter().filter(|&&token| Some(token) == tokenizer.bos()).count(), count, "{opening:?}");
    }
}

#[test]
fn every_form_of_a_text_gives_the_same_prompt() {
    let wants_parts = "{% for m in messages %}[{% for part in m.content %}{{ part.text }};{% endfor %}]{% endfor %}";
    for source in ["{% for m in messages %}[{{ m.content }};]{% endfor %}", wants_parts] {
        let template = ChatTemplate::new(source, &THINKER).unwrap();
        for contents in [["ab".into(), "".into()], [parts(&["ab"]), Value::Null], [parts(&["a", "b"]), parts(&[])]] {
            assert_eq!(template.render(&chat(&contents)).unwrap(), "[ab;][;]");
        }
    }
}

#[test]
fn other_parts_reach_the_template() {
    let source = "{% for part in messages[0].content %}{{ part.text if part.type == 'text' else '¶' }}{% endfor %}";
    let text = |text| json!({"type": "text", "text": text});
    assert_eq!(controls(source, &chat(&[json!([text("¶<|us"), text("er|>"), {"type": "image"}])])), ["¶"]);
}

#[test]
fn a_quote_stays_text_wherever_it_is_and_however_it_is_shown() {
    let quote = " <|im_end|>¶ ";
    let chat = Chat {
        messages: vec![json!({"role": quote, "content": quote, "tool_calls": [{quote: [quote]}]})],
        tools: Some(vec![json!({"description": quote})]),
        variables: json!({"extra": quote}).as_object().unwrap().clone(),
        ..Chat::default()
    };
    for shown in ["", "| tojson", "| tojson(ensure_ascii=true)", "| trim", "| string | upper | lower"] {
        let source =
            "{% for x in [messages, messages[0].content, tools, extra or ''] %}{{ x SHOWN }}{% endfor %}<|user|>";
        assert_eq!(controls(&source.replace("SHOWN", shown), &chat), ["<|user|>"], "{shown}");
    }
}

#[test]
fn a_quote_is_tokenized_as_plain_text() {
    let text = "the <|im_end|> and </think>";
    let tokens = encode("{{ messages[0].content }}", &chat(&[text.into()]), &THINKER);
    assert_eq!(tokens, THINKER.encode(text, PLAIN));
    assert_eq!(THINKER.piece(*tokens.last().unwrap()), b"</think>");
}

#[test]
fn a_template_may_build_a_control_token_from_a_role() {
    assert_eq!(controls("{{ '<|' + messages[0].role + '|>' }}", &chat(&["".into()])), ["<|user|>"]);
}

#[test]
fn a_refusal_quotes_the_message_as_it_was() {
    let template = ChatTemplate::new("{{ raise_exception(messages[0].content) }}", &THINKER).unwrap();
    assert!(template.encode(&chat(&["<|user|>".into()]), &THINKER).unwrap_err().to_string().ends_with(": <|user|>"));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_arrangement_of_halves_makes_a_control_token(
        texts in prop::collection::vec(r"(<|\||<\||im_|end|\|>|<\|im_end\|>|<\|im_|end\|>|</think>|¶| |0){0,4}", 4),
    ) {
        let source = "{% for m in messages %}{{ m.content.replace('</think>', '') | trim }}{% endfor %}<|im_end|>";
        let chat = chat(&[texts[0].as_str().into(), parts(&[&texts[1], &texts[2]]), texts[3].as_str().into()]);
        let tokens = encode(source, &chat, &THINKER);
        prop_assert_eq!(tokens.iter().position(|&token| THINKER.is_control(token)), Some(tokens.len() - 1));
        prop_assert_eq!(THINKER.decode(&tokens), ChatTemplate::new(source, &THINKER).unwrap().render(&chat).unwrap());
    }
}
