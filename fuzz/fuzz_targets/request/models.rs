//! The services that a case can choose from.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs};

use chaski_api::{Adapter, LoadOptions, NamedFile, ProjectorFile, Service, ServiceOptions};
use chaski_devices::{DeviceChoice, Offload};
use chaski_fuzz::fixtures::{self, GGUFS};
use chaski_gguf::{Gguf, Value};
use chaski_text::Tokenizer;

const FIXTURES: [&str; 7] =
    ["text/qwen3", "text/llama", "embed/bert", "embed/qwen3-rerank", "t5/relu", "media/qwen25omni", "whisper/tiny"];

/// It has reasoning, and writes calls.
const TEMPLATE: &str = "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n\
    {% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}\
    {% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\
    {% endfor %}<|im_start|>assistant\n";

pub struct Model {
    pub service: Arc<Service>,
    pub tokenizer: Arc<Tokenizer>,
}

/// A fixture, a template in place of its own, and the model once a case has asked for it.
type Choice = (&'static str, Option<String>, OnceLock<Model>);

/// Each fixture, and then the first again with each of the publishers' templates, if those are at hand.
static MODELS: LazyLock<Vec<Choice>> = LazyLock::new(|| {
    let folder = env::var_os("CHASKI_VECTORS").map(|folder| PathBuf::from(folder).join("templates"));
    let templates = folder.iter().flat_map(|folder| fixtures::files_under(folder));
    let published = templates.map(|file| (FIXTURES[0], fs::read_to_string(file).ok()));
    let own = FIXTURES.map(|name| (name, (name == FIXTURES[0]).then(|| TEMPLATE.to_owned())));
    own.into_iter().chain(published).map(|(name, template)| (name, template, OnceLock::new())).collect()
});

pub fn get(index: usize) -> &'static Model {
    let (name, template, model) = &MODELS[index % MODELS.len()];
    model.get_or_init(|| load(name, template.clone()))
}

fn load(name: &str, chat_template: Option<String>) -> Model {
    let mut options = LoadOptions {
        threads: 1,
        context_size: if name.starts_with("embed") { 0 } else { 4096 },
        offload: Offload { device: Some(DeviceChoice::Cpu), ..Offload::default() },
        chat_template,
        ..LoadOptions::default()
    };
    if name == "text/llama" {
        let file = NamedFile { name: "adapter".to_owned(), gguf: GGUFS["text/llama-lora/adapter.gguf"].clone().into() };
        options.adapters.push(Adapter { file, scale: 1.0 });
        options.context_size = 48;
    }
    if name == "text/qwen3" {
        let role = |(role, token)| (format!("tokenizer.ggml.fim_{role}_token_id"), Value::U32(token));
        options.overrides = ["pre", "suf", "mid", "rep", "sep"].into_iter().zip(300..).map(role).collect();
    }
    let gguf = GGUFS.get(&*format!("{name}/model.gguf")).cloned().unwrap_or_else(|| import(name));
    let projector = GGUFS.get(&*format!("{name}/mmproj.gguf"));
    let projector =
        projector.map(|gguf| ProjectorFile { name: String::new(), opened: Ok(gguf.clone()), is_named: true });
    let loaded = chaski_api::load_with(&gguf, projector, &options).unwrap();
    let tokenizer = loaded.language.tokenizer().clone();
    let options = ServiceOptions {
        embeddings: name == "text/qwen3",
        context_shift: name == "text/llama",
        ..ServiceOptions::default()
    };
    Model { service: Service::new(loaded.language, loaded.limits, loaded.about, options).unwrap(), tokenizer }
}

fn import(name: &str) -> Gguf {
    let scratch = tempfile::tempdir().unwrap();
    let target = scratch.path().join("model.gguf");
    chaski_hub::convert::convert(&fixtures::path("tests/fixtures").join(name), &target, None, &|_, _| {}).unwrap();
    Gguf::read(Arc::new(fs::read(target).unwrap())).unwrap()
}
