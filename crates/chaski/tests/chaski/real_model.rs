//! Real weights from the hub. They are kept in the user's Hugging Face cache.

use std::path::Path;
use std::process::Command;

use chaski_cpu::Isa;

use crate::common::{Output, fixture, output_of, perplexity};
use crate::fixtures::assert_same_bits;
use crate::openvino::MODES;

const SMALL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn chaski(args: &[&str]) -> Output {
    output_of(Command::new(env!("CARGO_BIN_EXE_chaski")).args(args), "")
}

#[test]
#[ignore = "needs a download of 730 MB from huggingface.co"]
fn the_command_in_the_readme_answers() {
    let ask = ["run", "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0", "What is the capital of France?"];
    let answer = chaski(&ask).text();
    assert!(answer.contains("Paris"), "{answer}");
    assert_eq!(chaski(&[&ask[..], &["--offline", "-t", "1", "-ub", "7"]].concat()).text(), answer);
}

#[test]
#[ignore = "needs a download of 270 MB from huggingface.co"]
fn a_real_model_gives_the_reply_of_transformers() {
    // From `generate` with `do_sample=False`, in f32.
    let reply = chaski(&["run", SMALL, "Why is the sky blue?", "--temp", "0", "-n", "32"]).text();
    assert_eq!(
        reply,
        "The sky is blue because of a process called Rayleigh scattering. This is the scattering of light by tiny \
         particles in the atmosphere, specifically nitrogen and oxygen molecules.\n"
    );
}

#[test]
#[ignore = "needs a download of 270 MB from huggingface.co, an OpenCL driver, and a Vulkan, Metal or DX12 driver"]
fn a_real_model_chats_on_gpus() {
    for device in ["opencl", "webgpu"] {
        let ask = ["run", &format!("{SMALL}:Q4_K_M"), "What is the capital of France?", "--temp", "0", "-n", "7"];
        let reply = chaski(&[&ask[..], &["--device", device, "-ngl", "all"]].concat()).text();
        assert_eq!(reply, "The capital of France is Paris.\n", "{device}");
    }
}

#[test]
#[ignore = "needs a download of 270 MB from huggingface.co, OpenVINO, and Debian's copy of the GPL"]
fn a_real_model_chats_on_openvino_with_the_perplexity_of_the_cpu() {
    // On a few hundred tokens, the mere rounding of inputs moves perplexity by more than 1%.
    let text = ["-f", "/usr/share/common-licenses/GPL-3", "-c", "384", "--chunks", "12"];
    for (quantization, mode) in ["Q4_0", "Q4_K_M", "Q8_0"].into_iter().zip(MODES) {
        let model = format!("{SMALL}:{quantization}");
        let ask = ["run", &model, "What is the capital of France?", "--temp", "0", "-n", "7", "-c", "64"];
        assert_eq!(
            chaski(&[&ask[..], &["--device", "openvino", "--openvino-mode", mode]].concat()).text(),
            "The capital of France is Paris.\n",
            "{model}"
        );
        let score = |flags: &[&str]| perplexity(chaski(&[&["perplexity", &model][..], &text, flags].concat()));
        let (found, expected) = (score(&["--device", "openvino"]), score(&["--device", "cpu"]));
        println!("{model}: {found}, and {expected} on the CPU");
        assert!((found / expected - 1.0).abs() < 0.01, "{model}: {found} instead of {expected}");
    }
}

#[test]
#[ignore = "needs a download of 270 MB from huggingface.co"]
fn a_real_model_has_the_perplexity_that_llama_cpp_finds() {
    // From `llama-perplexity -c 64 -f tests/fixtures/prose.txt`, on the files that llama.cpp makes. The Q8_0 one was
    // widened to F32 first: on so short a text, llama.cpp's own rounding of inputs gives 20.11 to 20.34 by its settings.
    for (quantization, theirs) in [("F16", 20.1189), ("Q8_0", 20.2060)] {
        let (model, text) = (format!("{SMALL}:{quantization}"), fixture("..", "prose.txt"));
        let ours = perplexity(chaski(&["perplexity", &model, "-f", &text, "-c", "64"]));
        assert!((ours / theirs - 1.0).abs() < 0.01, "{quantization}: {ours} instead of {theirs}");
    }
}

#[test]
#[ignore = "needs a download of 270 MB from huggingface.co"]
fn threads_and_chunks_do_not_change_a_bit_of_a_real_model() {
    let path = chaski(&["pull", &format!("{SMALL}:Q4_K_M")]).text();
    let prompt = Vec::from_iter((0..270).map(|index| index * 7919 % 49152));
    assert_same_bits(Path::new(path.trim()), &Isa::available()[..1], &prompt);
}
