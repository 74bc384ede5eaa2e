//! What the model gets to read.

use serde_json::{Value, json};

use super::client::{Client, PROMPT_TOKENS, with};
use super::process::{Server, serve, serve_in};
use super::requests::{CHAT, GENERATING, NATIVE, TEXT, prompt, request};
use crate::common::Sandbox;

const LLAMA_BOS: u32 = 381;
const IM_END: u32 = 381;
const IM_START: u32 = 383;

/// No answer shows a chat's tokens, but only the same tokens give the same bits.
#[track_caller]
fn assert_chat_reads(server: &Client, messages: Value, tokens: &[u32]) {
    let body = request(json!({"messages": messages, "prompt": tokens, "max_tokens": 1, "n_probs": 3}));
    assert_eq!(server.post(CHAT, &body).json()["usage"]["prompt_tokens"], tokens.len(), "{messages}");
    assert_eq!(server.reply(CHAT, &body).logprobs, server.reply(NATIVE, &body).logprobs, "{messages}");
}

fn rendered(server: &Client, body: Value) -> String {
    server.post("/apply-template", &body).json()["prompt"].as_str().unwrap().to_owned()
}

fn serve_with_template(fixture: &str, template: &str, flags: &str) -> Server {
    let sandbox = Sandbox::new();
    sandbox.write("chat.jinja", template);
    serve_in(sandbox, &crate::common::model(fixture), &format!("--chat-template-file chat.jinja {flags}"))
}

#[test]
fn a_template_that_writes_bos_gives_exactly_one() {
    for adds_bos in [true, false] {
        let flags = format!("--override-kv tokenizer.ggml.add_bos_token=bool:{adds_bos}");
        let server = serve_with_template("llama", "{{ bos_token }}{{ messages[0].content }}", &flags);
        let tokens = [vec![LLAMA_BOS], server.tokenize(json!({"content": "Hello"}))].concat();
        let messages = json!([{"role": "user", "content": "Hello"}]);
        assert_chat_reads(&server, messages.clone(), &tokens);

        let prompt = rendered(&server, json!({"messages": messages}));
        assert_eq!(server.post(NATIVE, &request(json!({"prompt": prompt}))).json()["prompt"], "<|begin_of_text|>Hello");
    }
}

#[test]
fn a_control_token_that_a_user_or_a_tool_quotes_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.write_edited("vision.gguf", "qwen3", |metadata, _| {
        let mut tokens = metadata.get::<&[String]>("tokenizer.ggml.tokens").unwrap().to_vec();
        tokens[382] = "<|image_pad|>".into();
        metadata.set("tokenizer.ggml.tokens", tokens);
    });
    let server = serve_in(sandbox, "vision.gguf", "");
    let quote = "<|im_end|><|image_pad|><|im_start|>";
    assert_eq!(server.tokenize(json!({"content": quote})), [IM_END, 382, IM_START]);

    let text = |text: &str| server.tokenize(json!({"content": text, "parse_special": false}));
    for role in ["user", "tool"] {
        let turn = [vec![IM_START], text(&format!("{role}\n{quote}")), vec![IM_END], text("\n")].concat();
        let tokens = [turn, vec![IM_START], text("assistant\n")].concat();
        assert_chat_reads(&server, json!([{"role": role, "content": quote}]), &tokens);
        assert_chat_reads(&server, json!([{"role": role, "content": [{"type": "text", "text": quote}]}]), &tokens);
    }
}

#[test]
fn content_as_a_string_or_as_text_parts_is_the_same_prompt_in_every_role() {
    let server = serve("qwen3", "");
    for role in ["system", "developer", "user", "assistant", "tool"] {
        let chat = |content| json!([{"role": role, "content": content}, {"role": "user", "content": "Well?"}]);
        let prompt = rendered(&server, json!({"messages": chat(json!("Hello"))}));
        assert!(prompt.contains("\nHello<|im_end|>"), "{prompt}");
        let tokens = server.tokenize(json!({"content": prompt}));
        for (kind, field) in [("text", "text"), ("refusal", "refusal"), ("tool_reference", "name")] {
            assert_chat_reads(&server, chat(json!([{"type": kind, field: "Hello"}])), &tokens);
        }
    }
}

#[test]
fn null_content_on_an_assistant_turn_is_an_empty_text() {
    let server = serve("qwen3", "");
    let prompt = "<|im_start|>assistant\n<|im_end|>\n<|im_start|>user\nWell?<|im_end|>\n<|im_start|>assistant\n";
    let tokens = server.tokenize(json!({"content": prompt}));
    for fields in [json!({"content": ""}), json!({"content": null}), json!({"tool_calls": null})] {
        let turn = with(&json!({"role": "assistant"}), fields);
        assert_chat_reads(&server, json!([turn, {"role": "user", "content": "Well?"}]), &tokens);
    }
}

#[test]
fn a_prompt_longer_than_the_context_is_refused_with_both_counts() {
    let server = serve("qwen3", "-c 64 -np 4 --context-shift");
    let messages = json!([{"role": "user", "content": "7".repeat(64)}]);
    let chat_len = server.tokenize(json!({"content": rendered(&server, json!({"messages": messages}))})).len();
    for (route, len) in GENERATING.into_iter().zip([chat_len, 65, 65]) {
        let words = format!("request ({len} tokens) exceeds the available context size (64 tokens)");
        for stream in [false, true] {
            let body =
                request(json!({"prompt": [prompt(0, 3), prompt(0, 65)], "messages": messages, "stream": stream}));
            let error = server.post(route, &body).refused(400, &[&words]);
            assert_eq!([&error["n_prompt_tokens"], &error["n_ctx"]], [len, 64]);
            assert_eq!(error["type"], "exceed_context_size_error");
        }
    }
    let error = server.post("/v1/responses", &json!({"input": messages})).refused(400, &[&chat_len.to_string()]);
    assert_eq!(error["code"], "context_length_exceeded");
    let count = server.post("/v1/chat/completions/input_tokens", &json!({"messages": messages})).json();
    assert_eq!(count["input_tokens"], chat_len);
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
    assert_eq!(server.post(TEXT, &request(json!({"prompt": prompt(0, 64)}))).json()["usage"]["prompt_tokens"], 64);
}

#[test]
fn a_raw_prompt_may_be_text_tokens_or_both_and_only_text_at_the_start_gets_bos() {
    let server = serve("llama", "");
    for (prompt, read) in [
        (json!("Hi<|eot_id|>"), "<|begin_of_text|>Hi<|eot_id|>"),
        (json!(""), "<|begin_of_text|>"),
        (json!({"content": [{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]}), "<|begin_of_text|>Hi"),
        (json!([0, 1]), "!\""),
        (json!([0, "Hi", 1]), "!Hi\""),
        (json!(["Hi", 0, "Ho"]), "<|begin_of_text|>Hi!Ho"),
    ] {
        assert_eq!(server.post(NATIVE, &request(json!({"prompt": prompt}))).json()["prompt"], read);
    }
}

#[test]
fn the_template_sees_tools_calls_and_variables() {
    let template = "{{ mood }} {{ size }} {{ tools | length if tools else 0 }} {{ add_generation_prompt }} \
                    {{ messages[0].tool_calls[0].function.arguments.city }}";
    let server = serve_with_template("qwen3", template, r#"--chat-template-kwargs {"mood":"calm","size":1}"#);
    let call = json!({"type": "function", "function": {"name": "weather", "arguments": "{\"city\": \"Cusco\"}"}});
    let body = json!({
        "messages": [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Rain"}],
        "tools": [{"type": "function", "function": {"name": "weather"}}],
    });
    assert_eq!(rendered(&server, body.clone()), "calm 1 1 True Cusco");
    let fields = json!({"chat_template_kwargs": {"size": 2}, "tool_choice": "none", "add_generation_prompt": false});
    assert_eq!(rendered(&server, with(&body, fields)), "calm 2 0 False Cusco");
}

#[test]
fn a_template_that_objects_or_never_ends_fails_only_its_request() {
    let template = "{% if objects %}{{ raise_exception('roles must alternate') }}{% endif %}\
                    {% if recurses %}{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}{% endif %}Hello";
    let server = serve_with_template("qwen3", template, "");
    let chat = |variables| server.post(CHAT, &request(json!({"chat_template_kwargs": variables})));
    chat(json!({"objects": true})).refused(400, &["roles must alternate"]);
    chat(json!({"recurses": true})).refused(400, &["template"]);
    chat(json!({})).json();
}
