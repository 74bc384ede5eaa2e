//! llama-server's command lines and variables.

use serde_json::json;

use super::client::{column, numbers};
use super::embeddings::embed_fixture;
use super::logprobs::assert_matches_transformers;
use super::process::{Server, assert_does_not_start, command, serve, serve_in};
use super::requests::{NATIVE, request, saying};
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
        --yarn-beta-fast 32 --metrics -cb -tb 4 --cache_reuse 256 -fit off --log-colors off -rea off --reasoning-format none \
        --reasoning-budget -1 --no-prefill-assistant --no-skip-chat-parsing --spec-type ngram-mod --draft-max 16 \
        --spec-ngram-mod-n-match 24 --draft-min 0 --draft-p-min 0.75 -td 1 -tbd 1 -ngld 99 -devd none -ctkd q8_0 \
        --slot-save-path slots --no-cache-idle-slots -ctxcp 4 --swa-checkpoints 4 -cms 64 --spec-draft-n-ubatch 8 \
        --no-spec-draft-backend-sampling --spec-draft-sampling greedy -lcs a.bin -lcd b.bin -otd exps=CPU -cmoed \
        -ncmoed 1 --prio-draft 1 --poll-draft 0 -Cd ff -Crbd 0-1 --cache-dir prompts --cache-dir-size 1T \
        --backend_sampling --no-slots --cpu-mask ff --fit-target 512 --no-op-offload --media-allow-private-urls";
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
fn reasoning_flags_and_their_variables_reach_the_template() {
    let rendered = |flags: &str, variables: &[(&str, &str)]| {
        let sandbox = Sandbox::new();
        sandbox.write("chat.jinja", "{{ enable_thinking }}/{{ reasoning_effort }}");
        let mut command = command(&sandbox, &model("qwen3"), &format!("--chat-template-file chat.jinja {flags}"));
        command.envs(variables.iter().copied());
        Server::spawn(command, sandbox).loaded().post("/apply-template", &request(json!({}))).json()["prompt"].take()
    };
    let kwargs = r#"--chat-template-kwargs {"enable_thinking":true,"reasoning_effort":"low"}"#;
    assert_eq!(rendered(&format!("-rea auto {kwargs}"), &[("LLAMA_ARG_REASONING", "off")]), "True/low");
    assert_eq!(rendered(&format!("-rea off --reasoning-effort high {kwargs}"), &[]), "False/high");
    assert_eq!(rendered("", &[("LLAMA_ARG_REASONING", "on"), ("LLAMA_ARG_REASONING_EFFORT", "max")]), "True/max");
}

#[test]
fn earlier_reasoning_is_kept_or_dropped_under_each_familys_name() {
    let rendered = |flags: &str| {
        let server =
            serve("qwen3", &format!("--chat-template {{{{preserve_thinking}}}}/{{{{clear_thinking}}}} {flags}"));
        server.post("/apply-template", &request(json!({}))).json()["prompt"].take()
    };
    let flags = ["", "--reasoning-preserve", "--reasoning-preserve --no-reasoning-preserve"];
    assert_eq!(flags.map(rendered), ["/", "True/False", "False/True"]);
}

#[test]
fn stop_strings_and_a_norm_hold_where_a_request_is_silent() {
    let server = serve("qwen3", r"-r never --reverse-prompt b\n --embeddings --embd-normalize 1");
    let text = |stop| server.reply(NATIVE, &saying("ab\ncd", json!({"stop": stop}))).text;
    assert_eq!([json!(null), json!([]), json!("d")].map(text), ["a", "a", "ab\nc"]);
    for (given, p) in [(None, 1), (Some(2), 2)] {
        let answer = server.post("/v1/embeddings", &json!({"input": "a", "embd_normalize": given})).json();
        let sum: f64 = numbers(&answer["data"][0]["embedding"]).iter().map(|x| x.abs().powi(p)).sum();
        assert!((sum - 1.0).abs() < 1e-5, "{sum}");
    }
}

#[test]
fn each_way_to_ask_for_drafts_turns_them_on() {
    let drafts = |flags: &str, variables: &[(&str, &str)]| {
        let sandbox = Sandbox::new();
        std::fs::copy(model("qwen3"), sandbox.path("small.gguf")).unwrap();
        let mut command = command(&sandbox, &model("qwen3"), flags);
        command.envs(variables.iter().copied());
        let body = saying(&"abc ".repeat(20), json!({"prompt": "abc ".repeat(20), "temperature": 0}));
        Server::spawn(command, sandbox).loaded().post(NATIVE, &body).json()["timings"]["draft_n"].as_u64() > Some(0)
    };
    for flags in
        ["-md small.gguf", "--model-draft small.gguf --spec-type draft-simple", "--spec-type ngram", "--spec-default"]
    {
        assert!(drafts(flags, &[]), "{flags}");
    }
    assert!(drafts("", &[("LLAMA_ARG_MODEL_DRAFT", "small.gguf")]));
    for flags in ["", "-md small.gguf --spec-type none", "--spec-type ngram-simple --draft 0"] {
        assert!(!drafts(flags, &[]), "{flags}");
    }
}

#[test]
fn a_draft_model_counts_towards_memory_and_one_that_cannot_draft_is_named() {
    let sandbox = Sandbox::new();
    let copies = [("twin", model("qwen3")), ("other", model("gemma3")), ("bert", embed_fixture("bert/model.gguf"))];
    for (name, path) in copies {
        std::fs::copy(path, sandbox.path(&format!("{name}.gguf"))).unwrap();
    }
    sandbox.write("empty.gguf", "");
    for (flags, words) in [
        ("-md other.gguf", &["error: other.gguf: ", "vocabulary does not match"][..]),
        ("-md bert.gguf", &["error: bert.gguf: ", "continue text"]),
        ("-md empty.gguf", &["error: empty.gguf: "]),
        ("--spec-type draft", &["-md"]),
        ("--spec-type ngram --draft-max 2000", &["tokens in a draft", "1024"]),
    ] {
        assert_does_not_start(&sandbox, &model("qwen3"), flags, words);
    }
    // Alone, the model has 2048 in this.
    assert!(
        serve_in(sandbox, &model("qwen3"), "--kv-memory 1M -md twin.gguf").log().contains("Context of 1024 tokens")
    );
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
