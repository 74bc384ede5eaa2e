//! The chat, on a pseudo-terminal.

use rexpect::session::{PtySession, spawn_command};

use crate::api_media::{file, folder_with_projector_of};
use crate::common::Sandbox;

fn start(sandbox: &Sandbox, args: &[&str]) -> PtySession {
    start_model(sandbox, "chat.gguf", args)
}

fn start_model(sandbox: &Sandbox, model: &str, args: &[&str]) -> PtySession {
    let mut command = sandbox.command(&[&["run", model, "-l", "64+100"], args].concat());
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

#[test]
fn files_go_with_the_next_turn_however_their_names_are_written() {
    let (sandbox, image) = (folder_with_projector_of("qwen2vl"), file("qwen2vl", "image.png"));
    std::fs::copy(&image, sandbox.path("Ana's photo.png")).unwrap();
    let mut chat = start_model(&sandbox, "pair", &["-n", "1", "--image", &image]);
    say(&mut chat, "Why?");
    let [with_image, _] = counts(&mut chat);
    for name in ["Ana's photo.png", r"Ana\'s\ photo.png ", r"'Ana'\''s photo.png'", r#""Ana's photo.png""#] {
        say(&mut chat, &format!("/clear\n/image {name}\nWhy?"));
        assert_eq!(counts(&mut chat), [with_image, with_image - 1], "{name}");
    }
    say(&mut chat, "And then?");
    assert!(counts(&mut chat)[1] >= with_image);
}

#[test]
fn a_refused_file_or_turn_loses_nothing() {
    let sandbox = folder_with_projector_of("qwen2vl");
    std::fs::copy(file("qwen2vl", "image.png"), sandbox.path("a.png")).unwrap();
    std::fs::copy(file("qwen25omni", "audio.wav"), sandbox.path("a.wav")).unwrap();
    let mut chat = start_model(&sandbox, "pair", &["-n", "1", "-c", "100"]);
    say(&mut chat, "/image a.png");
    let too_long = "x".repeat(100);
    for (line, complaint) in [
        ("/image gone.png", "gone.png: "),
        ("/audio a.wav", "no audio"),
        ("/image", "no file"),
        (&too_long, "holds 100"),
    ] {
        say(&mut chat, line);
        chat.exp_string(complaint).unwrap();
    }
    say(&mut chat, "Why?");
    let [with_image, _] = counts(&mut chat);
    say(&mut chat, "/clear\n/image a.png a.png\n/detach\nWhy?");
    assert!(counts(&mut chat)[0] < with_image);
}

#[test]
fn a_long_encoding_shows_life_and_ctrl_c_stops_it() {
    let (sandbox, image) = (folder_with_projector_of("qwen2vl"), file("qwen2vl", "image.png"));
    let large = ["--image-min-tokens", "16000", "--image-max-tokens", "16384", "-c", "20000", "-t", "1"];
    let mut chat = start_model(&sandbox, "pair", &[&large[..], &["-n", "1", "--image", &image]].concat());
    say(&mut chat, "Why?");
    chat.exp_string("Reading the prompt").unwrap();
    chat.send_control('c').unwrap();
    chat.exp_string("unless you /detach").unwrap();
    say(&mut chat, "/detach\nWhy?");
    assert!(counts(&mut chat)[0] < 100);
}

#[test]
fn a_chat_goes_on_without_a_projector_that_does_not_fit() {
    let sandbox = folder_with_projector_of("gemma3");
    let mut chat = start_model(&sandbox, "pair", &["-n", "1"]);
    chat.exp_string("takes only text").unwrap();
    say(&mut chat, "Why?");
    counts(&mut chat);
}

#[test]
fn no_color_leaves_help_and_reasoning_plain() {
    let sandbox = Sandbox::with_chat_model();
    sandbox.write("thinking.jinja", "{{ messages[0].content }}{% if add_generation_prompt %}<think>{% endif %}");
    let thinking = ["run", "chat.gguf", "a", "--chat-template-file", "thinking.jinja", "-n", "3", "-l", "64+100"];
    for (args, style) in [(&["--help"][..], "\x1b[1m"), (&thinking, "\x1b[2ma")] {
        for no_color in ["", "1"] {
            let mut command = sandbox.command(args);
            command.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR");
            let shown = spawn_command(command, Some(60_000)).unwrap().exp_eof().unwrap();
            assert_eq!(shown.contains(style), no_color.is_empty(), "{args:?}: {shown:?}");
        }
    }
}
