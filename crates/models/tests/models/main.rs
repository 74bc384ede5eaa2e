//! What files make of models and projectors, on edited copies of the tiny ones.

mod adapters;
mod families;
mod projectors;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chaski_gguf::{BlockType, Gguf, Metadata, Tensor, TensorInfo, Writer};
use chaski_models::{Model, Result};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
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

    fn at(path: &str) -> Self {
        let gguf = Gguf::open(&fixture(path)).unwrap();
        let read = |tensor: &Tensor| (TensorInfo::clone(tensor), tensor.read_rows(0..tensor.rows()).unwrap().to_vec());
        Self { tensors: gguf.tensors().map(read).collect(), metadata: gguf.metadata }
    }

    fn set(mut self, key: &str, value: impl Into<chaski_gguf::Value>) -> Self {
        self.metadata.set(key, value);
        self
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
