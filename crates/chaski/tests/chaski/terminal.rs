//! The chat, on a pseudo-terminal.

use rexpect::session::{PtySession, spawn_command};

use crate::common::Sandbox;

fn start(sandbox: &Sandbox, args: &[&str]) -> PtySession {
    let mut command = sandbox.command(&[&["run", "chat.gguf", "-l", "64+100"], args].concat());
    command.env("TERM", "xterm");
    spawn_command(command, Some(60_000)).unwrap()
}

fn say(chat: &mut PtySession, keys: &str) {
    chat.exp_string("> ").unwrap();
    chat.send_line(keys).unwrap();
}

/// The prompt's length, and how much of it was cached.
fn counts(chat: &mut PtySession) -> [usize; 2] {
    let (_, line) = chat.exp_regex(r"prompt: \d+ tokens \(\d+ cached").unwrap();
    Vec::from_iter(line.split([' ', '(']).filter_map(|word| word.parse().ok())).try_into().unwrap()
}

#[test]
fn each_turn_reuses_the_cache_and_lines_can_be_edited() {
    let sandbox = Sandbox::with_chat_model();
    let mut chat = start(&sandbox, &["-n", "1"]);
    say(&mut chat, "Why?");
    let [first, cached] = counts(&mut chat);
    assert_eq!(cached, 0);
    say(&mut chat, "And then?");
    let [second, cached] = counts(&mut chat);
    assert!(second > first && cached == first);
    say(&mut chat, "/clear");
    // Ctrl-A goes to the start of the line, which makes this the first question again.
    say(&mut chat, "y?\x01Wh");
    assert_eq!(counts(&mut chat), [first, first - 1]);
    say(&mut chat, "/exit");
    chat.exp_eof().unwrap();
}

#[test]
fn lines_that_are_typed_ahead_are_all_answered() {
    let sandbox = Sandbox::with_chat_model();
    let mut chat = start(&sandbox, &["-n", "1"]);
    say(&mut chat, "One\nTwo\nThree");
    assert!([(); 3].map(|()| counts(&mut chat)[0]).is_sorted_by(|a, b| a < b));
}

#[test]
fn ctrl_c_stops_the_reply_and_not_the_chat() {
    let sandbox = Sandbox::with_chat_model();
    let mut chat = start(&sandbox, &["-c", "100000000"]);
    for _ in 0..2 {
        say(&mut chat, "Go on");
        chat.exp_string("aaaa").unwrap();
        chat.send_control('c').unwrap();
        counts(&mut chat);
    }
    chat.exp_string("> ").unwrap();
    chat.send_control('d').unwrap();
    chat.exp_eof().unwrap();
}

#[test]
fn a_turn_that_is_too_long_is_refused_and_the_chat_goes_on() {
    let sandbox = Sandbox::with_chat_model();
    let mut chat = start(&sandbox, &["-c", "40", "-n", "1"]);
    say(&mut chat, &"x".repeat(50));
    chat.exp_string("the context holds 40").unwrap();
    say(&mut chat, "x");
    assert!(counts(&mut chat)[0] < 40);
}
