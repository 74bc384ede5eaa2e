//! What files make of models and projectors, on edited copies of the tiny ones.

mod adapters;
mod damage;
mod families;
mod layouts;
mod projectors;
mod settings;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chaski_gguf::{BlockType, Gguf, Metadata, Tensor, TensorInfo, Writer};
use chaski_graph::{CacheType, CacheTypes, Interpreter};
use chaski_models::{Model, Result};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

/// With a cache that does not round.
fn interpreter(model: Model) -> Interpreter {
    Interpreter::new(model.graph, CacheTypes { keys: CacheType::F32, values: CacheType::F32 })
}

#[derive(Clone)]
struct File {
    metadata: Metadata,
    tensors: Vec<(TensorInfo, Vec<u8>)>,
}

impl File {
    fn open(name: &str) -> Self {
        Self::at(&format!("embed/{name}/model.gguf"))
    }

    fn text(name: &str) -> Self {
        Self::at(&format!("text/{name}/model.gguf"))
    }

    fn at(path: &str) -> Self {
        let gguf = Gguf::open(&fixture(path)).unwrap();
        let read = |tensor: &Tensor| (TensorInfo::clone(tensor), tensor.read_rows(0..tensor.rows()).unwrap().to_vec());
        Self { tensors: gguf.tensors().map(read).collect(), metadata: gguf.metadata }
    }

    fn set(mut self, key: &str, value: impl Into<chaski_gguf::Value>) -> Self {
        self.metadata.set(key, value);
        self
    }

    /// The full name of one of the architecture's settings.
    fn key(&self, setting: &str) -> String {
        format!("{}.{setting}", self.metadata.get::<&str>("general.architecture").unwrap())
    }

    fn with(self, setting: &str, value: impl Into<chaski_gguf::Value>) -> Self {
        let key = self.key(setting);
        self.set(&key, value)
    }

    fn unset(mut self, setting: &str) -> Self {
        self.metadata.remove(&self.key(setting));
        self
    }

    /// With its settings under another architecture.
    fn called(self, architecture: &str) -> Self {
        let (prefix, old) = (self.key(""), self.metadata.clone());
        let settings = old.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value.clone())));
        settings.fold(self.set("general.architecture", architecture), |file, (key, value)| file.with(key, value))
    }

    fn without(mut self, prefix: &str) -> Self {
        self.tensors.retain(|(info, _)| !info.name().starts_with(prefix));
        self
    }

    fn with_zeros(self, name: &str, shape: &[usize]) -> Self {
        let (mut file, info) = (self.without(name), TensorInfo::new(name, shape.to_vec(), BlockType::F32).unwrap());
        file.tensors.push((info.clone(), vec![0; info.bytes()]));
        file
    }

    fn with_values(self, name: &str, shape: &[usize], block_type: BlockType, values: &[f32]) -> Self {
        let (mut file, info) = (self.without(name), TensorInfo::new(name, shape.to_vec(), block_type).unwrap());
        let mut bytes = vec![0; info.bytes()];
        block_type.quantize(values, &mut bytes);
        file.tensors.push((info, bytes));
        file
    }

    fn with_floats(self, name: &str, shape: &[usize], values: &[f32]) -> Self {
        self.with_values(name, shape, BlockType::F32, values)
    }

    fn renamed(mut self, from: &str, to: &str) -> Self {
        let (shape, values) = self.take_floats(from);
        self.with_floats(to, &shape, &values)
    }

    /// Removes a tensor, and gives its shape and values.
    fn take_floats(&mut self, name: &str) -> (Vec<usize>, Vec<f32>) {
        let info = self.tensors.iter().find(|(info, _)| info.name() == name).unwrap().0.clone();
        let mut values = vec![0.0; info.elements()];
        info.block_type().dequantize(&self.take(name), &mut values);
        (info.shape().to_vec(), values)
    }

    /// Those of the tensors' names that end so.
    fn names(&self, end: &str) -> Vec<String> {
        self.tensors.iter().map(|(info, _)| info.name().to_owned()).filter(|name| name.ends_with(end)).collect()
    }

    /// Divides each of a tensor's matrices by a factor of its own, and keeps those beside it, as NVFP4 and FP8 files do.
    fn with_scales_apart(mut self, name: &str) -> Self {
        let ((shape, mut values), stem) = (self.take_floats(name), name.strip_suffix(".weight").unwrap());
        let scales =
            Vec::from_iter((0..*shape.get(2).unwrap_or(&1)).map(|index| 0.01 * (name.len() + 9 * index) as f32));
        values.iter_mut().enumerate().for_each(|(at, x)| *x /= scales[at / (shape[0] * shape[1])]);
        let file =
            self.with_floats(name, &shape, &values).with_floats(&format!("{stem}.scale"), &[scales.len()], &scales);
        file.with_zeros(&format!("{stem}.input_scale"), &[scales.len()])
    }

    fn take(&mut self, name: &str) -> Vec<u8> {
        self.tensors.remove(self.tensors.iter().position(|(info, _)| info.name() == name).unwrap()).1
    }

    fn model(self) -> Result<Model> {
        Model::new(&self.gguf())
    }

    fn gguf(self) -> Gguf {
        let (infos, data): (Vec<_>, Vec<_>) = self.tensors.into_iter().unzip();
        let mut writer = Writer::new(Vec::new(), &self.metadata, &infos).unwrap();
        writer.write(&data.concat()).unwrap();
        Gguf::read(Arc::new(writer.finish().unwrap())).unwrap()
    }

    #[track_caller]
    fn assert_refused(self, cause: &str) {
        let error = self.model().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
