//! The crate against Pillow, transformers and ffmpeg. `tools/make_media_cases.py` writes the data.

mod audio;
mod bad_input;
mod images;
mod mel;
mod remote;
mod resize;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;

const MINUTE: Duration = Duration::from_secs(60);

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/media/data")
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(name)).unwrap()
}

fn cases<Case: DeserializeOwned>(name: &str) -> Vec<Case> {
    serde_json::from_slice(&file(name)).unwrap()
}

/// The bytes of an array that a case refers to.
fn expected(range: &Range<usize>) -> Vec<u8> {
    file("expected.bin")[range.clone()].to_vec()
}

/// The mean and the largest absolute difference.
fn differences(a: &[f32], b: &[f32]) -> (f32, f32) {
    assert_eq!(a.len(), b.len());
    let each = || a.iter().zip(b).map(|(&a, &b)| (a - b).abs());
    (each().sum::<f32>() / a.len() as f32, each().fold(0.0, f32::max))
}

/// A mono WAV file of floats.
fn wav(rate: u32, samples: &[f32]) -> Vec<u8> {
    let data: Vec<u8> = samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
    let [whole_len, rate, byte_rate, len] =
        [data.len() as u32 + 36, rate, rate.wrapping_mul(4), data.len() as u32].map(u32::to_le_bytes);
    [b"RIFF", &whole_len[..], b"WAVEfmt \x10\0\0\0\x03\0\x01\0", &rate, &byte_rate, b"\x04\0\x20\0data", &len, &data]
        .concat()
}
