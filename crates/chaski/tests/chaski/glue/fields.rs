//! The fields of `load_req` do what the table in the docs says.

use chaski_glue::{LoadRequest, Message, Schema};
use serde_json::{Value, json};

use super::client::{Glue, chat, completion, loading, strings};
use crate::common::model;
use crate::serve::requests::{Reply, prompt, request, saying};

/// Each row's field, type and effect.
fn table() -> Vec<[String; 3]> {
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/glue.md")).unwrap();
    let section = docs.split("\n## ").find(|section| section.starts_with("load_req")).unwrap();
    let cells = |row: &str| Vec::from_iter(row.split(" | ").map(|cell| cell.trim_matches(['|', ' ', '`']).to_owned()));
    section.lines().filter(|line| line.starts_with("| `")).map(|row| cells(row).try_into().unwrap()).collect()
}

fn schema() -> &'static Schema {
    Message::SCHEMAS.iter().find(|schema| schema.id == "load_req").unwrap()
}

/// Loads the model with these fields set to true, 1, a text or a list of one, and the others null or zero.
fn asking_for(is_set: impl Fn(&str) -> bool) -> Message {
    let word = |number: usize| (number as u32).to_le_bytes().to_vec();
    let text = |text: &str| [word(text.len()), text.into()].concat();
    let fields = schema().fields.iter().flat_map(|&(name, kind, is_nullable)| {
        let payload = match kind.name {
            _ if name == "model_paths" => [word(1), text(&model("qwen3"))].concat(),
            _ if is_nullable && !is_set(name) => return word(0),
            "bool" | "int" => word(is_set(name).into()),
            "float" => 1f32.to_le_bytes().into(),
            "str" => text("deepseek"),
            _ => [word(1), word(0)].concat(),
        };
        [word(kind.tag as usize), payload].concat()
    });
    Message::decode(&Vec::from_iter(b"GLUE\x01\0\0\0load_req".iter().copied().chain(fields))).unwrap()
}

fn listed_as(effect: &str) -> Vec<String> {
    table().into_iter().filter(|[.., listed]| listed.starts_with(effect)).map(|[name, ..]| name).collect()
}

#[test]
fn the_table_has_all_fields_in_order() {
    let declared = schema().fields.iter().map(|&(name, kind, is_nullable)| {
        [name.to_owned(), format!("{}{}", kind.name, if is_nullable { "?" } else { "" })]
    });
    assert_eq!(Vec::from_iter(table().into_iter().map(|[name, kind, _]| [name, kind])), Vec::from_iter(declared));
    assert_eq!(schema().fields.len(), 63);
}

#[test]
fn blank_fields_ask_for_no_adapter_and_no_draft() {
    let mut glue = Glue::start();
    glue.load(LoadRequest {
        lora_paths: Some(Vec::new()),
        lora_scales: Some(Vec::new()),
        spec_draft_model: Some(String::new()),
        spec_draft_ngl: Some(-1),
        spec_draft_n_max: Some(-1),
        spec_draft_p_min: Some(-1.0),
        ..loading(&model("qwen3"))
    });
    glue.assert_is("qwen3");
}

#[test]
fn the_fields_without_effect_are_accepted() {
    let (mut glue, idle) = (Glue::start(), listed_as("No effect"));
    assert_eq!(idle.len(), 9);
    assert_eq!(glue.ask(asking_for(|name| idle.iter().any(|field| field == name))).id(), "load_res");
    glue.assert_is("qwen3");
}

type Change = fn(&mut LoadRequest);

fn changed(fixture: &str, change: Change) -> LoadRequest {
    let mut request = loading(&model(fixture));
    change(&mut request);
    request
}

#[test]
fn a_value_that_cannot_be_used_is_named() {
    let cases: [(Change, &[&str]); 18] = [
        (|load| load.cache_type_k = Some("q5_1".into()), &["cache_type_k", "q5_1", "q8_0"]),
        (|load| load.cache_type_v = Some("q4_1".into()), &["cache_type_v", "q4_1"]),
        (|load| load.pooling_type = Some("max".into()), &["pooling_type", "max", "mean"]),
        (|load| load.rope_scaling_type = Some("ntk".into()), &["rope_scaling_type", "ntk", "yarn"]),
        (|load| load.chat_template = Some("vicuna".into()), &["chat_template", "vicuna", "chatml"]),
        (|load| load.chat_template = Some("{% if".into()), &["template"]),
        (|load| load.default_template_kwargs_keys = strings(&["a"]), &["default_template_kwargs_vals", "0 items"]),
        (
            |load| (load.kv_overrides_keys, load.kv_overrides_vals) = (strings(&["a.b"]), strings(&["1"])),
            &["kv_overrides_vals", "a.b", "int:1"],
        ),
        (|load| load.reasoning_format = Some("tags".into()), &["reasoning_format", "tags", "deepseek-legacy"]),
        (|load| load.lora_scales = Some(vec![1.0]), &["lora_scales", "lora_paths has 0"]),
        (
            |load| (load.lora_paths, load.lora_scales) = (strings(&["a"]), Some(vec![f32::NAN])),
            &["lora_scales", "finite"],
        ),
        (|load| load.lora_paths = strings(&["absent.gguf"]), &["absent.gguf"]),
        (|load| load.spec_draft_model = Some("absent.gguf".into()), &["absent.gguf"]),
        (|load| load.spec_draft_p_min = Some(1.5), &["load_req", "probability", "1.5"]),
        (|load| load.spec_draft_n_min = Some(9999), &["fewest tokens in a draft", "9999"]),
        (|load| load.n_threads = 99999, &["load_req", "thread count", "99999"]),
        (|load| load.n_batch = Some(99999), &["load_req", "batch size", "99999"]),
        (|load| load.image_max_tokens = Some(i32::MAX), &["load_req", "tokens for an image"]),
    ];
    let mut glue = Glue::start();
    cases.into_iter().for_each(|(change, words)| glue.refuses(changed("qwen3", change), words));
}

#[test]
fn rope_fields_or_overrides_stand_in_for_a_files_yarn_settings() {
    let mut glue = Glue::start();
    let keys = ["scaling.type", "scaling.factor", "scaling.original_context_length", "freq_base"];
    let keys = keys.map(|key| format!("llama.rope.{key}"));
    glue.sandbox
        .write_edited("bare.gguf", "llama-yarn", |metadata, _| keys.iter().for_each(|key| metadata.remove(key)));
    glue.load(LoadRequest {
        rope_scaling_type: Some("LLAMA_ROPE_SCALING_TYPE_YARN".into()),
        rope_freq_scale: Some(0.25),
        rope_freq_base: Some(20000.0),
        yarn_orig_ctx: Some(1024),
        ..loading("bare.gguf")
    });
    glue.assert_is("llama-yarn");
    let described = glue.load(LoadRequest {
        kv_overrides_keys: Some(keys.into()),
        kv_overrides_vals: strings(&["str:yarn", "float:4", "int:1024", "float:20000"]),
        ..loading("bare.gguf")
    });
    glue.assert_is("llama-yarn");
    assert!(described.metadata_val.contains(&"yarn".into()));
}

#[test]
fn each_field_of_the_arithmetic_has_an_effect_unless_it_is_blank() {
    let mut glue = Glue::start();
    let mut reply = |change: Change| -> Reply {
        glue.load(changed("llama-yarn", change));
        glue.reply(completion(&request(json!({"prompt": prompt(0, 40), "max_tokens": 1, "logprobs": 3}))))
    };
    let changes: [Change; 8] = [
        |_| {},
        |load| load.rope_scaling_type = Some("none".into()),
        |load| load.yarn_ext_factor = Some(0.0),
        |load| load.yarn_attn_factor = Some(1.5),
        |load| load.yarn_beta_fast = Some(4.0),
        |load| load.yarn_beta_slow = Some(4.0),
        |load| load.cache_type_k = Some("q4_0".into()),
        |load| load.cache_type_v = Some("q4_0".into()),
    ];
    let replies = changes.map(&mut reply);
    assert!(replies.iter().enumerate().all(|(index, reply)| !replies[..index].contains(reply)));
    let blank = reply(|load| {
        (load.rope_freq_base, load.rope_freq_scale, load.yarn_orig_ctx) = (Some(0.0), Some(0.0), Some(0));
        (load.yarn_ext_factor, load.yarn_attn_factor, load.yarn_beta_fast) = (Some(-1.0), Some(1.0), Some(-1.0));
        load.rope_scaling_type = Some("LLAMA_ROPE_SCALING_TYPE_UNSPECIFIED".into());
        (load.pooling_type, load.mmproj_path) = (Some("unspecified".into()), Some(String::new()));
    });
    assert_eq!(blank, replies[0]);
}

#[test]
fn the_template_gets_its_variables_and_answers_get_the_alias() {
    let mut glue = Glue::start();
    glue.load(LoadRequest {
        chat_template: Some("{{ enable_thinking | tojson }} {{ count + 1 }} {{ word }} {{ other }}".into()),
        reasoning: Some(false),
        default_template_kwargs_keys: strings(&["count", "word", "other"]),
        default_template_kwargs_vals: strings(&["41", "plain", "\"unseen\""]),
        model_alias: Some("mine".into()),
        ..loading(&model("qwen3"))
    });
    let body = request(json!({"prompt": "false 42 plain own", "chat_template_kwargs": {"other": "own"}, "n_probs": 1}));
    assert_eq!(glue.reply(chat(&body)), glue.reply(completion(&body)));
    assert_eq!(glue.result(chat(&body))["model"], "mine");
    assert_eq!(Glue::with("qwen3").result(chat(&body))["model"], "tiny-qwen3");
}

#[test]
fn a_draft_model_or_ngram_turns_drafts_on_and_changes_no_reply() {
    let mut glue = Glue::start();
    let body = saying(&"abc ".repeat(20), json!({"prompt": "abc ".repeat(20), "temperature": 0, "logprobs": 1}));
    let mut answer = |draft: &str, spec_draft_n_max| {
        let spec_draft_model = Some(draft.to_owned());
        glue.load(LoadRequest {
            spec_draft_model,
            spec_draft_n_max,
            spec_draft_threads: Some(2),
            ..loading(&model("qwen3"))
        });
        let answer = glue.result(completion(&body));
        (answer["choices"].clone(), answer["timings"]["draft_n"].as_u64() > Some(0))
    };
    let (plain, _) = answer("", None);
    for draft in ["ngram", &model("qwen3")] {
        assert_eq!([answer(draft, None), answer(draft, Some(0))], [(plain.clone(), true), (plain.clone(), false)]);
    }
    let other = LoadRequest { spec_draft_model: Some(model("gemma3")), ..loading(&model("qwen3")) };
    glue.refuses(other, &[&format!("{}: ", model("gemma3")), "vocabulary does not match"]);
}

#[test]
fn a_reply_goes_past_the_context_only_with_ctx_shift() {
    let mut glue = Glue::start();
    let mut answer = |ctx_shift, n_keep| -> Value {
        glue.load(LoadRequest { n_ctx: 64, ctx_shift, n_keep, ..loading(&model("qwen3")) });
        glue.result(completion(&request(json!({"prompt": prompt(0, 24), "max_tokens": 100}))))
    };
    let [ended, shifted, kept] = [answer(None, None), answer(Some(true), None), answer(Some(true), Some(-1))];
    assert_eq!([&ended, &shifted, &kept].map(|answer| &answer["usage"]["completion_tokens"]), [40, 100, 100]);
    assert_ne!(shifted["choices"], kept["choices"]);
}

#[test]
fn replies_share_their_steps_only_with_n_parallel() {
    let mut glue = Glue::start();
    let [apart, together] = [None, Some(2)].map(|n_parallel| {
        glue.load(LoadRequest { n_parallel, ..loading(&model("qwen3")) });
        glue.begin(completion(&request(json!({"prompt": [[11], [12]], "max_tokens": 20}))));
        (1..).find(|_| !glue.poll().has_more).unwrap()
    });
    assert!(apart >= 40 && together < 30, "{apart} and {together} polls");
}
