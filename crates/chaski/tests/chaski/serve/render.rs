//! The routes from which a router learns a request's tokens.

use serde_json::json;

use super::client::{PROMPT_TOKENS, column};
use super::process::serve;

#[test]
fn a_chat_is_rendered_as_its_template_and_the_tokenizer_make_it_and_nothing_runs() {
    let server = serve("qwen3", "");
    let chat = json!({"messages": [{"role": "user", "content": "Hello"}], "n": 2, "stream": true});
    let prompt = server.post("/apply-template", &chat).json()["prompt"].take();
    let expected = json!({"token_ids": server.tokenize(json!({"content": prompt}))});
    assert_eq!(server.post("/v1/chat/completions/render", &chat).json(), expected);
    assert_eq!(server.post("/v1/responses/render", &json!({"input": "Hello"})).json(), expected);
    server.post("/v1/chat/completions/render", &json!({"messages": []})).refused(400, &["messages"]);
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
}

#[test]
fn each_prompt_of_a_completion_is_rendered_once_however_many_replies_it_has() {
    let prompts = json!([[1, 2], [1, 2], [3]]);
    let rendered = serve("qwen3", "").post("/v1/completions/render", &json!({"prompt": prompts, "n": 3})).json();
    assert_eq!(column(&rendered, "token_ids"), prompts);
}
