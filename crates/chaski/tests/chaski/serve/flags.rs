//! llama-server's command lines and variables.

use serde_json::json;

use super::client::column;
use super::embeddings::embed_fixture;
use super::logprobs::assert_matches_transformers;
use super::process::{Server, command, serve, serve_in};
use super::requests::{NATIVE, request};
use crate::common::{Sandbox, expected, model};

#[test]
fn a_whole_llama_server_command_line_works() {
    let sandbox = Sandbox::new();
    sandbox.write("chat.jinja", "{{ messages[0].content }}!");
    let flags = "-c 256 -b 2048 -ub 16 -np 4 -ngl 99 -fa on -ctk q8_0 -ctv f16 --host 127.0.0.1 --alias tiny \
        --api-key secret --embeddings --reranking --pooling last --jinja --chat-template chatml \
        --chat-template-file chat.jinja --override-kv tokenizer.ggml.add_bos_token=bool:false -fa --no-mmap --mlock \
        --no-warmup --context-shift --keep -1 --rope-scaling yarn --rope-scale 2 --rope-freq-scale 0.5 \
        --rope-freq-base 10000 --yarn-orig-ctx 128 --yarn-ext-factor -1 --yarn-attn-factor 1 --yarn-beta-slow 1 \
        --yarn-beta-fast 32 --metrics -cb -tb 4 --cache_reuse 256 -fit off --log-colors off";
    let server = serve_in(sandbox, &embed_fixture("qwen3-embed/model.gguf"), flags);
    let key = [("authorization", "Bearer secret")];
    let props = server.send("GET", "/props", &key, ()).json();
    let defaults = &props["default_generation_settings"];
    assert_eq!([&defaults["n_ctx"], &props["total_slots"], &defaults["params"]["n_keep"]], [256, 4, -1]);
    assert_eq!([&props["model_alias"], &props["chat_template"]], ["tiny", "{{ messages[0].content }}!"]);
    let body = request(json!({"input": "a", "query": "a", "documents": ["a"]})).to_string();
    for route in ["/v1/chat/completions", "/v1/embeddings", "/v1/rerank"] {
        server.send("POST", route, &key, &body).json();
    }
}

#[test]
fn variables_stand_in_for_flags_that_are_not_given() {
    let sandbox = Sandbox::new();
    let mut command = command(&sandbox, &model("qwen3"), "--alias flag --no-context-shift --chat-template chatml");
    command.envs([("LLAMA_ARG_CTX_SIZE", "96"), ("LLAMA_ARG_N_PARALLEL", "3"), ("LLAMA_ARG_ALIAS", "variable")]);
    command.envs([("LLAMA_ARG_EMBEDDINGS", "1"), ("LLAMA_ARG_RERANKING", "off"), ("LLAMA_API_KEY", "")]);
    command.envs([("LLAMA_ARG_CONTEXT_SHIFT", "1"), ("LLAMA_ARG_CHAT_TEMPLATE_FILE", "absent.jinja")]);
    command.env("LLAMA_ARG_DEVICE", "CUDA0");
    let server = Server::spawn(command, sandbox).loaded();
    let props = server.get("/props").json();
    assert_eq!([&props["default_generation_settings"]["n_ctx"], &props["total_slots"]], [96, 3]);
    assert_eq!(props["model_alias"], "flag");
    assert_eq!(column(&server.get("/models").json()["models"], "capabilities"), json!([["completion", "embedding"]]));
}

#[test]
fn the_context_is_the_models_own_as_far_as_memory_allows_and_is_told_at_the_start() {
    assert!(serve("qwen3", "").log().contains("Context of 4096 tokens for each request, 8 at once"));
    let server = serve("qwen3", "--kv-memory 1M");
    assert!(server.log().contains("Context of 2048 tokens for each request (memory allows no more"));
    assert_eq!(server.get("/props").json()["default_generation_settings"]["n_ctx"], 2048);
}

#[test]
fn rope_flags_or_overrides_stand_in_for_a_files_yarn_settings() {
    let serve_without_rope = |flags| {
        let sandbox = Sandbox::new();
        sandbox.write_edited("plain.gguf", "llama-yarn", |metadata, _| {
            for key in ["scaling.type", "scaling.factor", "scaling.original_context_length", "freq_base"] {
                metadata.remove(&format!("llama.rope.{key}"));
            }
        });
        serve_in(sandbox, "plain.gguf", flags)
    };
    for flags in [
        "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 1024 --rope-freq-base 20000",
        "--rope-scaling yarn --rope-freq-scale 0.25 --yarn-orig-ctx 1024 --rope-freq-base 20000 \
         --yarn-ext-factor 1 --yarn-attn-factor 1 --yarn-beta-slow 1 --yarn-beta-fast 32",
        "--override-kv llama.rope.scaling.type=str:yarn,llama.rope.scaling.factor=float:4 \
         --override-kv llama.rope.scaling.original_context_length=int:1024,llama.rope.freq_base=float:20000",
    ] {
        assert_matches_transformers(&serve_without_rope(flags), "llama-yarn");
    }
}

#[test]
fn each_rope_flag_has_an_effect() {
    let body = request(json!({"prompt": expected("llama-yarn").prompt, "n_probs": 1, "max_tokens": 1}));
    let logprobs = |flags| serve("llama-yarn", flags).reply(NATIVE, &body).logprobs;
    let own = logprobs("");
    assert_eq!(logprobs("--rope-freq-base 0 --yarn-orig-ctx 0 --yarn-ext-factor -1 --yarn-beta-fast -1"), own);
    for flags in [
        "--rope-scaling none",
        "--rope-scale 2",
        "--rope-freq-base 5000",
        "--yarn-orig-ctx 128",
        "--yarn-ext-factor 0",
        "--yarn-attn-factor 2",
        "--yarn-beta-slow 8",
        "--yarn-beta-fast 4",
    ] {
        assert_ne!(logprobs(flags), own, "{flags}");
    }
}
