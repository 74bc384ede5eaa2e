//! The settings of a model.

mod drafts;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use chaski_api::DiskCache;
use chaski_devices::Layers;
use chaski_hub::{Hub, Stage};
use chaski_openvino::Settings;

use crate::{Error, ErrorKind, Result};

/// How to load a model. A size or count of zero means the default.
#[derive(Clone, Default)]
pub struct LoadOptions {
    inner: chaski_api::LoadOptions,
    pub(crate) projector: ProjectorChoice,
    pub(crate) adapters: Vec<(OsString, f32)>,
    pub(crate) draft_model: Option<OsString>,
    draft_device: Option<String>,
    cache_dir: Option<PathBuf>,
    cache_dir_size: u64,
    device: Option<String>,
    openvino_mode: Option<String>,
    openvino_requant: Option<String>,
    openvino_zero_points: Option<String>,
    offline: bool,
    on_progress: Option<Arc<ProgressCallback>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum ProjectorChoice {
    #[default]
    Own,
    Named(OsString),
    None,
}

type ProgressCallback = dyn Fn(Progress<'_>) + Send + Sync;

/// How far one download or import has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// Whether this is a download. Otherwise it is the import of safetensors.
    pub is_download: bool,
    /// The file being downloaded, or the model being imported.
    pub name: &'a str,
    /// Bytes so far. A resumed download starts above zero.
    pub done: u64,
    /// Bytes in all, or zero if that is not known.
    pub total: u64,
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most tokens in a prompt and its reply. The default is the model's own limit. On the CPU, memory is taken
    /// only as the context fills. A GPU takes it at once, and by default has as long a context as fits.
    pub fn context_size(mut self, tokens: usize) -> Self {
        self.inner.context_size = tokens;
        self
    }

    /// The most tokens that are computed at once; 512 by default. On the CPU it never changes the result.
    pub fn batch_size(mut self, tokens: usize) -> Self {
        self.inner.batch_size = tokens;
        self
    }

    /// The number of threads; by default one for each physical core. It never changes the result.
    pub fn threads(mut self, threads: usize) -> Self {
        self.inner.threads = threads;
        self
    }

    /// Whether the CPU repacks the weights that fit in memory, as it does by default. Others are read from the mapped
    /// file, which is slower. It never changes the result.
    pub fn repack(mut self, repacks: bool) -> Self {
        self.inner.no_repack = !repacks;
        self
    }

    /// What the model runs on: `auto`, `cpu`, `opencl[:N]`, `webgpu[:N]` or `openvino[:CPU|GPU|NPU]`. The default is
    /// `CHASKI_DEVICE`, or else `auto`, which is a real GPU if there is one.
    pub fn device(self, name: impl Into<String>) -> Self {
        Self { device: Some(name.into()), ..self }
    }

    /// How many layers go on the GPU. `None` is as many as fit, which is the default without `CHASKI_GPU_LAYERS`.
    pub fn gpu_layers(mut self, layers: impl Into<Option<usize>>) -> Self {
        self.inner.offload.layers = Some(layers.into().map_or(Layers::Fitting, Layers::Count));
        self
    }

    /// Leaves the experts of so many layers, from the first on, on the CPU. They are most of such a model's weights,
    /// and a token reads only a few of them.
    pub fn experts_on_cpu(mut self, layers: usize) -> Self {
        self.inner.offload.cpu_expert_layers = layers;
        self
    }

    /// Leaves the cache and attention on the CPU, which saves the GPU's memory and costs much speed.
    pub fn cache_on_cpu(mut self, on_cpu: bool) -> Self {
        self.inner.offload.keeps_cache = on_cpu;
        self
    }

    /// Leaves the projector on the CPU.
    pub fn projector_on_cpu(mut self, on_cpu: bool) -> Self {
        self.inner.offload.keeps_projector = on_cpu;
        self
    }

    /// How OpenVINO runs the model: `dynamic`, `stateful` or `static`. The default is `CHASKI_OPENVINO_MODE`, or else
    /// these in turn for a CPU, a GPU and an NPU.
    pub fn openvino_mode(self, name: impl Into<String>) -> Self {
        Self { openvino_mode: Some(name.into()), ..self }
    }

    /// What OpenVINO's weights are rounded to: `F16`, `Q4_0_C`, `Q4_0_128`, `Q8_0_C`, `Q8_0_32`, `Q8_1_C` or `none`. The
    /// default is `CHASKI_OPENVINO_REQUANT`, or else `none`, but `Q4_0_128` for an NPU's quantized weights.
    pub fn openvino_requant(self, name: impl Into<String>) -> Self {
        Self { openvino_requant: Some(name.into()), ..self }
    }

    /// How OpenVINO gets the minimums of blocks: `bias`, which is exact, or `integer`, which is faster on a CPU. The
    /// default is `CHASKI_OPENVINO_ZERO_POINTS`, or else `bias`.
    pub fn openvino_zero_points(self, name: impl Into<String>) -> Self {
        Self { openvino_zero_points: Some(name.into()), ..self }
    }

    /// A Jinja chat template to use in place of the model's own.
    pub fn chat_template(mut self, source: impl Into<String>) -> Self {
        self.inner.chat_template = Some(source.into());
        self
    }

    /// What lets the model take images or audio: an `mmproj` GGUF file, a URL, or a folder or repo that has one.
    ///
    /// By default it is the one in the model's own folder or repo. If that cannot be fetched or used, there is a
    /// warning and the model takes only text.
    pub fn projector(self, projector: impl AsRef<OsStr>) -> Self {
        Self { projector: ProjectorChoice::Named(projector.as_ref().to_owned()), ..self }
    }

    /// Fetches and loads no projector, so that the model takes only text.
    pub fn no_projector(self) -> Self {
        Self { projector: ProjectorChoice::None, ..self }
    }

    /// Enlarges an image until it makes this many tokens, where the model allows. The default is the model's own.
    pub fn image_min_tokens(mut self, tokens: usize) -> Self {
        self.inner.image_min_tokens = tokens;
        self
    }

    /// Shrinks an image until it makes at most this many tokens, likewise.
    pub fn image_max_tokens(mut self, tokens: usize) -> Self {
        self.inner.image_max_tokens = tokens;
        self
    }

    /// Adds a LoRA adapter: a GGUF file, a PEFT folder, a URL or a repo. One that does not fit the model is refused.
    ///
    /// A reply that gives no scales of its own gets it at `scale`, where 1 is as it was trained and 0 is off.
    pub fn adapter(mut self, adapter: impl AsRef<OsStr>, scale: f32) -> Self {
        self.adapters.push((adapter.as_ref().to_owned(), scale));
        self
    }

    /// Keeps computed prompts in this folder too, so that they outlast the process and what memory has room for. Other
    /// models and processes may share it. If it cannot be used, there is only a warning.
    ///
    /// They are written as they come, and dropping the last clone of the model and its streams waits for the rest.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// The most bytes of prompts in that folder, of all models together; 8 GiB by default.
    pub fn cache_dir_size(self, bytes: u64) -> Self {
        Self { cache_dir_size: bytes, ..self }
    }

    /// Forbids downloads, as `HF_HUB_OFFLINE=1` does.
    pub fn offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Called often, on any thread, while a model is downloaded or imported.
    pub fn on_progress(self, callback: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(callback)), ..self }
    }

    pub(crate) fn checked(&self) -> Result<chaski_api::LoadOptions> {
        let mut inner = self.inner.clone();
        inner.offload.device = parsed(&self.device)?;
        inner.drafts.device = parsed(&self.draft_device)?;
        let max_bytes = if self.cache_dir_size > 0 { self.cache_dir_size } else { DiskCache::DEFAULT_BYTES };
        inner.disk_cache = self.cache_dir.clone().map(|folder| DiskCache { folder, max_bytes });
        inner.offload.openvino = Settings {
            mode: parsed(&self.openvino_mode)?,
            requant: parsed(&self.openvino_requant)?,
            zero_points: parsed(&self.openvino_zero_points)?,
        };
        Ok(inner)
    }

    pub(crate) fn hub(&self) -> chaski_hub::Result<Hub> {
        let callback = self.on_progress.clone();
        Ok(Hub::from_env()?.offline(self.offline).with_progress(
            move |chaski_hub::Progress { stage, name, done, total }| {
                if let Some(callback) = &callback {
                    callback(Progress { is_download: stage == Stage::Download, name, done, total });
                }
            },
        ))
    }
}

fn parsed<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(name: &Option<String>) -> Result<Option<T>> {
    name.as_deref().map(str::parse).transpose().map_err(|cause| Error::unnamed(ErrorKind::InvalidInput, cause))
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("inner", &self.inner)
            .field("projector", &self.projector)
            .field("adapters", &self.adapters)
            .field("draft_model", &self.draft_model)
            .field("cache_dir", &self.cache_dir)
            .field("device", &self.device)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}
