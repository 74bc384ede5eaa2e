//! The fields of `load_req` that change no reply, but what it costs.

use chaski_glue::LoadRequest;
use serde_json::json;

use super::client::{Glue, completion, loading};
use crate::common::model;
use crate::serve::requests::{prompt, request};

/// How many tokens a prompt finds in the cache, if it leaves an earlier one of 2000 after 300.
fn cached_tokens(load: LoadRequest) -> u64 {
    let mut glue = Glue::start();
    glue.load(LoadRequest { n_ctx: 2048, ..load });
    let [_, second] = [prompt(1, 2000), [prompt(1, 300), prompt(2, 9)].concat()]
        .map(|tokens| glue.result(completion(&request(json!({"prompt": tokens, "max_tokens": 1})))));
    second["timings"]["cache_n"].as_u64().unwrap()
}

#[test]
fn a_prompt_goes_on_from_the_snapshots_that_are_asked_for() {
    let recurrent = || loading(&model("qwen35"));
    assert_eq!(cached_tokens(recurrent()), 256);
    assert_eq!(cached_tokens(LoadRequest { checkpoint_min_step: Some(140), ..recurrent() }), 280);
    assert_eq!(cached_tokens(LoadRequest { n_ctx_checkpoints: Some(0), ..recurrent() }), 0);
}

#[test]
fn with_swa_full_a_window_model_goes_on_from_anywhere() {
    let cached =
        [None, Some(true)].map(|swa_full| cached_tokens(LoadRequest { swa_full, ..loading(&model("gemma3")) }));
    assert_eq!(cached, [256, 300]);
}

#[test]
fn a_draft_is_checked_only_if_it_is_long_and_likely_enough() {
    let mut glue = Glue::start();
    let mut drafted = |least, spec_draft_p_min| {
        glue.load(LoadRequest {
            spec_draft_model: Some(model("qwen3")),
            spec_draft_n_max: Some(4),
            spec_draft_n_min: Some(least),
            spec_draft_p_min,
            ..loading(&model("qwen3"))
        });
        glue.result(completion(&request(json!({"max_tokens": 4}))))["timings"]["draft_n"].as_u64() > Some(0)
    };
    // So short a reply has no room for a draft of four.
    assert_eq!([drafted(1, None), drafted(4, None), drafted(1, Some(1.0))], [true, false, false]);
}

/// A number from the process's status, once it has loaded.
#[cfg(target_os = "linux")]
fn status(key: &str, load: LoadRequest) -> usize {
    let mut glue = Glue::start();
    glue.load(load);
    let status = std::fs::read_to_string(format!("/proc/{}/status", glue.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn as_many_threads_are_started_as_the_fields_say() {
    let [one, four, with_draft] = [(1, None), (4, None), (4, Some(3))].map(|(n_threads, spec_draft_threads)| {
        let spec_draft_model = Some(model("qwen3"));
        status("Threads:", LoadRequest { n_threads, spec_draft_model, spec_draft_threads, ..loading(&model("qwen3")) })
    });
    // The thread that asks is one of each pool.
    assert_eq!([four - one, with_draft - four], [3, 2]);
}

#[cfg(target_os = "linux")]
#[test]
fn use_mlock_locks_the_weights() {
    let locked = [false, true].map(|use_mlock| status("VmLck:", LoadRequest { use_mlock, ..loading(&model("qwen3")) }));
    assert!(locked[0] == 0 && locked[1] > 100, "{locked:?} KiB");
}
