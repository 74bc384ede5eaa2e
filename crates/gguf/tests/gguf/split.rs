use std::fs;

use chaski_gguf::{Gguf, split_names};
use tempfile::TempDir;

use crate::data;

const PARTS: [&str; 3] = ["split-00001-of-00003.gguf", "split-00002-of-00003.gguf", "split-00003-of-00003.gguf"];

fn copy() -> TempDir {
    let folder = TempDir::new().unwrap();
    for part in PARTS {
        fs::copy(data(part), folder.path().join(part)).unwrap();
    }
    folder
}

#[track_caller]
fn assert_refused(folder: &TempDir, name: &str, expected: &str) {
    let message = Gguf::open(&folder.path().join(name)).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn any_part_opens_the_whole() {
    for part in PARTS {
        let gguf = Gguf::open(&data(part)).unwrap();
        assert_eq!(gguf.tensors().map(|tensor| tensor.name()).collect::<Vec<_>>(), ["t0", "t1", "t2"]);
        assert_eq!(gguf.tensor("t2").unwrap().dequantize_rows(1..2).unwrap(), [23.0, 24.0, 25.0]);
        assert_eq!(gguf.metadata.get::<&str>("general.architecture").unwrap(), "test");
        assert!(gguf.metadata.iter().all(|(key, _)| !key.starts_with("split.")));
    }
}

#[test]
fn a_missing_truncated_or_misplaced_part_is_named() {
    let folder = copy();
    let last = folder.path().join(PARTS[2]);
    fs::remove_file(&last).unwrap();
    assert_refused(&folder, PARTS[0], "part split-00003-of-00003.gguf is missing");
    fs::write(&last, &fs::read(data(PARTS[2])).unwrap()[..50]).unwrap();
    assert_refused(&folder, PARTS[0], "part split-00003-of-00003.gguf: ");
    fs::copy(data(PARTS[1]), &last).unwrap();
    assert_refused(&folder, PARTS[0], "part 2 of 3 was given as part 3 of 3");
}

#[test]
fn a_renamed_part_is_not_taken_for_the_whole() {
    let folder = copy();
    fs::rename(folder.path().join(PARTS[0]), folder.path().join("model.gguf")).unwrap();
    assert_refused(&folder, "model.gguf", "under their original names");
}

#[test]
fn a_whole_file_may_be_named_like_a_part() {
    let folder = TempDir::new().unwrap();
    fs::copy(data("blocks.gguf"), folder.path().join(PARTS[0])).unwrap();
    assert!(Gguf::open(&folder.path().join(PARTS[0])).unwrap().tensor("weights").is_some());
}

#[test]
fn only_the_standard_ending_names_parts() {
    assert_eq!(split_names(PARTS[1]).unwrap(), PARTS);
    for name in ["m.gguf", "m-1-of-3.gguf", "m-00000-of-00003.gguf", "m-00004-of-00003.gguf", "m-00001-of-00003.bin"] {
        assert_eq!(split_names(name), None, "{name}");
    }
}
