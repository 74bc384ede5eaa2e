//! `/infill`. The expected prompts and their lengths are what llama-server gives for the same files and requests.

use serde_json::{Value, json};

use super::client::{Client, with};
use super::process::{Server, serve, serve_in};
use super::requests::{NATIVE, request, saying};
use crate::common::Sandbox;

pub const INFILL: &str = "/infill";
pub const QWEN: [&str; 5] = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"];
/// The first of a fixture's last five ordinary tokens.
const FIRST: u32 = 376;

/// A fixture whose last ordinary tokens have other spellings, and the roles that `keys` name.
pub fn serve_coder(fixture: &str, spellings: &[&str], keys: &[&str], flags: &str) -> Server {
    let sandbox = Sandbox::new();
    sandbox.write_edited("coder.gguf", fixture, |metadata, _| {
        let [mut tokens, mut merges] = ["tokens", "merges"]
            .map(|list| metadata.get::<&[String]>(&format!("tokenizer.ggml.{list}")).unwrap().to_vec());
        tokens[FIRST as usize..].iter_mut().zip(spellings).for_each(|(token, spelling)| *token = spelling.to_string());
        merges.truncate(merges.len() - 5);
        metadata.set("tokenizer.ggml.tokens", tokens);
        metadata.set("tokenizer.ggml.merges", merges);
        keys.iter().zip(FIRST..).for_each(|(key, token)| metadata.set(format!("tokenizer.ggml.{key}_token_id"), token));
    });
    serve_in(sandbox, "coder.gguf", flags)
}

fn code(fields: Value) -> Value {
    let extra = json!([{"filename": "a.py", "text": "A = 1\n"}, {"text": "B = 2\n"}]);
    let code = json!({"input_prefix": "def f():\n", "prompt": "  ret", "input_suffix": "\nf()", "input_extra": extra});
    with(&with(&code, json!({"n_predict": 0})), fields)
}

fn prompt(server: &Client, fields: Value) -> (String, u64) {
    let answer = server.post(INFILL, &code(fields)).json();
    (answer["prompt"].as_str().unwrap().to_owned(), answer["tokens_evaluated"].as_u64().unwrap())
}

#[test]
fn the_tokens_are_found_by_their_spelling_or_by_the_metadata() {
    let expected = "<|repo_name|>myproject\n<|file_sep|>a.py\nA = 1\n<|file_sep|>tmp\nB = 2\n<|file_sep|>filename\n\
        <|fim_prefix|>def f():\n  ret<|fim_suffix|>\nf()<|fim_middle|>";
    assert_eq!(prompt(&serve_coder("qwen3", &QWEN, &[], ""), json!({})), (expected.to_owned(), 61));

    let expected =
        "\n\n--- snippet ---\n\nA = 1\n\n\n--- snippet ---\n\nB = 2\n<|begin_of_text|><P>def f():\n  ret<S>\nf()<M>";
    for keys in [["fim_pre", "fim_suf", "fim_mid"], ["prefix", "suffix", "middle"]] {
        let server = serve_coder("llama", &["<P>", "<S>", "<M>"], &keys, "");
        assert_eq!(prompt(&server, json!({})), (expected.to_owned(), 63));
    }
}

#[test]
fn the_text_far_from_the_cursor_is_cut_and_the_prompt_always_leaves_room_for_a_reply() {
    let long = json!({
        "input_prefix": format!("0{}", "1".repeat(1536)), "input_suffix": format!("{}3", "2".repeat(509)), "prompt": "x",
        "input_extra": [],
    });
    let around = |before, after| {
        format!("<|fim_prefix|>{}x<|fim_suffix|>{}<|fim_middle|>", "1".repeat(before), "2".repeat(after))
    };
    let server = serve_coder("qwen3", &QWEN, &[], "");
    assert_eq!(
        prompt(&server, long.clone()).0,
        format!("<|repo_name|>myproject\n<|file_sep|>filename\n{}", around(1536, 509))
    );

    // llama-server refuses these, or leaves no room.
    assert_eq!(prompt(&serve_coder("qwen3", &QWEN, &[], "-c 128"), long), (around(69, 23), 96));
    let crowded = |line| json!({"input_extra": [{"text": "4".repeat(5000)}], "prompt": line});
    let [first, second] = ["a", "a = 12345"].map(|line| prompt(&server, crowded(line)).0);
    assert_eq!(first.split_once(QWEN[0]).unwrap().0, second.split_once(QWEN[0]).unwrap().0);
    assert!(first.starts_with(&"4".repeat(1700)) && first.len() < 4096 - 256);
}

#[test]
fn code_makes_no_control_tokens_and_the_next_file_ends_the_reply() {
    let server = serve_coder("qwen3", &QWEN, &[], "");
    let everywhere = |text: &str| {
        let extra = json!([{"filename": text, "text": text}]);
        prompt(&server, json!({"input_prefix": text, "prompt": text, "input_suffix": text, "input_extra": extra})).1
    };
    for tag in QWEN.into_iter().chain(["<|im_end|>"]) {
        let len = server.tokenize(json!({"content": tag, "parse_special": false})).len() as u64;
        assert!(len > 5 && everywhere(tag) == everywhere("") + 5 * len, "{tag}");
    }
    for token in [FIRST + 3, FIRST + 4] {
        let answer = server.post(INFILL, &code(json!({"n_predict": 5, "logit_bias": [[token, 1000]]}))).json();
        assert_eq!([&answer["content"], &answer["stop_type"]], ["", "eos"]);
    }
}

#[test]
fn an_editor_warms_the_cache_and_then_gets_what_the_same_prompt_would() {
    let server = serve_coder("qwen3", &QWEN, &[], "");
    let warming = json!({
        "input_prefix": "", "input_suffix": "", "prompt": "", "samplers": [], "cache_prompt": true,
        "t_max_prompt_ms": 1, "t_max_predict_ms": 1, "response_fields": [""],
    });
    assert_eq!(server.post(INFILL, &code(warming)).json(), json!({}));
    let sampling =
        json!({"n_predict": 6, "top_k": 40, "top_p": 0.9, "samplers": ["top_k", "top_p", "infill"], "seed": 1});
    let body = code(with(&sampling, json!({"id_slot": 0, "n_cmpl": 1, "t_max_predict_ms": 3_600_000})));
    let answer = server.post(INFILL, &body).json();
    let others = answer["prompt"].as_str().unwrap().split_inclusive(QWEN[0]).next().unwrap();
    assert_eq!(answer["timings"]["cache_n"], server.tokenize(json!({"content": others})).len());
    assert!(!server.log().contains("no sampler"));
    let same = with(&sampling, json!({"prompt": answer["prompt"]}));
    assert_eq!(server.replies_both_ways(INFILL, &body)[0].text, server.reply(NATIVE, &same).text);
}

#[test]
fn a_reply_ends_at_a_line_that_is_indented_too_little() {
    let server = serve_coder("qwen3", &QWEN, &[], "");
    for (text, least, kept) in
        [("a\n  b\n\t\tc\n the end", 2, "a\n  b\n\t\tc\n "), ("a\n\n  b", 1, "a\n"), ("a\nb", 0, "a\nb")]
    {
        let body = with(&code(json!({"n_predict": 100})), saying(text, json!({"n_indent": least})));
        for route in [INFILL, NATIVE] {
            let reply = server.replies_both_ways(route, &body).remove(0);
            assert_eq!((&*reply.text, &*reply.ending.unwrap()), (kept, if kept == text { "eos" } else { "limit" }));
        }
    }
}

#[test]
fn a_reply_that_is_late_ends_at_its_next_line_break() {
    let line = "1".repeat(200);
    let body = saying(&format!("{line}\n2\n3"), json!({"t_max_predict_ms": 1, "max_tokens": 300}));
    let reply = serve("qwen3", "").reply(NATIVE, &body);
    assert_eq!((reply.text, &*reply.ending.unwrap()), (format!("{line}\n"), "limit"));
}

#[test]
fn a_model_without_the_tokens_or_a_request_without_its_texts_is_refused() {
    serve("qwen3", "").post(INFILL, &code(json!({}))).refused(501, &["FIM", "prefix, suffix, middle"]);
    serve_coder("qwen3", &QWEN[..2], &[], "").post(INFILL, &code(json!({}))).refused(501, &["for: middle;"]);
    let server = serve_coder("qwen3", &QWEN, &[], "");
    server.post(INFILL, &request(json!({"input_prefix": ""}))).refused(400, &["input_suffix"]);
    server.post(INFILL, &code(json!({"input_extra": [{"filename": "a"}]}))).refused(400, &["input_extra[0]", "text"]);
    server.post(INFILL, &code(json!({"input_prefix": [384]}))).refused(400, &["384"]);
}
