//! The commands beside `run`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, fixture, model, perplexity};

#[test]
fn tokenize_prints_a_json_array_from_a_vocabulary_alone() {
    let sandbox = Sandbox::new();
    sandbox.write_edited("vocabulary.gguf", "llama", |_, tensors| tensors.clear());
    let tokenizer: Value = serde_json::from_slice(&fs::read(fixture("llama", "hf/tokenizer.json")).unwrap()).unwrap();
    let ids = |pieces: &[&str]| Vec::from_iter(pieces.iter().map(|&piece| tokenizer["model"]["vocab"][piece].clone()));
    let text = ids(&["a", "Ġthe", "č", "Ċ"]);
    sandbox.write("text.txt", "a the\r\n");
    let tokenize =
        |args: &[&str]| sandbox.run(&[&["tokenize", "-m", "vocabulary.gguf", "--ids"], args].concat()).json();
    assert_eq!(tokenize(&["-f", "text.txt"]), json!([&[json!(381)], &text[..]].concat()));
    assert_eq!(tokenize(&["-f", "text.txt", "--no-bos"]), json!(text));
    assert_eq!(tokenize(&["-p", "<|eot_id|>", "--no-bos"]), json!([382]));
    assert!(tokenize(&["-p", "<|eot_id|>", "--no-bos", "--no-parse-special"]).as_array().unwrap().len() > 5);
    assert_eq!(sandbox.pipe("a", &["tokenize", "vocabulary.gguf", "--no-bos"]).text(), "    64 -> 'a'\n");
    sandbox.run(&["run", "vocabulary.gguf", "a"]).refused(&["vocabulary.gguf", "no weights"]);
}

#[test]
fn bench_measures_every_combination() {
    let args =
        ["bench", "-m", &model("llama"), "-p", "9,40", "-n", "5", "-d", "0,45", "-t", "1,2", "-r", "3", "-o", "json"];
    let rows = Sandbox::new().run(&args).json();
    let mut tests = Vec::new();
    for row in rows.as_array().unwrap() {
        let number = |field: &str| row[field].as_f64().unwrap();
        tests.push(["n_threads", "n_depth", "n_prompt", "n_gen"].map(|field| number(field) as u32));
        // Each rate is the test's own tokens over its time: the depth is not counted, and nothing else was cached.
        let rates = row["samples_ns"].as_array().unwrap().iter().map(|ns| 1e9 / ns.as_f64().unwrap());
        let mean = rates.sum::<f64>() / 3.0 * (number("n_prompt") + number("n_gen"));
        assert!((number("avg_ts") / mean - 1.0).abs() < 1e-6, "{row}");
    }
    let shapes =
        |threads| [0, 45].map(|depth| [[threads, depth, 9, 0], [threads, depth, 40, 0], [threads, depth, 0, 5]]);
    assert_eq!(tests, [1, 2].map(shapes).as_flattened().as_flattened());
    assert!(
        Sandbox::new().run(&["bench", &model("llama"), "-p", "0", "-n", "3", "-d", "2"]).text().contains("tg3 @ d2")
    );
}

#[test]
fn perplexity_is_that_of_llama_cpp() {
    // From `llama-perplexity -c 64 -f tests/fixtures/prose.txt`. One model has BOS, and one has not.
    let text = fixture("..", "prose.txt");
    for (name, theirs) in [("llama", 965.2555), ("qwen2", 925.5321)] {
        let ours = perplexity(Sandbox::new().run(&["perplexity", &model(name), "-f", &text, "-c", "64"]));
        assert!((ours / theirs - 1.0).abs() < 1e-3, "{name}: {ours} instead of {theirs}");
    }
}

#[test]
fn convert_writes_a_file_that_inspect_describes_and_run_runs() {
    let sandbox = Sandbox::new();
    sandbox.run(&["convert", &fixture("qwen3", "hf"), "--type", "q8_0", "-o", "out.gguf"]).text();
    let report = sandbox.run(&["inspect", "out.gguf", "-c", "2048"]).text();
    let line = |start: &str| {
        Vec::from_iter(report.lines().find(|line| line.trim().starts_with(start)).unwrap().split_whitespace()).join(" ")
    };
    assert_eq!(line("general.architecture"), "general.architecture \"qwen3\"");
    assert_eq!(line("blk.0.attn_q.weight"), "blk.0.attn_q.weight Q8_0 [64, 128] 8.50 KiB");
    // Keys and values of 2 layers, with 2 heads of 32 halves each.
    assert_eq!(line("KV cache"), "KV cache 1.00 MiB for 2048 tokens; it grows by 512 B a token");
    assert!(!sandbox.run(&["run", "out.gguf", "a", "-n", "3", "--temp", "0"]).text().trim().is_empty());
}

#[test]
fn inspect_counts_a_window_and_a_state_once() {
    // One layer of 128 bytes a token, and five that keep two pages. Then one of 512, and 57 KiB of state.
    for (name, size, growth) in [("gemma3", "296.00 KiB", 128), ("qwen35", "1.06 MiB", 512)] {
        let report = Sandbox::new().run(&["inspect", &model(name), "-c", "2048"]).text();
        assert!(report.contains(&format!("{size}  for 2048 tokens; it grows by {growth} B a token")), "{report}");
    }
}

#[test]
fn a_pulled_model_is_listed_until_it_is_removed() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["list"]).text(), "");
    let path = sandbox.run(&["pull", &format!("{}:q4_0", fixture("llama", "hf"))]).text();
    assert!(fs::exists(path.trim()).unwrap());
    let listed = sandbox.run(&["list"]).text();
    let (name, _) = listed.split_once("  ").unwrap();
    assert!(name.ends_with("hf:Q4_0"), "{listed}");
    sandbox.run(&["rm", name]).text();
    assert!(!fs::exists(path.trim()).unwrap() && fs::exists(fixture("llama", "hf/model.safetensors")).unwrap());
    sandbox.run(&["rm", name]).refused(&["not in the cache"]);
}
