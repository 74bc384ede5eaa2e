//! `chaski run` with a prompt.

use crate::common::{FIXTURES, Sandbox, TEMPLATE, fixture, model};

const GREEDY: [&str; 4] = ["-n", "12", "--temp", "0"];

fn answer(sandbox: &Sandbox, input: &str, args: &[&str]) -> String {
    sandbox.pipe(input, &[&["run"], &GREEDY[..], args].concat()).text()
}

#[test]
fn a_folder_answers_as_its_gguf_file_does() {
    let sandbox = Sandbox::new();
    for name in FIXTURES {
        let [gguf, folder] =
            [model(name), fixture(name, "hf")].map(|model| answer(&sandbox, "", &[&model, "The ferry"]));
        assert!(gguf.trim().len() >= 6, "{name}: {gguf:?}");
        assert_eq!(gguf, folder, "{name}");
    }
}

#[test]
fn every_way_to_give_a_prompt_gives_the_same_answer() {
    let sandbox = Sandbox::with_chat_model();
    sandbox.write("saved on Windows.txt", "\u{feff}The ferry\r\n\r\nleaves\r\n");
    let prompt = "The ferry\n\nleaves";
    let plain = answer(&sandbox, "", &["chat.gguf", prompt]);
    assert_eq!(answer(&sandbox, "", &["-m", "chat.gguf", prompt]), plain);
    assert_eq!(answer(&sandbox, "", &["-hf", "chat.gguf", "-p", prompt, "-t", "1", "-ub", "3", "-ngl", "0"]), plain);
    assert_eq!(answer(&sandbox, "", &["chat.gguf", "-f", "saved on Windows.txt"]), plain);
    assert_eq!(answer(&sandbox, "The ferry\n\nleaves\n", &["chat.gguf"]), plain);
    assert_eq!(answer(&sandbox, "The ferry\n", &["chat.gguf", "leaves"]), plain);
    assert_ne!(answer(&sandbox, "", &["chat.gguf", "leaves"]), plain);
}

#[test]
fn a_chat_is_the_completion_of_its_template() {
    let sandbox = Sandbox::with_chat_model();
    sandbox.write("system.txt", "Be brief.\n");
    sandbox.write("template.jinja", format!("\u{feff}{TEMPLATE}\r\n"));
    let text = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n";
    let completion = answer(&sandbox, "", &["chat.gguf", "-no-cnv", text]);
    assert_eq!(answer(&sandbox, "", &["chat.gguf", "Why?", "--system-prompt", "Be brief."]), completion);
    assert_eq!(answer(&sandbox, "", &["chat.gguf", "Why?", "-sysf", "system.txt"]), completion);
    let with_template = [&model("qwen3"), "Why?", "-sys", "Be brief.", "--chat-template-file", "template.jinja"];
    assert_eq!(answer(&sandbox, "", &with_template), completion);
}

#[test]
fn a_template_file_loses_one_line_end_as_in_jinja() {
    let sandbox = Sandbox::new();
    for (end, text) in [("", "Why?"), ("\n", "Why?"), ("\r\n", "Why?"), ("\n\n", "Why?\n"), ("\r\n\r\n", "Why?\n")] {
        sandbox.write("template.jinja", ["{{ messages[0].content }}", end].concat());
        let chat = answer(&sandbox, "", &[&model("qwen3"), "Why?", "--chat-template-file", "template.jinja"]);
        assert_eq!(chat, answer(&sandbox, "", &[&model("qwen3"), "-no-cnv", text]), "{end:?}");
    }
}

#[test]
fn text_goes_to_stdout_and_the_rest_to_stderr() {
    let output = Sandbox::new().run(&["run", &model("qwen2"), "a", "-n", "5", "-l", "64+100", "-v"]);
    assert!(
        ["reply: 5 tokens", "tokens/s", "loaded the model"].iter().all(|words| output.stderr.contains(words)),
        "{output:?}"
    );
    assert_eq!(output.text(), "aaaaa\n");
}

#[test]
fn the_last_of_a_repeated_flag_wins() {
    let args =
        ["run", "-m", "absent.gguf", "-m", &model("qwen2"), "-p", "b", "-p", "a", "-n", "9", "-n", "2", "-l", "64+100"];
    assert_eq!(Sandbox::new().run(&args).text(), "aa\n");
}

#[test]
fn flags_of_llama_cpp_are_taken_or_refused_by_name() {
    let sandbox = Sandbox::with_chat_model();
    let plain = answer(&sandbox, "", &["chat.gguf", "--", "-ngl"]);
    let implied = ["-cnv", "-st", "--jinja", "-fa", "on", "--no-warmup", "--no-display-prompt", "-t1", "-vv"];
    assert_eq!(answer(&sandbox, "", &[&["chat.gguf", "-p", "-ngl"], &implied[..]].concat()), plain);
    for unknown in ["-ctk", "-np", "-mli"] {
        let output = sandbox.run(&["run", "chat.gguf", unknown, "1"]);
        assert!(output.code == Some(2) && output.stderr.contains(&format!("'{unknown}'")), "{output:?}");
    }
}

#[test]
fn each_sampling_flag_has_its_effect() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| {
        let model = model("qwen2");
        let args = ["run", &model, "The ferry", "-n", "60", "--ignore-eos", "--seed", "1", "--temp", "0.8"];
        sandbox.run(&Vec::from_iter(args.into_iter().chain(flags.split_whitespace()))).text()
    };
    let (sampled, greedy) = (run(""), run("--temp 0"));
    assert_eq!(run(""), sampled);
    assert!(run("--seed 2") != sampled && greedy != sampled);
    for only_the_best in ["--top-k 1", "--top-p 0", "--min-p 1"] {
        assert_eq!(run(only_the_best), greedy, "{only_the_best}");
    }
    for penalty in ["--repeat-penalty 3", "--presence-penalty 3", "--frequency-penalty 3"] {
        assert_ne!(run(&format!("--temp 0 {penalty}")), greedy, "{penalty}");
        assert_eq!(run(&format!("--temp 0 {penalty} --repeat-last-n 0")), greedy, "{penalty}");
    }
}

#[test]
fn a_full_context_ends_the_reply_and_says_so() {
    let output = Sandbox::new().run(&["run", &model("qwen2"), "a", "-c", "4", "-l", "64+100"]);
    assert!(output.stderr.contains("context is full"), "{output:?}");
    assert_eq!(output.text(), "aaaa\n");
}

#[test]
fn a_schema_or_a_grammar_holds_the_reply_however_its_file_was_saved() {
    let sandbox = Sandbox::with_chat_model();
    let (schema, grammar) = ("{\n  \"const\": \"Añó\"\n}", "# Two lines.\nroot ::= word \"\\n\" word\nword ::= \"sí\"");
    for (flag, source, reply) in [("--json-schema", schema, "\"Añó\"\n"), ("--grammar", grammar, "sí\nsí\n")] {
        sandbox.write("mi año.txt", format!("\u{feff}{}\r\n", source.replace('\n', "\r\n")));
        for given in [[flag, source], [&format!("{flag}-file"), "mi año.txt"]] {
            for mode in ["-cnv", "-no-cnv"] {
                assert_eq!(sandbox.run(&[&["run", "chat.gguf", "Why?", mode], &given[..]].concat()).text(), reply);
            }
        }
    }
}

#[test]
fn a_faulty_schema_or_grammar_is_named() {
    let sandbox = Sandbox::with_chat_model();
    sandbox.write("bad.json", "{\n'type': 'string'}");
    sandbox.run(&["run", "absent.gguf", "a", "-jf", "bad.json"]).refused(&["bad.json", "not valid JSON", "line 2"]);
    sandbox.run(&["run", "chat.gguf", "a", "-j", r#"{"contains": {}}"#]).refused(&["contains"]);
    sandbox.run(&["run", "chat.gguf", "a", "--grammar", "root ::= absent"]).refused(&["absent"]);
    assert_eq!(sandbox.run(&["run", "chat.gguf", "a", "-j", "{}", "--grammar", "root ::= \"a\""]).code, Some(2));
}
