//! Writes that fail midway.
#![cfg(unix)]

use std::fs;
use std::process::Command;

use crate::common::{Sandbox, fixture, output_of};

/// The same command, whose writes fail a few KiB into any file, as on a disk that fills up.
pub fn short_of_room(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap "" XFSZ; ulimit -f 8; exec "$@""#, "sh"]).arg(command.get_program());
    shell.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

#[test]
fn a_disk_that_fills_up_within_an_import_is_named_and_keeps_none_of_it() {
    let (sandbox, source) = (Sandbox::new(), fixture("llama", "hf"));
    sandbox.write("out.gguf", "older");
    for args in [&["pull", &source][..], &["convert", &source, "-o", "out.gguf"]] {
        let output = output_of(&mut short_of_room(&sandbox.command(args)), "");
        assert!(output.code == Some(1) && output.stderr.contains("cannot be written: File too large"), "{output:?}");
    }
    assert_eq!(fs::read(sandbox.path("out.gguf")).unwrap(), b"older");
    // That file and the cache.
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
    assert_eq!(sandbox.run(&["list"]).text(), "");
}
