//! Choosing OpenVINO, and its compiled models on disk. `.ci/openvino` runs the other tests on it too.

use std::fs;

use chaski_gguf::Gguf;
use chaski_graph::PageKind;
use chaski_models::Model;

use crate::common::{Output, Sandbox, fixture, model, output_of};

pub const MODES: [&str; 3] = ["dynamic", "stateful", "static"];

/// The text fixtures that are recurrent, or those that are not, each with its architecture.
pub fn fixtures(is_recurrent: bool) -> Vec<(String, &'static str)> {
    let names = fs::read_dir(fixture("", "")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let of_kind = |name: String| {
        let Model { graph, architecture, .. } = Model::new(&Gguf::open(model(&name).as_ref()).unwrap()).unwrap();
        let has_state = graph.nodes().any(|(_, node)| node.op.page_kind() == Some(PageKind::State));
        (has_state == is_recurrent).then_some((name, architecture))
    };
    let found = Vec::from_iter(names.filter(|name| name != "llama-lora").filter_map(of_kind));
    assert!(!found.is_empty());
    found
}

/// Compiled models go to the sandbox.
fn run(sandbox: &Sandbox, model: &str, flags: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = sandbox.command(&["run", model, "The ferry", "-n", "8", "--ignore-eos"]);
    command.args(flags.split_whitespace()).env("XDG_CACHE_HOME", sandbox.path("compiled"));
    output_of(command.env_remove("CHASKI_OPENVINO_NO_CACHE").envs(variables.iter().copied()), "")
}

#[test]
fn without_the_library_the_error_says_how_to_get_it() {
    let (sandbox, llama) = (Sandbox::new(), model("llama"));
    let with = |variables| run(&sandbox, &llama, "--device openvino", variables);
    with(&[("CHASKI_OPENVINO", "nowhere")]).refused(&["openvino:CPU is missing", "CHASKI_OPENVINO is nowhere"]);
    sandbox.write("libopenvino_c.so.1", "no library");
    with(&[("CHASKI_OPENVINO", ".")]).refused(&["libopenvino_c.so.1", "install OpenVINO"]);
    let output = run(&sandbox, &llama, "--device openvino -ngl 0", &[("CHASKI_OPENVINO", "nowhere")]);
    assert_eq!(output.text(), run(&sandbox, &llama, "--device cpu", &[]).text());
}

#[test]
fn wrong_settings_are_refused_with_the_choices() {
    let (sandbox, llama) = (Sandbox::new(), model("llama"));
    for (flags, words) in [
        ("--device openvino:TPU", "openvino[:CPU|GPU|NPU]"),
        ("--openvino-mode fast", "dynamic, stateful, static"),
        ("--openvino-requant Q4_K", "Q4_0_128"),
        ("--openvino-zero-points 8", "bias, integer"),
    ] {
        let output = run(&sandbox, &llama, flags, &[]);
        assert!(output.code == Some(2) && output.stderr.contains(words), "{output:?}");
    }
    run(&sandbox, &llama, "", &[("CHASKI_OPENVINO_MODE", "fast")]).refused(&["CHASKI_OPENVINO_MODE", "stateful"]);
    for flags in ["-ngl 1", "-nkvo"] {
        run(&sandbox, &llama, &format!("--device openvino {flags}"), &[]).refused(&["takes all layers and the cache"]);
    }
    let error = chaski::Model::load(&llama, &chaski::LoadOptions::new().openvino_requant("Q9")).unwrap_err();
    assert_eq!(error.kind(), chaski::ErrorKind::InvalidInput);
    assert!(run(&sandbox, &llama, "--device cpu --openvino-mode static", &[]).stderr.contains("no effect without"));
}

#[test]
#[ignore = "needs OpenVINO, and no NPU"]
fn its_devices_are_listed_and_what_they_cannot_do_is_one_line() {
    let (sandbox, llama) = (Sandbox::new(), model("llama"));
    let listed = sandbox.run(&["devices", "--json"]).json();
    let cpu = listed["devices"].as_array().unwrap().iter().find(|device| device["device"] == "openvino:CPU").unwrap();
    assert!(cpu["driver"].as_str().unwrap().starts_with("OpenVINO 20") && listed["auto"] != cpu["device"]);
    run(&sandbox, &llama, "--device openvino:npu", &[]).refused(&["NPU is missing", cpu["name"].as_str().unwrap()]);
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_recurrent_model_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for ((name, architecture), mode) in fixtures(true).into_iter().zip(MODES.into_iter().cycle()) {
        let output = run(&sandbox, &model(&name), &format!("--device openvino --openvino-mode {mode}"), &[]);
        output.refused(&[architecture, "OpenVINO cannot run a recurrent model", "--device cpu"]);
    }
}

#[test]
#[ignore = "needs OpenVINO from pip, in the environment of CHASKI_PYTHON"]
fn a_pip_install_is_found_through_the_python_on_the_path() {
    let (sandbox, llama, python) = (Sandbox::new(), model("llama"), std::env::var("CHASKI_PYTHON").unwrap());
    // What is in the working folder is not taken for it.
    fs::create_dir_all(sandbox.path("openvino/libs")).unwrap();
    ["openvino/__init__.py", "openvino/libs/libopenvino_c.so"].into_iter().for_each(|name| sandbox.write(name, ""));
    let with = |path| run(&sandbox, &llama, "--device openvino", &[("CHASKI_OPENVINO", ""), ("PATH", path)]);
    assert_eq!(with(python.rsplit_once('/').unwrap().0).text(), run(&sandbox, &llama, "--device cpu", &[]).text());
    with("/nowhere").refused(&["pip install openvino", "CHASKI_OPENVINO"]);
}

#[test]
#[ignore = "needs OpenVINO"]
#[cfg(target_os = "linux")]
fn compiled_models_are_kept_on_disk_and_compiled_again_if_anything_differs() {
    let (sandbox, llama) = (Sandbox::new(), model("llama"));
    let compile = |model: &str, flags: &str, variables: &[(&str, &str)]| {
        let output = run(&sandbox, model, &format!("--device openvino -c 64 -v {flags}"), variables);
        (output.stderr.matches("compiling a model").count(), output.text())
    };
    let reply = run(&sandbox, &llama, "--device cpu", &[]).text();
    for (mode, models) in MODES.into_iter().zip([1, 1, 2]) {
        for (threads, compiled) in [(2, models), (1, 0)] {
            assert_eq!(
                compile(&llama, &format!("--openvino-mode {mode} -t {threads}"), &[]),
                (compiled, reply.clone())
            );
        }
    }
    assert_eq!(compile(&llama, "--openvino-requant Q8_0_C", &[]).0, 1);
    assert_eq!(compile(&llama, "", &[("CHASKI_OPENVINO_NO_CACHE", "1")]).0, 1);
    for (name, compiled) in [("none", 0), ("blk.1.ffn_up.weight", 1), ("output_norm.weight", 1)] {
        sandbox.write_edited("edited.gguf", "llama", |_, tensors| {
            tensors.iter_mut().filter(|(info, _)| info.name() == name).for_each(|(_, bytes)| bytes[40] ^= 1);
        });
        assert_eq!(compile("edited.gguf", "", &[]).0, compiled, "{name}");
    }

    for entry in fs::read_dir(sandbox.path("compiled/chaski/openvino")).unwrap() {
        let (path, mut bytes) = entry.map(|entry| (entry.path(), fs::read(entry.path()).unwrap())).unwrap();
        bytes[1000] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    assert_eq!([(); 2].map(|()| compile(&llama, "", &[])), [(1, reply.clone()), (0, reply.clone())]);
    assert_eq!(compile(&llama, "", &[("XDG_CACHE_HOME", &llama)]), (1, reply));
}
