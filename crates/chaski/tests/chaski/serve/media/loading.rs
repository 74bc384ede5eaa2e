//! Which projector a server takes, and what it says of it.

use std::fs;

use serde_json::{Value, json};

use super::{ENCODED, OMNI, bmp, image, path, read, serve, text};
use crate::common::Sandbox;
use crate::serve::client::Client;
use crate::serve::process::{Server, assert_does_not_start, command, serve_in};

fn modalities(server: &Client) -> Value {
    server.get("/props").json()["modalities"].take()
}

/// A sandbox with Qwen2-VL's two files in the folder `pair`, in one of which a word is misspelt.
fn pair_with(file: &str, word: &str, misspelt: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("pair")).unwrap();
    for name in ["model.gguf", "mmproj.gguf"] {
        let mut bytes = read("qwen2vl", name);
        while let Some(at) = bytes.windows(word.len()).position(|found| name == file && found == word.as_bytes()) {
            bytes[at..at + word.len()].copy_from_slice(misspelt.as_bytes());
        }
        sandbox.write(&format!("pair/{name}"), bytes);
    }
    sandbox
}

#[test]
fn the_server_tells_what_it_takes() {
    for (family, flags, vision, audio) in
        [(OMNI, "", true, true), ("gemma3", "--no-mmproj-offload", true, false), (OMNI, "--no-mmproj", false, false)]
    {
        let server = serve(family, flags);
        assert_eq!(modalities(&server), json!({"vision": vision, "audio": audio, "video": false}));
        let capabilities = if vision { json!(["completion", "multimodal"]) } else { json!(["completion"]) };
        assert_eq!(server.get("/v1/models").json()["models"][0]["capabilities"], capabilities);
    }
}

#[test]
fn flags_and_variables_choose_the_projector() {
    let projector = path("gemma3/mmproj.gguf");
    for (model, flags, variable, has_vision) in [
        ("gemma3", &[][..], None, true),
        ("gemma3", &["--no-mmproj"], None, false),
        ("gemma3", &["--no-mmproj-auto", "--mmproj-auto"], None, true),
        ("gemma3", &[], Some(("LLAMA_ARG_MMPROJ_AUTO", "0")), false),
        ("gemma3", &[], Some(("LLAMA_ARG_NO_MMPROJ", "1")), false),
        ("gemma3", &["--mmproj-auto"], Some(("LLAMA_ARG_NO_MMPROJ", "1")), true),
        ("gemma3/model.gguf", &[], None, false),
        ("gemma3/model.gguf", &["-mm", &projector], Some(("LLAMA_ARG_MMPROJ_AUTO", "0")), true),
        ("gemma3/model.gguf", &["-mmu", &projector], None, true),
        ("gemma3/model.gguf", &[], Some(("LLAMA_ARG_MMPROJ", &projector)), true),
        ("gemma3/model.gguf", &[], Some(("LLAMA_ARG_MMPROJ_URL", &projector)), true),
    ] {
        let sandbox = Sandbox::new();
        let mut command = command(&sandbox, &path(model), "");
        command.args(flags).envs(variable);
        let server = Server::spawn(command, sandbox).loaded();
        assert_eq!(modalities(&server)["vision"], has_vision, "{model} {flags:?} {variable:?}");
    }
}

#[test]
fn flags_bound_the_tokens_of_an_image() {
    // Each token is of 28 by 28 pixels.
    for (flags, tokens) in [
        ("--image-max-tokens -1", 16),
        ("--image-max-tokens 4", 4),
        ("--image-min-tokens 64 --image-max-tokens 99", 64),
    ] {
        let server = serve("qwen25vl", flags);
        server.ask(&[image(&bmp(112, 1))]);
        assert_eq!(server.metric(ENCODED), tokens, "{flags}");
    }
    let flags = "--image-min-tokens 9 --image-max-tokens 4";
    assert_does_not_start(&Sandbox::new(), &path("qwen25vl"), flags, &["fewest tokens", "at most 4"]);
}

#[test]
fn an_unusable_projector_stops_the_start_only_if_it_was_asked_for() {
    for (file, word, misspelt, words) in [
        ("mmproj.gguf", "qwen2vl_merger", "qwen9vl_merger", "\"qwen9vl_merger\" are not supported"),
        ("mmproj.gguf", "GGUF", "GGUG", "GGUF"),
        (
            "model.gguf",
            "<|image_pad|>",
            "<|other_pad|>",
            "does not fit the model: the model has no token <|image_pad|>",
        ),
    ] {
        let sandbox = pair_with(file, word, misspelt);
        assert_does_not_start(&sandbox, "pair/model.gguf", "--mmproj pair/mmproj.gguf", &["mmproj.gguf: ", words]);
        let server = serve_in(sandbox, "pair", "");
        assert!(["only text", "mmproj.gguf: ", words].iter().all(|words| server.log().contains(words)));
        assert_eq!(modalities(&server)["vision"], false);
        assert_eq!(server.ask(&[text("Hi")]).logprobs.len(), 3);
    }
    let (sandbox, model) = (Sandbox::new(), path("gemma3/model.gguf"));
    sandbox.write("other.gguf", read("qwen2vl", "mmproj.gguf"));
    assert_does_not_start(&sandbox, &model, "--mmproj other.gguf", &["other.gguf: ", "does not fit"]);
    assert_does_not_start(&sandbox, &model, "--mmproj absent.gguf", &["absent.gguf"]);
}
