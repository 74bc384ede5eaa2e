//! What a shell expects of any command: a version, completions, and good manners in a pipe.

use std::io::PipeWriter;
use std::process::Stdio;

use crate::common::{Sandbox, fixture, model};

fn closed_pipe() -> PipeWriter {
    std::io::pipe().unwrap().1
}

/// Command lines that between them write to both streams in every way there is.
fn talkative() -> Vec<Vec<String>> {
    let (gguf, folder, text) = (model("qwen2"), fixture("qwen2", "hf"), fixture("..", "prose.txt"));
    let lines: [&[&str]; 10] = [
        &["--help"],
        &["completions", "zsh"],
        &["pull", &folder],
        &["list"],
        &["run", &gguf, "a", "-n", "3", "-vv"],
        &["inspect", &gguf],
        &["tokenize", &gguf, "-p", "a"],
        &["bench", &gguf, "-p", "2", "-n", "0", "-r", "1"],
        &["perplexity", &gguf, "-f", &text, "-c", "8", "--chunks", "1"],
        &["test-backend-ops", "--device", "cpu", "-o", "add"],
    ];
    lines.map(|line| line.iter().map(|&arg| arg.to_owned()).collect()).into()
}

#[test]
fn the_version_is_the_packages() {
    let version = concat!(" ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(Sandbox::new().run(&["--version"]).text(), format!("chaski{version}"));
    assert!(Sandbox::new().run(&["serve", "--version"]).text().ends_with(version));
}

#[test]
fn each_shell_gets_the_commands_and_their_flags() {
    for shell in ["bash", "elvish", "fish", "PowerShell", "zsh"] {
        let script = Sandbox::new().run(&["completions", shell]).text();
        assert!(["transcribe", "cache-dir-size", "grammar-file"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[test]
fn a_pipe_gets_no_bars_and_no_colours() {
    let sandbox = Sandbox::new();
    for args in talkative() {
        let output = sandbox.command(&args).env("TERM", "xterm").env_remove("CLICOLOR_FORCE").output().unwrap();
        let written = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && !written.is_empty(), "{args:?}: {written}");
        assert!(!written.contains(['\x1b', '\r']), "{args:?}: {written:?}");
    }
}

#[test]
fn nobody_needs_to_read_either_stream() {
    let sandbox = Sandbox::new();
    for args in talkative() {
        let status = sandbox.command(&args).stdin(Stdio::null()).stdout(closed_pipe()).stderr(closed_pipe()).status();
        assert_eq!(status.unwrap().code(), Some(0), "{args:?}");
    }
    assert_eq!(sandbox.command(&["inspect", "absent.gguf"]).stderr(closed_pipe()).status().unwrap().code(), Some(1));
}

#[test]
fn a_closed_pipe_ends_an_endless_reply_quietly() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", &model("qwen2"), "a", "--ignore-eos"]);
    let output = command.stdin(Stdio::null()).stdout(closed_pipe()).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
