//! Whatever changes a page's bits makes it a miss, and nothing else does.

use std::fs::{self, File};

use base64::prelude::{BASE64_STANDARD, Engine};
use chaski_cpu::Isa;
use serde_json::json;

use super::{Disk, ask, scored};
use crate::common::{Sandbox, fixture, media_fixture, model};
use crate::gpus::placements;
use crate::openvino::MODES;
use crate::serve::client::{assert_close, column};
use crate::serve::process::{Server, command};
use crate::serve::requests::{CHAT, request};

/// For flags, which cannot have a sandbox's spaces.
fn scratch(disk: &Disk, name: &str, source: &str) -> String {
    let path = format!("{}/{name}", disk.folder());
    fs::copy(source, &path).unwrap();
    path
}

/// Changes one bit of the last tensor, and leaves the file's size and time as they were.
fn edit_in_place(path: &str) {
    let (time, mut bytes) = (fs::metadata(path).unwrap().modified().unwrap(), fs::read(path).unwrap());
    let at = bytes.len() - 64;
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn a_copy_of_a_model_or_an_adapter_hits_and_an_edit_in_place_misses() {
    let disk = Disk::new();
    let cached = |model: &str, adapter: &str| disk.ask(model, &format!("--lora {adapter}"), &scored(1, 2)).1;
    let sources = [model("llama"), fixture("llama-lora", "adapter.gguf")];
    let [base, adapter] = [0, 1].map(|index| scratch(&disk, &format!("{index}.gguf"), &sources[index]));
    assert_eq!([cached(&sources[0], &sources[1]), cached(&base, &adapter)], [0, 64]);
    for path in [&base, &adapter] {
        edit_in_place(path);
        assert_eq!(cached(&base, &adapter), 0, "{path}");
    }
}

#[test]
fn each_setting_that_changes_a_page_has_its_own() {
    let disk = Disk::new();
    let adapter = scratch(&disk, "adapter.gguf", &fixture("llama-lora", "adapter.gguf"));
    let settings = [
        "",
        "-ctk q8_0 -ctv q4_0",
        "-ctk q4_0 -ctv q8_0",
        "--rope-freq-base 5000",
        "--override-kv llama.attention.layer_norm_rms_epsilon=float:0.01",
        &format!("--lora {adapter}"),
        &format!("--lora-scaled {adapter}:0.5"),
    ];
    let run = |flags| disk.ask(&model("llama"), flags, &scored(1, 2));
    let first = settings.map(run);
    assert!(first.iter().all(|(_, cached)| *cached == 0));
    assert_eq!(settings.map(run), first.map(|(reply, _)| (reply, 64)));
}

#[test]
fn each_instruction_set_has_its_own() {
    let disk = Disk::new();
    for isa in Isa::available() {
        let sandbox = Sandbox::new();
        let mut command = command(&sandbox, &model("llama"), "--device cpu");
        command.args(["--cache-dir", disk.folder()]).env("CHASKI_CPU", isa.to_string());
        let server = Server::spawn(command, sandbox).loaded();
        assert_eq!(ask(&server, &scored(1, 2)).1, 0, "{isa}");
        server.stop();
    }
    assert_eq!(disk.pages().len(), 2 * Isa::available().len());
}

#[test]
fn an_image_is_found_with_its_own_projector_only() {
    let disk = Disk::new();
    let projector = scratch(&disk, "mmproj.gguf", &media_fixture("qwen3vl/mmproj.gguf"));
    let image = BASE64_STANDARD.encode(fs::read(media_fixture("qwen3vl/image.png")).unwrap());
    let parts = json!([
        {"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{image}")}},
        {"type": "text", "text": "What is in it? ".repeat(10)},
    ]);
    let body = request(json!({"messages": [{"role": "user", "content": parts}], "logprobs": true}));
    let run = || {
        let server = disk.serve(&media_fixture("qwen3vl/model.gguf"), &format!("--mmproj {projector}"));
        let (mut answer, encoded) =
            (server.post(CHAT, &body).json(), server.metric("chaski:media_tokens_encoded_total"));
        server.stop();
        (answer["choices"].take(), answer["timings"]["cache_n"] != 0, encoded > 0)
    };
    let (cold, ..) = run();
    assert_eq!(run(), (cold, true, false));
    edit_in_place(&projector);
    assert!(!run().1);
}

/// Each of these settings misses what the others stored, and finds its own pages unless it says that it has none.
fn assert_apart(settings: impl IntoIterator<Item = String>) -> Vec<bool> {
    let (disk, body) = (Disk::new(), scored(1, 3));
    disk.ask(&model("llama"), "--device cpu", &body);
    let check = |flags: String| {
        let (cold, missed) = disk.ask(&model("llama"), &flags, &body);
        let server = disk.serve(&model("llama"), &flags);
        let ((warm, cached), is_kept) = (ask(&server, &body), !server.log().contains("prompts are not kept"));
        assert_eq!((missed, cached, &warm.tokens), (0, if is_kept { 96 } else { 0 }, &cold.tokens), "{flags}");
        let [warm, cold] = [warm, cold].map(|reply| column(&json!(reply.logprobs), "logprob"));
        assert_close(&warm, &cold, 0.02, &flags);
        is_kept
    };
    settings.into_iter().map(check).collect()
}

#[test]
#[ignore = "needs an OpenCL driver and a Vulkan, Metal or DX12 driver"]
fn each_gpu_and_share_of_layers_has_its_own() {
    let flags = placements(&model("llama")).into_iter().map(|(flags, _)| flags);
    assert_eq!(assert_apart(flags.chain(["--device opencl -nkvo".to_owned()])), [true; 5]);
}

#[test]
#[ignore = "needs OpenVINO"]
fn each_of_openvino_s_modes_has_its_own_or_says_that_it_has_none() {
    let flags = MODES.map(|mode| format!("--device openvino --openvino-mode {mode} -c 256"));
    assert_eq!(assert_apart(flags), [true, false, true]);
}
