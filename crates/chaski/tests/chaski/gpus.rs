//! Choosing a GPU, and what goes wrong with one. `.ci/gpu` runs the other tests on GPUs too.

#[cfg(target_os = "linux")]
use std::fs;
use std::process::Command;

use chaski_gguf::Gguf;
use chaski_graph::Op;
use chaski_models::Model;
use serde_json::Value;

use crate::common::{Output, Sandbox, model, output_of};

pub const APIS: [&str; 2] = ["opencl", "webgpu"];

/// The flags that put all of a model's layers on each API, half of them, one, and all but any experts. Each comes with
/// what the log then says.
pub fn placements(path: &str) -> Vec<(String, [String; 2])> {
    let graph = Model::new(&Gguf::open(path.as_ref()).unwrap()).unwrap().graph;
    let all = graph.layer_starts().len();
    let some = |layers: usize| (layers.to_string(), format!(") for {layers} of {all} layers,"));
    let mut shares = vec![(all.to_string(), "),".to_owned()), some(all / 2), some(1)];
    shares.dedup();
    let mixtures = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Experts { .. })).count();
    if mixtures > 0 {
        shares.push(("all --cpu-moe".to_owned(), format!("), without the experts of {mixtures} of its layers,")));
    }
    let on = |api| {
        let placement =
            move |(layers, share)| (format!("--device {api} -ngl {layers}"), [format!(" on {api}:0 ("), share]);
        shares.iter().cloned().map(placement)
    };
    APIS.into_iter().flat_map(on).collect()
}

fn command(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(args);
    command.env_remove("CHASKI_DEVICE").env_remove("CHASKI_GPU_LAYERS");
    command
}

/// As on a machine that has no driver.
#[cfg(target_os = "linux")]
fn without_drivers(args: &[&str]) -> Output {
    let sandbox = Sandbox::new();
    let hidden = ["OCL_ICD_VENDORS", "VK_ICD_FILENAMES", "VK_DRIVER_FILES", "CHASKI_OPENVINO"]
        .map(|name| (name, sandbox.path("none")));
    output_of(command(&sandbox, args).envs(hidden).env("WGPU_BACKEND", "vulkan"), "")
}

fn run(model: &str, flags: &str) -> Vec<String> {
    let args = ["run", model, "The ferry", "-n", "24", "--ignore-eos"].into_iter().chain(flags.split_whitespace());
    args.map(str::to_owned).collect()
}

fn with_drivers(args: &[String], variables: &[(&str, &str)]) -> Output {
    let args = Vec::from_iter(args.iter().map(String::as_str));
    output_of(command(&Sandbox::new(), &args).envs(variables.iter().copied()), "")
}

#[test]
#[cfg(target_os = "linux")]
fn without_drivers_the_cpu_is_all_there_is() {
    let listed = without_drivers(&["devices", "--json"]).json();
    assert_eq!((&listed["auto"], listed["devices"].as_array().unwrap().len()), (&"cpu".into(), 1));
    let table = without_drivers(&["devices"]).text();
    assert!(table.starts_with("cpu ") && table.contains("portable") && table.ends_with("takes cpu.\n"), "{table}");

    let llama = model("llama");
    let run = |flags: &[&str]| without_drivers(&[&["run", &llama, "Hi", "-n", "4", "--temp", "0"], flags].concat());
    let (plain, counted) = (run(&[]), run(&["-ngl", "99"]));
    assert!(!plain.stderr.contains("GPU") && counted.stderr.contains("no GPU was found"), "{plain:?} {counted:?}");
    assert_eq!(plain.text(), counted.text());
    for api in APIS {
        assert!(listed["missing"][api].as_str().unwrap().contains("install your GPU's"));
        run(&["--device", api]).refused(&[&format!("the device {api} is missing"), "install your GPU's"]);
        without_drivers(&["test-backend-ops", "--device", api]).refused(&[api, "is missing"]);
    }
}

#[test]
fn a_wrong_device_or_count_is_refused_with_the_choices() {
    let llama = model("llama");
    for (flags, words) in [("--device cuda", "opencl[:N]"), ("-ngl some", "a number of layers")] {
        let output = with_drivers(&run(&llama, flags), &[]);
        assert!(output.code == Some(2) && output.stderr.contains(words), "{output:?}");
    }
    with_drivers(&run(&llama, ""), &[("CHASKI_DEVICE", "cuda")]).refused(&["CHASKI_DEVICE", "\"cuda\" is no device"]);
    let error = chaski::Model::load(llama, &chaski::LoadOptions::new().device("cuda")).unwrap_err();
    assert_eq!(error.kind(), chaski::ErrorKind::InvalidInput);
}

#[test]
#[ignore = "needs PoCL and lavapipe, and no real GPU"]
fn software_devices_are_listed_and_never_taken_unasked() {
    let listed = with_drivers(&["devices", "--json", "--bandwidth"].map(str::to_owned), &[]).json();
    assert_eq!(listed["auto"], "cpu");
    let llama = model("llama");
    for api in APIS {
        let is_it = |device: &&Value| device["device"] == format!("{api}:0");
        let device = listed["devices"].as_array().unwrap().iter().find(is_it).unwrap();
        assert!(
            device["kind"] == "software"
                && device["memory"].as_u64() > Some(0)
                && device["bandwidth"].as_f64() > Some(0.0)
        );
        let name = device["name"].as_str().unwrap();
        with_drivers(&run(&llama, &format!("--device {api}:9")), &[]).refused(&["is missing", name]);
        let log = with_drivers(&run(&llama, &format!("--device {api} -ngl 1 -v")), &[]).stderr;
        assert!(log.contains(&format!("{api}:0 ({name}) for 1 of 2 layers")), "{log}");
    }
    let bench = ["bench", &llama, "-p", "0", "-n", "1", "-r", "1", "-o", "json", "-dev", "opencl", "-ngl", "0,1,99"];
    let rows = with_drivers(&bench.map(str::to_owned), &[]).json();
    let [none, one, all] = [0, 1, 2].map(|row| rows[row]["backends"].as_str().unwrap());
    assert!(none.starts_with("CPU") && one.ends_with("1 of 2 layers") && one.starts_with(all), "{rows}");
    let unasked = with_drivers(&run(&llama, "-v"), &[]).stderr;
    assert!(unasked.contains("CPU (") && unasked.lines().all(|line| !line.starts_with("error")), "{unasked}");
}

/// A bias above zero needs all logits, and one so small changes none.
#[test]
#[ignore = "needs an OpenCL driver and a Vulkan, Metal or DX12 driver"]
fn selecting_on_the_device_changes_no_token() {
    for api in APIS {
        for sampling in
            ["--temp 0", "--seed 3 --temp 2", "--seed 4 --temp 3 --top-k 3", "--seed 5 --top-k 9999 --min-p 0"]
        {
            let reply =
                |more| with_drivers(&run(&model("gemma3"), &format!("--device {api} {sampling} {more}")), &[]).text();
            assert_eq!(reply(""), reply("--logit-bias 7+1e-30"), "{api} {sampling}");
        }
    }
}

#[test]
#[ignore = "needs PoCL and lavapipe"]
fn a_model_that_does_not_fit_or_a_kernel_that_does_not_build_is_one_line() {
    let sandbox = Sandbox::new();
    let (llama, cache) = (model("llama"), sandbox.path("kernels").display().to_string());
    for api in APIS {
        let output = with_drivers(&run(&llama, &format!("--device {api} -ngl 99 -c 1000000000")), &[]);
        output.refused(&["not of 1000000000", "lower -c"]);
    }
    let broken = [("POCL_EXTRA_BUILD_FLAGS", "-Dsync=1"), ("XDG_CACHE_HOME", &cache)];
    let output = with_drivers(&run(&llama, "--device opencl"), &broken);
    assert!(output.code == Some(1) && output.stderr.contains("the kernel embed does not build on"), "{output:?}");
}

#[test]
#[ignore = "needs an OpenCL driver"]
#[cfg(target_os = "linux")]
fn opencl_programs_are_kept_on_disk_and_built_again_if_damaged() {
    let sandbox = Sandbox::new();
    let test = || {
        output_of(
            sandbox
                .command(&["test-backend-ops", "-b", "opencl", "-o", "pool"])
                .env("XDG_CACHE_HOME", sandbox.path("cache")),
            "",
        )
    };
    let files = || {
        let paths = fs::read_dir(sandbox.path("cache/chaski/opencl")).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeMap::from_iter(
            paths.map(|path| (path.clone(), path.metadata().unwrap().modified().unwrap())),
        )
    };
    let (table, first) = (test().text(), files());
    assert_eq!((first.len(), test().text(), files()), (2, table.clone(), first.clone()));
    first.keys().for_each(|path| fs::write(path, &fs::read(path).unwrap()[..100]).unwrap());
    assert_eq!(test().text(), table);
    assert!(first.keys().all(|path| path.metadata().unwrap().len() > 100));
}
