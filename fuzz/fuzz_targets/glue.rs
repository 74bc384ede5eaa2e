//! GLUE: the codec, and a session that loads a model and runs a job.

#![no_main]

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chaski_api::{Arrival, BuiltInDecoders, Decoders};
use chaski_devices::DeviceChoice;
use chaski_fuzz::fixtures::{self, FILES};
use chaski_fuzz::{case, input, items, text};
use chaski_gguf::Source;
use chaski_glue::{Host, Message, Session};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

chaski_fuzz::target!(seeds, ["glue/src/load", "glue/src/request", "glue/src/messages.rs"], check);

const POLLS: usize = 3;
/// What `load_res` announces, since the host's random bits are zero.
const MARKER: &str = "<__media_00000000000000000000000000000000__>";

struct Fixtures;

impl Host for Fixtures {
    fn open(&self, name: &str) -> io::Result<Arc<dyn Source>> {
        Ok(FILES.get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn arrival(&self) -> Arrival {
        Arrival::default()
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn free_memory(&self) -> usize {
        1 << 30
    }

    fn device(&self) -> Option<DeviceChoice> {
        Some(DeviceChoice::Cpu)
    }

    fn decoders(&self) -> &dyn Decoders {
        &BuiltInDecoders
    }

    fn set_log_level(&self, _: LevelFilter) {}

    fn print(&self, _: &str) {}
}

fn seeds() -> Vec<Vec<u8>> {
    let load = |name: &str, more: Value| {
        let mut load =
            json!({"model_paths": [format!("{name}/model.gguf")], "n_ctx": 128, "n_batch": 8, "n_parallel": 1});
        load.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        load
    };
    let settings = json!({
        "rope_scaling_type": "yarn", "rope_freq_base": 1e4, "rope_freq_scale": 0.5, "yarn_ext_factor": 1.0,
        "yarn_attn_factor": 1.0, "yarn_beta_fast": 32.0, "yarn_beta_slow": 1.0, "yarn_orig_ctx": 64, "n_keep": 1,
        "cache_type_k": "q8_0", "cache_type_v": "f16", "ctx_shift": true, "chat_template": "{{ messages[0].content }}",
        "kv_overrides_keys": ["llama.context_length"], "kv_overrides_vals": ["int:64"], "reasoning_budget_tokens": 1,
        "default_template_kwargs_keys": ["a"], "default_template_kwargs_vals": ["1"], "reasoning_format": "none",
    });
    let drafts = json!({
        "lora_paths": ["text/llama-lora/adapter.gguf"], "lora_scales": [0.5], "spec_draft_model": "text/llama/model.gguf",
        "spec_draft_n_max": 2, "spec_draft_n_min": 1, "spec_draft_p_min": 0.1,
    });
    let states =
        json!({"swa_full": false, "n_ctx_checkpoints": 2, "checkpoint_min_step": 1, "spec_draft_model": "ngram"});
    let sight = json!({"mmproj_path": "media/qwen2vl/mmproj.gguf", "image_min_tokens": 1, "image_max_tokens": 4});
    let completion = json!({"data_json": {
        "prompt": "a", "max_tokens": 2, "stream": true, "temp": 1, "logit_bias": [{"token": 1, "bias": null}],
    }});
    let chat = |content: &str, files: &[&str]| json!({"is_chat": true, "data_json": {"messages": [{"role": "user", "content": content}]}, "files": files});
    let image = ["media/qwen2vl/tiny-1.png"];
    let cases = [
        json!({"load_req": load("text/llama", settings), "cmpl_req": chat("a", &[])}),
        json!({"load_req": load("text/llama", drafts), "cmpl_req": completion}),
        json!({"load_req": load("text/gemma3", states.clone()), "cmpl_req": completion}),
        json!({"load_req": load("text/qwen35", states), "cmpl_req": completion}),
        json!({"load_req": load("t5/relu", json!({})), "cmpl_req": completion}),
        json!({"load_req": load("media/qwen2vl", sight.clone()), "cmpl_req": chat(MARKER, &image)}),
        json!({"load_req": load("media/qwen2vl", sight), "cmpl_req": {"data_json": {"prompt": [MARKER]}, "files": image}}),
        json!({"load_req": load("embed/bert", json!({"pooling_type": "mean"})), "embd_req": {"data_json": {"input": "a"}}}),
        json!({"load_req": load("embed/bert-rerank", json!({})), "rrnk_req": {"data_json": {"query": "a", "document": "b"}}}),
    ];
    let bytes = |hex: &str| {
        Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap()))
    };
    let messages = fixtures::json("glue/glue.json");
    cases.map(input).into_iter().chain(items(&messages).iter().map(|message| bytes(text(&message["hex"])))).collect()
}

fn check(input: &[u8]) {
    let mut session = Session::new(Fixtures);
    let Some(case) = case(input) else { return drop(exchange(&mut session, input)) };
    let requests = Message::SCHEMAS.iter().filter_map(|schema| Some((schema.id, case.get(schema.id)?)));
    for (id, fields) in requests.chain([("gres_req", &Value::Null); POLLS]) {
        if let Some(Message::ResultResponse(result)) = exchange(&mut session, &encode(id, fields)) {
            assert!(result.data_json.is_empty() || result.data_json.parse::<Value>().is_ok());
        }
    }
}

/// A message that decodes can be written again, and any bytes get a message for an answer.
fn exchange(session: &mut Session<Fixtures>, bytes: &[u8]) -> Option<Message> {
    let mut bytes = bytes.to_vec();
    if let Ok(mut message) = Message::decode(&bytes) {
        let written = message.encode();
        assert_eq!((written.len(), Message::decode(&written).unwrap().encode()), (bytes.len(), written));
        match &mut message {
            // These take minutes.
            Message::OpTestRequest(_) => return None,
            Message::LoadRequest(load) => (load.n_threads, load.spec_draft_threads) = (1, Some(1)),
            _ => {}
        }
        bytes = message.encode();
    }
    Some(Message::decode(&pollster::block_on(session.handle(&bytes))).unwrap())
}

fn encode(id: &str, fields: &Value) -> Vec<u8> {
    let mut bytes = [b"GLUE\x01\0\0\0", id.as_bytes()].concat();
    for &(name, kind, is_nullable) in Message::SCHEMAS.iter().find(|schema| schema.id == id).unwrap().fields {
        match &fields[name] {
            Value::Null if is_nullable => bytes.extend([0; 4]),
            value => bytes.extend([&kind.tag.to_le_bytes()[..], &payload(kind.name, value)].concat()),
        }
    }
    bytes
}

/// A file is given by its name, and a text may be given as the JSON that it holds.
fn payload(kind: &str, value: &Value) -> Vec<u8> {
    let counted = |count: usize, bytes: &[u8]| [&(count as u32).to_le_bytes(), bytes].concat();
    let sized = |bytes: &[u8]| counted(bytes.len(), bytes);
    match kind {
        "bool" => u32::from(value == true).to_le_bytes().into(),
        "int" => (value.as_i64().unwrap_or(0) as i32).to_le_bytes().into(),
        "float" => value.as_f64().map_or(f32::NAN, |number| number as f32).to_le_bytes().into(),
        "str" => sized(value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_bytes()),
        "raw" => sized(FILES.get(text(value)).map_or(text(value).as_bytes(), |file| file)),
        list => {
            let elements = items(value).iter().flat_map(|item| payload(&list["arr_".len()..], item));
            counted(items(value).len(), &Vec::from_iter(elements))
        }
    }
}
