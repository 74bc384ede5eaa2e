//! What a session needs of the world outside.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chaski_api::{Arrival, Decoders, DiskCache};
use chaski_devices::DeviceChoice;
use chaski_gguf::Source;
use tracing::level_filters::LevelFilter;

/// A process or a browser's worker.
pub trait Host {
    /// The file that `load_req` calls `name`.
    fn open(&self, name: &str) -> io::Result<Arc<dyn Source>>;

    /// The adapter that it calls `name`, for the model that it calls `model`.
    fn open_adapter(&self, name: &str, _model: &str) -> io::Result<Arc<dyn Source>> {
        self.open(name)
    }

    /// Where prompts are kept beside memory.
    fn disk_cache(&self) -> Option<DiskCache> {
        None
    }

    /// The time of day, and fresh random bits that nobody can foresee.
    fn arrival(&self) -> Arrival;

    /// The time since any fixed moment.
    fn now(&self) -> Duration;

    /// The same for the engine, which sizes drafts by it, if it is fine enough to time a step.
    fn step_clock(&self) -> Option<Box<dyn Fn() -> Duration + Send>> {
        None
    }

    /// The bytes that weights and a cache can take, asked when no model is loaded.
    fn free_memory(&self) -> usize;

    /// What models run on, unless that is left to the environment.
    fn device(&self) -> Option<DeviceChoice>;

    /// What decodes images and audio.
    fn decoders(&self) -> &dyn Decoders;

    /// Shows only this much of what goes through `tracing`.
    fn set_log_level(&self, level: LevelFilter);

    /// Shows a line of the op tests' table, which comes without its end.
    fn print(&self, line: &str);
}
