//! From `load_req` to a model.

mod description;
mod files;
mod settings;

use std::fmt::Display;
use std::sync::Arc;

use chaski_api::{Adapter, Arrival, CacheMemory, LoadOptions, ProjectorFile, Service, ServiceOptions};
use chaski_devices::Offload;
use chaski_engine::Engine;
use chaski_gguf::Gguf;

use self::settings::Settings;
use crate::{Host, LoadRequest, LoadResponse};

/// Why a model was not loaded, after the name of the field or the file to blame.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn blame(culprit: &str, cause: impl Display) -> Error {
    Error(format!("{culprit}: {cause}"))
}

/// A model that is ready for jobs.
pub struct Model {
    pub service: Arc<Service>,
    pub engine: Engine,
}

impl Drop for Model {
    fn drop(&mut self) {
        self.engine.save();
    }
}

/// A request whose fields are accepted, and whose files' headers are read.
pub struct Plan {
    gguf: Gguf,
    projector: Option<(String, Gguf)>,
    loading: LoadOptions,
    service: ServiceOptions,
}

impl Plan {
    pub fn new(request: LoadRequest, host: &impl Host) -> Result<Self, Error> {
        let Settings { model_paths, mmproj_path, adapters, draft_path, log_level, mut loading, service } =
            Settings::new(request)?;
        if let Some(level) = log_level {
            host.set_log_level(level);
        }
        let gguf = files::model(&model_paths, host)?;
        let projector = mmproj_path.map(|name| files::open(&name, host).map(|gguf| (name, gguf))).transpose()?;
        for (name, scale) in adapters {
            loading.adapters.push(Adapter { file: files::adapter(name, &service.path, host)?, scale });
        }
        loading.drafts.model = draft_path.map(|name| files::draft(name, host)).transpose()?;
        loading.disk_cache = host.disk_cache();
        Ok(Self { gguf, projector, loading, service })
    }

    /// Reads the weights.
    pub async fn load(self, host: &impl Host) -> Result<(Model, LoadResponse), Error> {
        let Self { gguf, projector, loading, mut service } = self;
        let path = service.path.clone();
        let offload = Offload { device: host.device(), ..loading.offload };
        let loading = LoadOptions { cache_memory: CacheMemory::Within(host.free_memory()), offload, ..loading };
        let projector_name = projector.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
        let projector = projector.map(|(name, gguf)| ProjectorFile { name, opened: Ok(gguf), is_named: true });
        let loaded = chaski_api::load_async(&gguf, projector, &loading).await.map_err(|cause| match cause {
            chaski_api::Error::Projector(_) => blame(&projector_name, cause),
            chaski_api::Error::Named { name, cause } => blame(&name, cause),
            _ => blame(&path, cause),
        })?;

        let Arrival { time, random: [high, low], .. } = host.arrival();
        let marker = format!("<__media_{high:016x}{low:016x}__>");
        let description = description::of(&loaded, &loading.overridden(&gguf).metadata, marker.clone());
        (service.started, service.media_marker) = (time, Some(marker));
        if service.names.is_empty() {
            service.names.extend(gguf.metadata.get::<&str>("general.name").ok().map(str::to_owned));
        }
        let service = Service::new(loaded.language, loaded.limits, loaded.about, service);
        let engine = match host.step_clock() {
            Some(clock) => loaded.engine.with_clock(clock),
            None => loaded.engine,
        };
        Ok((Model { service: service.map_err(|cause| blame(&path, cause))?, engine }, description))
    }
}
