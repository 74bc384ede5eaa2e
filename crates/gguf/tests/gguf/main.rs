//! Tests of the container and the block types. `tools/make_block_vectors.py` writes the files in `data`.

mod bad_files;
mod blocks;
mod container;
mod split;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chaski_gguf::{Gguf, Metadata, Result, TensorInfo, Writer};
use proptest::test_runner::{Config, RngSeed};

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gguf/data").join(name)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A file whose tensor data is `data`, handed to the writer in pieces of `piece_len`.
fn write(metadata: &Metadata, tensors: &[TensorInfo], data: &[u8], piece_len: usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), metadata, tensors).unwrap();
    data.chunks(piece_len).for_each(|piece| writer.write(piece).unwrap());
    writer.finish().unwrap()
}

fn read(bytes: &[u8]) -> Result<Gguf> {
    Gguf::read(Arc::new(bytes.to_vec()))
}
