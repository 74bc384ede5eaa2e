use super::*;

const CONFIG: &str = "tokenizer_config.json";

fn id(metadata: &Metadata, role: &str) -> Option<u32> {
    metadata.optional(&format!("tokenizer.ggml.{role}_token_id")).unwrap()
}

fn flag(metadata: &Metadata, name: &str) -> bool {
    metadata.get(&format!("tokenizer.ggml.{name}")).unwrap()
}

fn tokens(metadata: &Metadata) -> Vec<(&str, i32)> {
    let texts: &[String] = metadata.get("tokenizer.ggml.tokens").unwrap();
    texts.iter().map(String::as_str).zip(metadata.get::<Vec<i32>>("tokenizer.ggml.token_type").unwrap()).collect()
}

fn split(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

fn with_steps(mut steps: Vec<Value>, use_regex: bool) -> Folder {
    steps.push(json!({"type": "ByteLevel", "add_prefix_space": false, "use_regex": use_regex}));
    let folder = Folder::of("llama");
    folder.set("tokenizer.json", json!({"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}));
    folder
}

#[test]
fn splitters_are_known_by_their_steps() {
    let digits = json!({"type": "Digits", "individual_digits": true});
    let coder =
        ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-퟿]+"].map(split).into_iter().chain([digits.clone()]);
    let llama: Value = serde_json::from_slice(&Folder::of("llama").read("tokenizer.json")).unwrap();
    let mut inverted = llama["pre_tokenizer"]["pretokenizers"][0].clone();
    (inverted["behavior"], inverted["invert"]) = (json!("Removed"), json!(true));
    let always_merging = Folder::of("llama");
    always_merging.edit("tokenizer.json", |file| file["model"]["ignore_merges"] = false.into());
    for (folder, name) in [
        (with_steps(vec![], true), "gpt-2"),
        (with_steps(vec![digits], true), "smollm"),
        (with_steps(coder.collect(), false), "deepseek-coder"),
        (with_steps(vec![inverted], false), "llama-bpe"),
        (always_merging, "smaug-bpe"),
    ] {
        assert_eq!(folder.metadata().get::<&str>("tokenizer.ggml.pre").unwrap(), name);
    }
}

#[test]
fn unknown_steps_are_refused() {
    for folder in
        [with_steps(vec![split(r"\w+")], false), with_steps(vec![split(r"\w+")], true), with_steps(vec![], false)]
    {
        folder.assert_unsupported("tokenizer.json", "gpt-2, llama-bpe");
    }
    for (fields, expected) in [
        (json!({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}}), "pre_tokenizer"),
        (json!({"normalizer": {"type": "Lowercase"}}), "Lowercase"),
        (json!({"post_processor": {"type": "BertProcessing"}}), "BertProcessing"),
        (json!({"pre_tokenizer": null, "model": {"type": "Unigram", "vocab": [["a", 0.0]]}}), "Unigram"),
    ] {
        Folder::of("llama").set("tokenizer.json", fields).assert_unsupported("tokenizer.json", expected);
    }
}

#[test]
fn merges_may_be_strings() {
    let key = "tokenizer.ggml.merges";
    let merges = json!(reference("qwen2").metadata.get::<&[String]>(key).unwrap());
    let metadata = Folder::of("qwen2").edit("tokenizer.json", |file| file["model"]["merges"] = merges).metadata();
    assert_eq!(metadata.value(key), reference("qwen2").metadata.value(key));
}

#[test]
fn added_tokens_get_their_types_and_spare_rows_are_padded() {
    let folder = Folder::of("qwen2");
    folder.set("config.json", json!({"vocab_size": 388})).edit_tensors(|tensors| {
        for name in ["model.embed_tokens.weight", "lm_head.weight"] {
            let (_, shape, data) = tensors.get_mut(name).unwrap();
            shape[0] = 388;
            data.resize(388 * 64 * 2, 0);
        }
    });
    let added = json!({
        "384": {"content": "<think>", "special": false},
        "385": {"content": "<|fim_pad|>", "special": false},
        "387": {"content": "[INST]", "special": true},
        "388": {"content": "<no_row>", "special": true},
    });
    let metadata = folder.set(CONFIG, json!({"added_tokens_decoder": added})).metadata();
    assert_eq!(tokens(&metadata)[384..], [("<think>", 4), ("<|fim_pad|>", 3), ("[PAD386]", 5), ("[INST]", 3)]);
}

#[test]
fn either_sentencepiece_file_is_enough() {
    let both = Folder::of("gemma3").metadata();
    for absent in ["tokenizer.model", "tokenizer.json"] {
        let alone = Folder::of("gemma3").remove(absent).metadata();
        assert_eq!(tokens(&alone), tokens(&both), "without {absent}");
        assert!(flag(&alone, "add_bos_token") && !flag(&alone, "add_space_prefix"));
        assert_eq!(["bos", "eos", "unknown"].map(|role| id(&alone, role)), [Some(1), Some(2), Some(0)]);
    }
}

#[test]
fn scores_from_merges_follow_their_order() {
    let folder = Folder::of("gemma3");
    let file: Value = serde_json::from_slice(&folder.read("tokenizer.json")).unwrap();
    let scores: Vec<f32> = folder.remove("tokenizer.model").metadata().get("tokenizer.ggml.scores").unwrap();
    let mut made = Vec::new();
    for merge in file["model"]["merges"].as_array().unwrap() {
        let text = format!("{}{}", merge[0].as_str().unwrap(), merge[1].as_str().unwrap());
        let id = file["model"]["vocab"][text].as_u64().unwrap() as usize;
        if !made.contains(&id) {
            made.push(id);
        }
    }
    assert!(made.len() > 20 && made.is_sorted_by(|&a, &b| scores[a] > scores[b]));
}

#[test]
fn a_leading_space_is_found_in_every_spelling() {
    let metaspace = |scheme| json!({"pre_tokenizer": {"type": "Metaspace", "prepend_scheme": scheme}});
    for (file, fields, expected) in [
        ("tokenizer.json", json!({"normalizer": {"type": "Prepend", "prepend": "▁"}}), true),
        ("tokenizer.json", metaspace("first"), true),
        ("tokenizer.json", metaspace("never"), false),
        (CONFIG, json!({"add_prefix_space": true}), true),
    ] {
        assert_eq!(flag(&Folder::of("gemma3").set(file, fields).metadata(), "add_space_prefix"), expected);
    }
}

#[test]
fn the_post_processor_decides_on_bos_before_the_configuration() {
    let folder = Folder::of("llama");
    assert!(flag(&folder.set(CONFIG, json!({"add_bos_token": false})).metadata(), "add_bos_token"));
    assert!(!flag(&folder.set("tokenizer.json", json!({"post_processor": null})).metadata(), "add_bos_token"));
    let metadata = folder.set(CONFIG, json!({"add_bos_token": true, "add_eos_token": true})).metadata();
    assert!(flag(&metadata, "add_bos_token") && flag(&metadata, "add_eos_token"));
    let only_offsets = json!({"post_processor": {"type": "ByteLevel"}});
    assert!(flag(&folder.set("tokenizer.json", only_offsets).metadata(), "add_bos_token"));
}

#[test]
fn the_generation_config_gives_end_tokens_and_sampling() {
    let folder = Folder::of("gemma3");
    folder.set(CONFIG, json!({"eos_token": {"content": "<end_of_turn>"}, "pad_token": null}));
    folder.set("generation_config.json", json!({"eos_token_id": [2, 5, 9999, 4], "pad_token_id": -1, "top_k": 64}));
    let metadata = folder.metadata();
    assert_eq!(["eos", "eot", "eom", "padding"].map(|role| id(&metadata, role)), [Some(5), Some(2), Some(4), None]);
    assert_eq!(metadata.get::<i32>("general.sampling.top_k").unwrap(), 64);
    for name in ["gemma3", "gemma4"] {
        let metadata = Folder::of(name).write("generation_config.json", r#"{"suppress_tokens": [9, 8]}"#).metadata();
        assert_eq!(metadata.get::<Vec<i32>>("tokenizer.ggml.suppress_tokens").unwrap(), [9, 8], "{name}");
    }
}

#[test]
fn chat_templates_are_found_wherever_transformers_keeps_them() {
    let folder = Folder::of("llama");
    let template = |suffix: &str| {
        folder.metadata().optional::<&str>(&format!("tokenizer.chat_template{suffix}")).unwrap().map(str::to_owned)
    };
    assert_eq!(template(""), None);
    folder.set(CONFIG, json!({"chat_template": "a"}));
    assert_eq!(template("").unwrap(), "a");
    let named = json!([{"name": "tool use", "template": "b"}, {"name": "default", "template": "c"}]);
    folder.set(CONFIG, json!({"chat_template": named}));
    assert_eq!([template(".tool_use").unwrap(), template("").unwrap()], ["b", "c"]);
    folder.write("chat_template.json", r#"{"chat_template": "d"}"#);
    assert_eq!(template("").unwrap(), "d");
    fs::create_dir(folder.path().join("additional_chat_templates")).unwrap();
    folder.write("chat_template.jinja", "e").write("additional_chat_templates/rag.jinja", "f");
    assert_eq!([template("").unwrap(), template(".rag").unwrap()], ["e", "f"]);
    assert_eq!(folder.metadata().get::<&[String]>("tokenizer.chat_templates").unwrap(), ["rag"]);
}
