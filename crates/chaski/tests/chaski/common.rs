use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use chaski_gguf::{Gguf, Metadata, Tensor, TensorInfo, Writer};
use serde_json::Value;
use tempfile::TempDir;

pub const FIXTURES: [&str; 5] = ["llama", "llama-yarn", "qwen2", "qwen3", "gemma3"];

/// ChatML, for the fixtures of Qwen, which have its control tokens.
pub const TEMPLATE: &str = chaski_text::CHATML;

pub fn fixture(name: &str, file: &str) -> String {
    format!("{}/../../tests/fixtures/text/{name}/{file}", env!("CARGO_MANIFEST_DIR"))
}

pub fn model(name: &str) -> String {
    fixture(name, "model.gguf")
}

/// A file or folder among the fixtures of models that see or hear.
pub fn media_fixture(name: &str) -> String {
    format!("{}/../../tests/fixtures/media/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A mono WAV file at 16 kHz.
pub fn wav(samples: impl Iterator<Item = i16>) -> Vec<u8> {
    let data = Vec::from_iter(samples.flat_map(i16::to_le_bytes));
    let format = [16, 0x1_0001, 16_000, 32_000, 0x10_0002].map(u32::to_le_bytes).concat();
    let len = |header: u32| (header + data.len() as u32).to_le_bytes();
    [&b"RIFF"[..], &len(36), b"WAVEfmt ", &format, b"data", &len(0), &data].concat()
}

/// What transformers gives for a fixture.
pub struct Expected {
    pub prompt: Vec<u32>,
    pub tokens: Vec<u32>,
    pub top: Vec<Vec<(u32, f32)>>,
}

pub fn expected(name: &str) -> Expected {
    expected_in(&fixture(name, "expected.json"))
}

pub fn expected_in(path: &str) -> Expected {
    let json: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let steps =
        |field: &str| Value::from_iter(json["steps"].as_array().unwrap().iter().map(|step| step[field].clone()));
    Expected {
        prompt: serde_json::from_value(json["prompt"].clone()).unwrap(),
        tokens: serde_json::from_value(steps("token")).unwrap(),
        top: serde_json::from_value(steps("top")).unwrap(),
    }
}

/// A scratch folder, which is also the command's working folder and holds its cache.
pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("chaski tést ").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The command, kept off the network and away from the user's cache.
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chaski"));
        command.args(args).current_dir(self.0.path()).env("HF_HOME", self.path("cache")).env("HF_HUB_OFFLINE", "1");
        for variable in ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.pipe("", args)
    }

    pub fn pipe(&self, input: &str, args: &[&str]) -> Output {
        output_of(&mut self.command(args), input)
    }

    /// Writes a copy of a fixture with other metadata or tensors.
    pub fn write_edited(
        &self,
        name: &str,
        source: &str,
        edit: impl FnOnce(&mut Metadata, &mut Vec<(TensorInfo, Vec<u8>)>),
    ) {
        self.write_edited_file(name, &model(source), edit);
    }

    /// The same for any GGUF file.
    pub fn write_edited_file(
        &self,
        name: &str,
        path: &str,
        edit: impl FnOnce(&mut Metadata, &mut Vec<(TensorInfo, Vec<u8>)>),
    ) {
        let mut gguf = Gguf::open(Path::new(path)).unwrap();
        let read = |tensor: &Tensor| (TensorInfo::clone(tensor), tensor.read_rows(0..tensor.rows()).unwrap().to_vec());
        let mut tensors = gguf.tensors().map(read).collect();
        edit(&mut gguf.metadata, &mut tensors);
        let (infos, data): (Vec<_>, Vec<_>) = tensors.into_iter().unzip();
        let mut writer = Writer::new(File::create(self.path(name)).unwrap(), &gguf.metadata, &infos).unwrap();
        writer.write(&data.concat()).unwrap();
        writer.finish().unwrap();
    }

    /// Writes `chat.gguf`, a model with a chat template.
    pub fn with_chat_model() -> Self {
        let sandbox = Self::new();
        sandbox.write_edited("chat.gguf", "qwen3", |metadata, _| metadata.set("tokenizer.chat_template", TEMPLATE));
        sandbox
    }
}

pub fn output_of(command: &mut Command, input: &str) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code(), stdout, stderr }
}

impl Output {
    /// The standard output of a command that succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The command failed with exit code 1 and one line that has all these words.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count(), &*self.stdout), (Some(1), 1, ""), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {:?}", self.stderr);
    }
}

/// The figure that `chaski perplexity` printed.
pub fn perplexity(output: Output) -> f64 {
    output.text().strip_prefix("Final estimate: PPL = ").unwrap().split(' ').next().unwrap().parse().unwrap()
}
