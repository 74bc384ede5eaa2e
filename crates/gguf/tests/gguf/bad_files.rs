use chaski_gguf::{BlockType, Gguf, Metadata, TensorInfo};
use proptest::prelude::*;

use crate::{read, seeded, write};

/// A file that ends with the last byte of its last tensor.
fn sample() -> Vec<u8> {
    let mut metadata = Metadata::default();
    metadata.set("general.alignment", 32u32);
    metadata.set("words", vec!["one".to_owned(), "two".to_owned()]);
    metadata.set("wordz", 1u8);
    let tensors = [("first", vec![32, 2], BlockType::Q8_0), ("final", vec![8], BlockType::F32)];
    let tensors = tensors.map(|(name, shape, block_type)| TensorInfo::new(name, shape, block_type).unwrap());
    write(&metadata, &tensors, &[1; 100], 100)
}

/// The sample with `patch` written `distance` bytes after the start of `landmark`.
fn patched(landmark: &str, distance: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = sample();
    let start = bytes.windows(landmark.len()).position(|window| window == landmark.as_bytes()).unwrap();
    bytes[start + distance..][..patch.len()].copy_from_slice(patch);
    bytes
}

#[track_caller]
fn assert_refused(bytes: &[u8], expected: &str) {
    let message = read(bytes).unwrap_err().to_string();
    assert!(message.contains(expected) && !message.contains('\n'), "{message}");
}

#[test]
fn a_file_cut_at_any_length_is_refused() {
    let bytes = sample();
    read(&bytes).unwrap();
    for len in 0..bytes.len() {
        assert_refused(&bytes[..len], if len < 4 { "not a GGUF file" } else { "truncated" });
    }
}

#[test]
fn foreign_files_are_refused() {
    assert_refused(b"<!DOCTYPE html>\n<html>", "starts with \"<!DOCTYPE html>\\n\"");
    assert_refused(&patched("GGUF", 4, &1u32.to_le_bytes()), "version 1 ");
    assert_refused(&patched("GGUF", 4, &3u32.to_be_bytes()), "little-endian");
}

#[test]
fn an_empty_file_and_a_folder_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().join("empty.gguf");
    std::fs::write(&empty, "").unwrap();
    assert!(Gguf::open(&empty).unwrap_err().to_string().contains("not a GGUF file"));
    assert!(Gguf::open(folder.path()).unwrap_err().to_string().contains("is a directory"));
}

#[test]
fn huge_counts_and_offsets_are_refused() {
    for huge in [1u64 << 32, 1 << 62, u64::MAX].map(u64::to_le_bytes) {
        assert_refused(&patched("GGUF", 8, &huge), "the tensor count");
        assert_refused(&patched("GGUF", 16, &huge), "the metadata count");
        assert_refused(&patched("GGUF", 24, &huge), "a string's length");
        assert_refused(&patched("words", 13, &huge), "an array's length");
        assert_refused(&patched("first", 17, &huge), "tensor \"first\"");
        assert_refused(&patched("first", 29, &huge), "tensor \"first\" goes past the end");
    }
}

#[test]
fn impossible_entries_are_named() {
    assert_refused(&patched("general.alignment", 21, &[0]), "the alignment 0");
    assert_refused(&patched("words", 5, &[99]), "unknown type 99");
    assert_refused(&patched("wordz", 0, b"words"), "key \"words\" appears twice");
    assert_refused(&patched("final", 0, b"first"), "tensor \"first\" appears twice");
    assert_refused(&patched("first", 5, &[5]), "5 dimensions");
    assert_refused(&patched("first", 9, &[31]), "not whole Q8_0 blocks");
    assert_refused(&patched("first", 25, &[15]), "unsupported type Q8_K");
    assert_refused(&patched("first", 25, &[200]), "unsupported type number 200");
}

#[test]
fn endless_nesting_is_refused() {
    let mut bytes = patched("general.alignment", 17, &[9])[..24 + 8 + 17 + 4].to_vec();
    bytes.extend([9, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0].repeat(100_000));
    assert_refused(&bytes, "nested");
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn a_mutated_file_is_refused_in_one_line_or_can_be_read(
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..16u8, any::<u8>()]), 1..4),
    ) {
        let mut bytes = sample();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        match read(&bytes).and_then(|gguf| Gguf::join(vec![gguf])) {
            Ok(gguf) => {
                for tensor in gguf.tensors() {
                    prop_assert_eq!(tensor.dequantize().unwrap().len(), tensor.elements());
                }
            }
            Err(error) => prop_assert!(!error.to_string().contains('\n'), "{}", error),
        }
    }
}
