use std::sync::Mutex;

use chaski_gguf::{BlockType, TensorInfo, Writer};

use super::*;

#[test]
fn types_are_parsed_in_any_case() {
    for quantization in Quantization::ALL {
        assert_eq!(quantization.to_string().to_lowercase().parse(), Ok(quantization));
    }
    let message = "Q3".parse::<Quantization>().unwrap_err().to_string();
    assert!(message.contains("\"Q3\"") && message.contains("Q4_0, Q4_K_M"), "{message}");
}

#[test]
fn each_tensor_gets_the_type_that_llama_quantize_gives_it() {
    for table in include_str!("mixes.txt").split("\n\n") {
        let lines: Vec<Vec<_>> = table.lines().map(|line| line.split(' ').collect()).collect();
        let (heading, tensors) = lines.split_first().unwrap();
        let shape = |line: &[&str]| line[1].split('x').map(|len| len.parse().unwrap()).collect();
        let infos = Vec::from_iter(tensors.iter().map(|t| TensorInfo::new(t[0], shape(t), BlockType::F32).unwrap()));
        let mut metadata = Metadata::default();
        metadata.set("general.architecture", "llama");
        metadata.set("llama.attention.head_count", 2u32);
        metadata.set("llama.attention.head_count_kv", 1u32);
        metadata.set("llama.expert_count", heading[1].parse::<u32>().unwrap());
        let source = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(source.as_file(), &metadata, &infos).unwrap();
        writer.write(&vec![0; infos.iter().map(TensorInfo::bytes).sum()]).unwrap();
        writer.finish().unwrap();

        for (column, label) in heading.iter().enumerate().skip(2) {
            let (name, file_type) = label.split_once('=').unwrap();
            let gguf = converted(source.path(), Some(name.parse().unwrap())).unwrap();
            assert_eq!(gguf.metadata.get::<u32>("general.file_type").unwrap().to_string(), file_type);
            for line in tensors {
                let tensor = gguf.tensor(line[0]).unwrap();
                assert_eq!(tensor.block_type().to_string(), line[column], "{tensor:?} in {name}");
            }
        }
    }
}

#[test]
fn a_folder_and_its_gguf_quantize_alike_and_stay_close() {
    let original = reference("llama-yarn");
    for quantization in Quantization::ALL {
        let gguf = converted(&fixture("llama-yarn").join("model.gguf"), Some(quantization)).unwrap();
        assert_same_tensors(&converted(&fixture("llama-yarn").join("hf"), Some(quantization)).unwrap(), &gguf);
        for tensor in original.tensors() {
            let (exact, found) = (tensor.dequantize().unwrap(), gguf.tensor(tensor.name()).unwrap());
            let bits = found.block_type().coding().map_or(16, |coding| coding.bits);
            let step = 2.0 * exact.iter().fold(0.0, |most, x| x.abs().max(most)) / (1 << bits) as f32;
            let mut pairs = exact.iter().zip(found.dequantize().unwrap());
            assert!(pairs.all(|(a, b)| (a - b).abs() <= step), "{found:?}");
        }
    }
}

#[test]
fn without_a_type_a_gguf_is_copied_and_its_parts_are_joined() {
    let split = Path::new(env!("CARGO_MANIFEST_DIR")).join("../gguf/tests/gguf/data/split-00002-of-00003.gguf");
    for source in [fixture("qwen3").join("model.gguf"), split] {
        let (copy, original) = (converted(&source, None).unwrap(), Gguf::open(&source).unwrap());
        assert_same_tensors(&copy, &original);
        assert!(copy.metadata == original.metadata);
    }
}

#[test]
fn the_target_is_replaced_only_after_progress_reaches_the_total() {
    let folder = Folder::of("gemma3");
    let target = folder.write("out.gguf", "older").path().join("out.gguf");
    let reports = Mutex::new(Vec::new());
    let report = |done, total| {
        assert_eq!(folder.read("out.gguf"), b"older");
        reports.lock().unwrap().push((done, total));
    };
    convert::convert(folder.path(), &target, Some(Quantization::Q4_0), &report).unwrap();
    let total = Gguf::open(&target).unwrap().tensors().map(|tensor| tensor.bytes() as u64).sum();
    let reports = reports.into_inner().unwrap();
    assert!(reports.is_sorted() && reports[0] == (0, total) && reports.last() == Some(&(total, total)), "{reports:?}");

    let ordinary = folder.write("ordinary", "").path().join("ordinary");
    assert_eq!(fs::metadata(target).unwrap().permissions(), fs::metadata(ordinary).unwrap().permissions());
}

#[test]
fn a_conversion_clears_up_after_killed_ones_but_not_running_ones() {
    let (scratch, source) = (TempDir::new().unwrap(), fixture("llama/hf"));
    for name in ["chaski-abc123.partial", "chaski-my-own.partial"] {
        write(&scratch.path().join(name), b"GGUF");
    }
    let meanwhile = |_, _| convert::convert(&source, &scratch.path().join("b.gguf"), None, &|_, _| {}).unwrap();
    convert::convert(&source, &scratch.path().join("a.gguf"), None, &meanwhile).unwrap();
    let (names, contents): (Vec<_>, Vec<_>) = files_in(scratch.path()).into_iter().unzip();
    assert_eq!(names, ["a.gguf", "b.gguf", "chaski-my-own.partial"]);
    assert!(contents[0] == contents[1]);
}

#[test]
fn the_source_is_never_overwritten() {
    let folder = Folder::of("llama");
    let (first, second) = ("m-00001-of-00002.gguf", "m-00002-of-00002.gguf");
    for name in ["m.gguf", first, second] {
        folder.write(name, fs::read(fixture("llama").join("model.gguf")).unwrap());
    }
    for (source, target) in [("m.gguf", "./m.gguf"), (first, second), ("", WEIGHTS), ("", "config.json")] {
        let before = folder.read(target);
        let (from, to) = (folder.path().join(source), folder.path().join(target));
        let error = convert::convert(&from, &to, Some(Quantization::Q4_0), &|_, _| {}).unwrap_err();
        assert_one_line(error, target, "part of the model to be converted");
        assert!(folder.read(target) == before);
    }
}

#[test]
fn a_target_that_cannot_be_written_is_named() {
    let scratch = TempDir::new().unwrap();
    let attempt = |target: &Path| convert::convert(&fixture("llama").join("hf"), target, None, &|_, _| {}).unwrap_err();
    assert_one_line(attempt(&scratch.path().join("absent/out.gguf")), "out.gguf", "folder does not exist");
    assert_one_line(attempt(scratch.path()), "", "not a regular file");
}
