//! Tests of conversion. `tools/make_convert_cases.py` writes the expectations in `convert/`.

mod adapters;
mod bad_input;
mod embedders;
mod families;
mod import;
pub mod multimodal;
mod output;
mod packed;
mod t5;
mod tokenizers;
mod whisper;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use chaski_gguf::{Gguf, Metadata};
use chaski_hub::convert::{self, Quantization};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::files::{files_in, fixture, write};

#[rustfmt::skip]
const FIXTURES: [&str; 17] = [
    "llama", "llama-yarn", "qwen2", "qwen3", "gemma3", "deepseek2", "deepseek2-lite", "gemma4", "gemma4-moe",
    "gpt-oss", "lfm2", "mistral3", "mixtral", "phi3", "qwen35", "qwen35moe", "qwen3moe",
];
const NAMED_EXPERTS: [&str; 3] = ["gate_proj", "up_proj", "down_proj"];
const WEIGHTS: &str = "model.safetensors";

type Tensors = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

/// What llama.cpp's converter made of a fixture.
fn reference(name: &str) -> Gguf {
    Gguf::open(&fixture(name).join("model.gguf")).unwrap()
}

fn converted(source: &Path, quantization: Option<Quantization>) -> convert::Result<Gguf> {
    let scratch = TempDir::new().unwrap();
    let target = scratch.path().join("out.gguf");
    let result = convert::convert(source, &target, quantization, &|_, _| {});
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), usize::from(result.is_ok()), "a stray file is left");
    result.map(|()| Gguf::read(std::sync::Arc::new(fs::read(target).unwrap())).unwrap())
}

#[track_caller]
fn assert_same_tensors(ours: &Gguf, theirs: &Gguf) {
    assert_eq!(ours.tensors().len(), theirs.tensors().len());
    for expected in theirs.tensors() {
        let found = ours.tensor(expected.name()).unwrap_or_else(|| panic!("{expected:?} is missing"));
        assert_eq!(found.shape(), expected.shape());
        // These are computed, with other precision or another `exp`.
        let is_computed = expected.name() == "rope_freqs.weight" || expected.name().ends_with(".ssm_a");
        let tolerance = if is_computed { 1e-6 } else { 0.0 };
        let mut pairs = found.dequantize().unwrap().into_iter().zip(expected.dequantize().unwrap());
        assert!(pairs.all(|(a, b)| (a - b).abs() <= tolerance * b.abs()), "{expected:?} differs");
    }
}

#[track_caller]
fn assert_one_line(error: convert::Error, file: &str, expected: &str) {
    let line = error.to_string();
    assert!(line.contains(&format!("{file}: ")) && line.contains(expected), "{line}");
    assert!(line.contains("; ") && !line.contains('\n'), "no way out, or not one line: {line}");
}

fn copy_folder(from: &Path, to: &Path) {
    files_in(from).iter().for_each(|(name, content)| write(&to.join(name), content));
}

/// A copy of a fixture's Hugging Face folder, to be changed.
struct Folder(TempDir);

impl Folder {
    fn of(name: &str) -> Self {
        Self::copy_of(&fixture(name).join("hf"))
    }

    fn copy_of(source: &Path) -> Self {
        let folder = Self(TempDir::with_prefix("mój model ").unwrap());
        copy_folder(source, folder.path());
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path().join(file), content).unwrap();
        self
    }

    fn remove(&self, file: &str) -> &Self {
        fs::remove_file(self.path().join(file)).unwrap();
        self
    }

    fn edit(&self, file: &str, change: impl FnOnce(&mut Value)) -> &Self {
        let mut content = serde_json::from_slice(&self.read(file)).unwrap();
        change(&mut content);
        self.write(file, content.to_string())
    }

    fn set(&self, file: &str, fields: Value) -> &Self {
        self.edit(file, |content| content.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone()))
    }

    fn tensors(&self) -> Tensors {
        self.tensors_in(WEIGHTS)
    }

    fn tensors_in(&self, file: &str) -> Tensors {
        let bytes = self.read(file);
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        tensors.map(|(name, view)| (name, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))).collect()
    }

    fn write_tensors(&self, file: &str, tensors: &Tensors) -> &Self {
        let views = tensors
            .iter()
            .map(|(name, (dtype, shape, data))| (name, TensorView::new(*dtype, shape.clone(), data).unwrap()));
        self.write(file, safetensors::serialize(views, None).unwrap())
    }

    fn edit_tensors(&self, change: impl FnOnce(&mut Tensors)) -> &Self {
        let mut tensors = self.tensors();
        change(&mut tensors);
        self.write_tensors(WEIGHTS, &tensors)
    }

    fn rename(&self, change: impl Fn(&str) -> String) -> &Self {
        self.write_tensors(WEIGHTS, &self.tensors().into_iter().map(|(name, data)| (change(&name), data)).collect())
    }

    /// Deals the tensors out to `shard-0.safetensors` and `shard-1.safetensors`.
    fn shard(&self) -> &Self {
        let (mut shards, mut map) = ([Tensors::new(), Tensors::new()], json!({}));
        for (index, (name, tensor)) in self.tensors().into_iter().enumerate() {
            map[&name] = format!("shard-{}.safetensors", index % 2).into();
            shards[index % 2].insert(name, tensor);
        }
        self.write_tensors("shard-0.safetensors", &shards[0]).write_tensors("shard-1.safetensors", &shards[1]);
        self.remove(WEIGHTS).write("model.safetensors.index.json", json!({"weight_map": map}).to_string())
    }

    fn import(&self) -> Gguf {
        converted(self.path(), None).unwrap()
    }

    fn metadata(&self) -> Metadata {
        self.import().metadata
    }

    #[track_caller]
    fn assert_refused(&self, file: &str, expected: &str) {
        assert_one_line(converted(self.path(), Some(Quantization::Q8_0)).unwrap_err(), file, expected);
    }

    /// Refused even without the weights.
    #[track_caller]
    fn assert_unsupported(&self, file: &str, expected: &str) {
        self.assert_refused(file, expected);
        assert_one_line(convert::check_supported(self.remove(WEIGHTS).path()).unwrap_err(), file, expected);
    }
}
