//! GGUF files: the container, and loading a model with its projector or adapter.

#![no_main]

use std::sync::Arc;

use chaski_api::{Adapter, BuiltInDecoders, CacheMemory, LoadOptions, NamedFile, ProjectorFile};
use chaski_devices::{DeviceChoice, Offload};
use chaski_engine::{Reading, Readout, Request, Task};
use chaski_fuzz::fixtures::{FILES, GGUFS};
use chaski_fuzz::{case, count, fields, input, items, metadata, patch, text};
use chaski_gguf::{BlockType, Gguf, Metadata, TensorInfo, Value, Writer};
use chaski_media::Modality;
use serde_json::{Value as Json, json};

chaski_fuzz::target!(seeds, ["models/src"], check);

const MAX_FILE_BYTES: usize = 2 << 20;

fn seeds() -> Vec<Vec<u8>> {
    let describe = |(name, gguf): (&&str, &Gguf)| {
        let is_wanted = |key: &str, value: &Value| !(key.starts_with("tokenizer") && matches!(value, Value::Array(_)));
        let tensor = |info: &TensorInfo| json!({"type": info.block_type().to_string(), "shape": info.shape()});
        let tensors = Json::from_iter(gguf.tensors().map(|info| (info.name(), tensor(info))));
        let metadata = metadata::describe(&gguf.metadata, is_wanted);
        input(json!({"file": name, "metadata": metadata, "tensors": tensors, "patches": []}))
    };
    let mut small = Metadata::default();
    small.set("general.alignment", 8u32);
    small.set("split.count", 1u16);
    small.set("a", vec!["b".to_owned()]);
    let container = |block_type: BlockType| {
        write(&small, &[TensorInfo::new("t", vec![block_type.block_len(), 1], block_type).unwrap()]).unwrap()
    };
    let models = GGUFS.iter().filter(|(_, gguf)| gguf.tensors().len() > 0);
    models.map(describe).chain(BlockType::ALL.map(container)).collect()
}

fn check(input: &[u8]) {
    match case(input) {
        Some(case) => _ = load(&case),
        None => _ = Gguf::read(Arc::new(input.to_vec())).map(check_container),
    }
}

/// What was read can be shown, dequantized, and written so that it reads the same.
fn check_container(gguf: Gguf) {
    let header = |gguf: &Gguf| format!("{gguf:?}");
    gguf.metadata.iter().for_each(|(_, value)| assert!(!value.to_string().contains('\n')));
    gguf.tensors().for_each(|tensor| assert_eq!(tensor.dequantize().unwrap().len(), tensor.elements()));
    let infos = Vec::from_iter(gguf.tensors().map(|tensor| TensorInfo::clone(tensor)));
    if let Some(file) = write(&gguf.metadata, &infos) {
        assert_eq!(header(&Gguf::read(Arc::new(file)).unwrap()), header(&gguf));
    }
    _ = Gguf::join(vec![gguf]);
}

fn write(metadata: &Metadata, tensors: &[TensorInfo]) -> Option<Vec<u8>> {
    let alignment = metadata.optional("general.alignment").ok()?.unwrap_or(0usize);
    let bytes = tensors.iter().try_fold(0usize, |sum, info| sum.checked_add(info.bytes()))?;
    if bytes > MAX_FILE_BYTES || alignment > 4096 {
        return None;
    }
    let mut writer = Writer::new(Vec::new(), metadata, tensors).ok()?;
    for info in tensors {
        // These make small floats, and a delta net's decay must be negative.
        let byte = if info.name().ends_with("ssm_a") { 0xbc } else { 0x3c };
        writer.write(&vec![byte; info.bytes()]).unwrap();
    }
    Some(writer.finish().unwrap())
}

fn file(case: &Json) -> Option<Gguf> {
    let metadata = metadata::edited(&GGUFS.get(text(&case["file"]))?.metadata, &case["metadata"]);
    let tensor = |(name, tensor): (&String, &Json)| {
        let block_type = BlockType::ALL.into_iter().find(|known| tensor["type"] == known.to_string())?;
        TensorInfo::new(name, items(&tensor["shape"]).iter().map(count).collect(), block_type).ok()
    };
    let mut bytes = write(&metadata, &Vec::from_iter(fields(&case["tensors"]).filter_map(tensor)))?;
    patch(&mut bytes, &case["patches"]);
    Gguf::read(Arc::new(bytes)).ok()
}

/// A model that loads can also take a step, and its projector can cut up media.
fn load(case: &Json) -> Option<()> {
    let (gguf, name) = (file(case)?, text(&case["file"]));
    let mut options = LoadOptions {
        threads: 1,
        batch_size: 4,
        parallel: 1,
        cache_memory: CacheMemory::Within(1 << 30),
        offload: Offload { device: Some(DeviceChoice::Cpu), ..Offload::default() },
        ..LoadOptions::default()
    };
    let loaded = if name.ends_with("mmproj.gguf") {
        let projector = ProjectorFile { name: name.to_owned(), opened: Ok(gguf), is_named: true };
        chaski_api::load_with(&GGUFS[&*name.replace("mmproj", "model")], Some(projector), &options)
    } else if name.ends_with("adapter.gguf") {
        options.adapters.push(Adapter { file: NamedFile { name: name.to_owned(), gguf: gguf.into() }, scale: 1.0 });
        chaski_api::load(&GGUFS["text/llama/model.gguf"], &options)
    } else {
        chaski_api::load(&gguf, &options)
    };
    let chaski_api::Loaded { mut engine, language, limits, .. } = loaded.ok()?;
    if let Some(projector) = language.projector() {
        let image = chaski_media::Decoders::image(&BuiltInDecoders, &FILES["media/gemma3/tiny-1.png"]).unwrap();
        if let Some(chaski_models::Piece::Media(media)) = projector.image(&image).unwrap_or_default().pop() {
            (media.pass)();
        }
        let sound = &FILES["media/qwen25omni/audio-and-image-1.wav"];
        return language.attachment(&BuiltInDecoders, Modality::Audio, sound, &[], limits.context_len).ok().map(drop);
    }
    let (tokens, adapters) = (vec![0, 1], vec![1.0; options.adapters.len()]);
    let task: Task = match limits.generates() {
        true => Request { prompt: tokens, max_tokens: Some(1), adapters, ..Request::default() }.into(),
        false => Reading { tokens, second_start: Some(1), readout: Readout::Mean, adapters }.into(),
    };
    engine.add(task).ok()?;
    pollster::block_on(engine.step(|_, _| {})).ok().map(drop)
}
