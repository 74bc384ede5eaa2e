//! From a GGUF file to a running engine.

use chaski_engine::{Encoder, Engine, Limits};
use chaski_gguf::Gguf;
use chaski_graph::Pooling;
use chaski_models::{Logits, Model, Projector};

use crate::drafts::draft_model;
use crate::placement::{Draft, Graphs, Placed, place};
use crate::states::Allowance;
use crate::transcription::Transcriber;
use crate::{Adapter, Error, Language, LoadOptions, NamedFile, PageBytes, Result};

/// A model that is ready for requests.
pub struct Loaded {
    /// Works on tokens.
    pub engine: Engine,
    /// Makes tokens of text, and text of tokens.
    pub language: Language,
    /// The engine's sizes, with defaults filled in.
    pub limits: Limits,
    /// What else there is to know.
    pub about: About,
}

/// Facts about a loaded model.
#[derive(Clone, Debug)]
pub struct About {
    /// What computes, such as `CPU (avx2)` or `opencl:0 (NAME) for 20 of 32 layers`.
    pub device: String,
    /// The number of threads that compute.
    pub threads: usize,
    /// The longest sequence that the model was made for.
    pub trained_context_len: usize,
    /// The pooling that the options or the file ask for.
    pub pooling: Option<Pooling>,
    /// The number of weights.
    pub weight_count: u64,
    /// Their size.
    pub weight_bytes: u64,
    /// What the cache's pages take.
    pub page_bytes: PageBytes,
    /// The adapters, in the order of a task's scales.
    pub adapters: Vec<AdapterCard>,
}

/// A loaded LoRA adapter.
#[derive(Clone, Debug)]
pub struct AdapterCard {
    /// Where it came from, as the user named it.
    pub path: String,
    /// Its scale in a request that gives none.
    pub scale: f32,
    /// The task that its file says it is for, or nothing.
    pub task_name: String,
    /// What its file says that prompts should start with, or nothing. Adding that is up to the client.
    pub prompt_prefix: String,
}

impl AdapterCard {
    fn of(adapter: &Adapter) -> Self {
        let text = |key| adapter.file.gguf.metadata.get::<&str>(key).unwrap_or_default().to_owned();
        Self {
            path: adapter.file.name.clone(),
            scale: adapter.scale,
            task_name: text("adapter.lora.task_name"),
            prompt_prefix: text("adapter.lora.prompt_prefix"),
        }
    }
}

/// The projector to load a model with.
pub struct ProjectorFile {
    /// What a warning calls it.
    pub name: String,
    /// What came of opening it.
    pub opened: chaski_gguf::Result<Gguf>,
    /// Whether the user named it. If one that merely came with the model cannot be used, the model takes only text.
    pub is_named: bool,
}

#[cfg(not(target_family = "wasm"))]
impl ProjectorFile {
    /// A failure to open it shows when it is loaded.
    pub fn open(path: &std::path::Path, is_named: bool) -> Self {
        Self { name: path.display().to_string(), opened: Gguf::open(path), is_named }
    }
}

/// Checks the whole file before it reads any weights.
pub fn load(gguf: &Gguf, options: &LoadOptions) -> Result<Loaded> {
    load_with(gguf, None, options)
}

/// The same, for a model that may take images or audio.
pub fn load_with(gguf: &Gguf, projector: Option<ProjectorFile>, options: &LoadOptions) -> Result<Loaded> {
    pollster::block_on(load_async(gguf, projector, options))
}

/// The same, for a browser, where a thread cannot wait for a GPU.
pub async fn load_async(gguf: &Gguf, projector: Option<ProjectorFile>, options: &LoadOptions) -> Result<Loaded> {
    if let Some(ProjectorFile { name, opened, is_named }) = projector {
        let outcome = match opened {
            Ok(projector) => assemble(gguf, Some(&projector), options).await,
            Err(cause) => Err(Error::Projector(cause.into())),
        };
        match outcome {
            Err(Error::Projector(cause)) if !is_named => {
                tracing::warn!("the model takes only text, since its projector cannot be used: {name}: {cause}");
            }
            outcome => return outcome,
        }
    }
    assemble(gguf, None, options).await
}

async fn assemble(gguf: &Gguf, projector_file: Option<&Gguf>, options: &LoadOptions) -> Result<Loaded> {
    options.check_adapters_and_drafts()?;
    let gguf = options.overridden(gguf);
    let adapters = Vec::from_iter(options.adapters.iter().map(|adapter| Gguf::clone(&adapter.file.gguf)));
    let context_len = Some(options.context_size).filter(|&size| size > 0);
    let mut model = Model::with_options(&gguf, &adapters, context_len).map_err(|cause| match cause {
        chaski_models::Error::Adapter { index, cause } => options.adapters[index].file.blame(Error::Model(*cause)),
        cause => cause.into(),
    })?;
    let image_tokens = options.image_tokens()?;
    let projector = projector_file.map(|file| Projector::new(file, &model, image_tokens));
    let (projector, encoders) = projector.transpose().map_err(Error::Projector)?.unzip();
    let mut language = Language::new(&gguf.metadata, options.chat_template.as_deref(), projector)?;
    language.encodes_prompts = model.prompt_encoder.is_some();
    let tokens = language.tokenizer().vocab_size();
    if tokens > model.vocab_size {
        return Err(Error::Vocabulary { tokens, rows: model.vocab_size });
    }
    if let Some((_, listener)) = model.speech {
        let transcriber = Transcriber::new(&gguf.metadata, language.tokenizer().clone(), listener, model.context_len)?;
        language.transcriber = Some(transcriber.into());
    }
    let draft_file = options.drafts.model.as_ref();
    let draft = draft_file
        .map(|file| draft(file, &model, &language, options).map_err(|cause| file.blame(cause)))
        .transpose()?;
    let files = Vec::from_iter([&*gguf].into_iter().chain(&adapters).chain(projector_file));
    let (weight_count, weight_bytes) = gguf.size();
    let (limits, is_context_chosen) =
        (limits(&model, options)?, options.context_size > 0 && !options.fits_context || model.speech.is_some());
    let own = [model.prompt_encoder.take().map(|(graph, _)| graph), model.speech.take().map(|(graph, _)| graph)];
    let encoders = Vec::from_iter(own.into_iter().flatten().chain(encoders.into_iter().flatten()));
    let graphs = Graphs {
        model: &model.graph,
        encoders: &encoders,
        has_projector: projector_file.is_some(),
        weight_bytes: files.iter().map(|file| file.size().1).sum(),
        limits,
        is_context_chosen,
        draft: draft.as_ref(),
    };
    let (placed, draft) = place(graphs, options).await.map_err(|error| error.in_architecture(model.architecture))?;
    #[cfg(not(target_family = "wasm"))]
    let archive = {
        let arithmetic = format!("{}{}", placed.arithmetic, if model.has_long_rope { " long RoPE" } else { "" });
        options.archive(&files, &arithmetic, &*placed.backend)
    };
    #[cfg(target_family = "wasm")]
    let archive = None;
    let Placed { backend, encoders: backends, limits, page_bytes, device, .. } = placed;
    let about = About {
        device,
        threads: options.thread_count()?,
        trained_context_len: model.context_len,
        pooling: options
            .pooling
            .or(model.pooling)
            .or(matches!(model.logits, Logits::Labels(_)).then_some(Pooling::Rank)),
        weight_count,
        weight_bytes,
        page_bytes,
        adapters: options.adapters.iter().map(AdapterCard::of).collect(),
    };
    if limits.context_len > model.context_len && options.rope.factor.is_none() {
        let (trained, context) = (model.context_len, limits.context_len);
        tracing::warn!("the model was made for {trained} tokens, and may ramble in a context of {context}");
    }
    let encoders = encoders.into_iter().zip(backends).map(|(graph, backend)| Encoder { graph, backend }).collect();
    let mut engine = Engine::new(backend, limits)
        .with_encoders(encoders, &model.graph)
        .with_drafting(options.drafts.drafting(draft));
    if let Some(archive) = archive {
        engine = engine.with_archive(archive);
    }
    let (device, context, batch) = (&about.device, limits.context_len, limits.batch_len);
    tracing::info!(device, threads = about.threads, context, batch, "loaded the model");
    Ok(Loaded { engine, language, limits, about })
}

fn draft(file: &NamedFile, main: &Model, language: &Language, options: &LoadOptions) -> Result<Draft> {
    let model = draft_model(file, main, language.tokenizer())?;
    let limits = Limits { context_len: model.context_len, ..limits(&model, options)? };
    let page_bytes = PageBytes::of(&model.graph, options.drafts.cache_types);
    // Replies beyond its few go on without it.
    let limits =
        LoadOptions { parallel: 0, ..options.clone() }.with_states(limits, &model.graph, page_bytes, Allowance::MODEST);
    Ok(Draft { model: model.graph, weight_bytes: file.gguf.size().1, page_bytes, limits })
}

fn limits(model: &Model, options: &LoadOptions) -> Result<Limits> {
    let memory_len = model.speech.as_ref().map_or(0, |(_, listener)| listener.memory_len());
    // A model that transcribes needs all of its small context.
    let context_len = if memory_len > 0 { model.context_len } else { options.context_len(model.context_len)? };
    Ok(Limits {
        vocab_size: model.vocab_size,
        embedding_len: model.embedding_len,
        labels: (model.logits != Logits::Vocabulary).then(|| model.logits_len()),
        is_encoder: model.is_encoder,
        memory_len,
        decoder_start: model.prompt_encoder.as_ref().map(|&(_, start)| start),
        // llama-server divides the context among its slots, so its users ask for more than such a model can take.
        context_len: context_len.min(model.position_limit.unwrap_or(usize::MAX)),
        batch_len: options.batch_len()?,
        parallel: options.parallel_count()?,
        ..Limits::default()
    })
}
