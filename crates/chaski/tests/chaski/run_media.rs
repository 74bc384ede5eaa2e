//! `chaski run` with a prompt, images and audio.

use std::fs;

use crate::api_media::{QUESTION, case, file, folder_with_projector_of};
use crate::common::{Output, Sandbox};

fn run_omni(sandbox: &Sandbox, args: &[&str]) -> Output {
    let [model, projector] = ["model.gguf", "mmproj.gguf"].map(|name| file("qwen25omni", name));
    sandbox.run(&[&["run", &model, "--mmproj", &projector, "-n", "4"], args].concat())
}

fn with_files(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, source) in files {
        fs::copy(file("qwen25omni", source), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn files_keep_their_order_and_get_the_reply_of_transformers() {
    let [first, second, third] =
        ["1.wav", "2.png", "3.wav"].map(|end| file("qwen25omni", &format!("audio-and-image-{end}")));
    let (sandbox, case) = (Sandbox::new(), case("qwen25omni", "audio-and-image"));
    sandbox.write("template.jinja", case.template);
    let media = ["--audio", &first, "--image", &second, "--audio", &third];
    let output = run_omni(&sandbox, &[&media[..], &[QUESTION, "--chat-template-file", "template.jinja"]].concat());
    assert!(output.stderr.starts_with(&format!("[prompt: {} tokens", case.prompt_tokens)), "{output:?}");
    assert_eq!(output.text(), case.text + "\n");
}

#[test]
fn a_folder_brings_its_projector() {
    let (sandbox, case) = (folder_with_projector_of("qwen2vl"), case("qwen2vl", "upright"));
    sandbox.write("template.jinja", case.template);
    let image = file("qwen2vl", "upright-1.png");
    let args = ["run", "pair", "-n", "4", "--chat-template-file", "template.jinja", "--image", &image, QUESTION];
    assert_eq!(sandbox.run(&args).text(), case.text + "\n");
    sandbox.run(&[&args[..], &["--no-mmproj"]].concat()).refused(&["upright-1.png", "no projector"]);
    sandbox.run(&["run", "pair", "--audio", &file("qwen25omni", "audio.wav")]).refused(&["audio.wav", "no audio"]);
}

#[test]
fn a_projector_that_does_not_fit_matters_only_with_media() {
    let sandbox = folder_with_projector_of("gemma3");
    sandbox.run(&["run", "pair", "-n", "1", "Why?"]).text();
    sandbox.run(&["run", "pair", "--image", &file("qwen2vl", "image.png"), "Why?"]).refused(&["mmproj.gguf"]);
}

#[test]
fn commas_part_a_list_unless_they_are_in_a_name_and_media_need_no_text() {
    let sandbox = with_files(&[("a.png", "several-1.png"), ("b.png", "several-2.png"), ("b.png,c", "several-1.png")]);
    let answer = |args: &[&str]| {
        let output = run_omni(&sandbox, args);
        (output.stderr.split('(').next().unwrap().to_owned(), output.text())
    };
    assert_eq!(answer(&["--image", "a.png,b.png"]), answer(&["--image", "a.png", "--image", "b.png"]));
    assert_eq!(answer(&["--image", "b.png,c"]), answer(&["--image", "a.png"]));
    assert_ne!(answer(&["--image", "a.png", "--image-min-tokens", "60"]).0, answer(&["--image", "a.png"]).0);
}

#[test]
fn a_bad_file_is_named_before_the_model_is_looked_for() {
    let sandbox = with_files(&[("a.png", "several-1.png")]);
    sandbox.write("cut.png", &fs::read(sandbox.path("a.png")).unwrap()[..60]);
    let run = |args: &[&str]| sandbox.run(&[&["run", "missing.gguf", "Why?"], args].concat());
    run(&["--image", "a.png,gone.png"]).refused(&["error: gone.png: "]);
    run(&["--image", "cut.png"]).refused(&["cut.png", "truncated"]);
    run(&["--audio", "a.png"]).refused(&["a.png", "as audio"]);
    run(&["--image", "a.png", "-no-cnv"]).refused(&["--no-conversation", "image"]);
}

#[test]
fn a_file_that_overflows_the_context_is_named() {
    let sandbox = with_files(&[("a.png", "several-1.png"), ("long.wav", "audio.wav")]);
    run_omni(&sandbox, &["-c", "60", "--image", "a.png", "--audio", "long.wav"]).refused(&["error: long.wav: "]);
}
