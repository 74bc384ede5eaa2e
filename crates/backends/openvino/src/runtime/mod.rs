//! OpenVINO itself: its library, its devices, and the models that it has compiled.

mod api;
mod export;
mod library;
mod shelf;

use std::fmt;
use std::sync::OnceLock;

pub use api::{Compiled, Core, Input, Request};
use chaski_graph::{Error, Result};
pub use shelf::Shelf;

use crate::{Plugin, Target};

/// A device that OpenVINO has.
#[derive(Clone, Debug)]
pub struct Device {
    /// What OpenVINO calls it.
    pub target: Target,
    /// What its maker calls it.
    pub name: String,
    /// OpenVINO's version.
    pub version: String,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "openvino:{} ({})", self.target, self.name)
    }
}

/// The devices, or why there are none. This loads every plugin, and the drivers that they look for.
pub fn devices() -> Result<Vec<Device>> {
    let core = first_core().map_err(Error::Device)?;
    core.devices()?.iter().filter_map(|name| Target::named(name)).map(|target| describe(core, target)).collect()
}

impl Target {
    /// The device of this name.
    pub fn device(self) -> Result<Device> {
        let missing = |cause| Error::Device(format!("the device openvino:{self} is missing: {cause}"));
        describe(first_core().map_err(missing)?, self).or_else(|error| {
            tracing::info!("{error}");
            let known = Vec::from_iter(devices()?.iter().map(Device::to_string)).join(", ");
            Err(missing(format!("install Intel's driver for it, or choose from {known}")))
        })
    }
}

/// Loads the library, once in a process. The core stays, so that plugins are not loaded again for each model.
fn first_core() -> Result<&'static Core, String> {
    static CORE: OnceLock<Result<Core, String>> = OnceLock::new();
    CORE.get_or_init(|| library::load().and_then(|()| Core::new().map_err(|error| error.to_string())))
        .as_ref()
        .map_err(String::clone)
}

fn describe(core: &Core, target: Target) -> Result<Device> {
    // A plugin without any device may still answer other questions.
    let numbers = core.property(Target { index: None, ..target }, "AVAILABLE_DEVICES")?;
    if target.plugin != Plugin::Cpu && numbers.trim().is_empty() {
        return Err(Error::Device(format!("OpenVINO has found no {}", target.plugin)));
    }
    Ok(Device { target, name: core.property(target, "FULL_DEVICE_NAME")?.trim().to_owned(), version: api::version()? })
}
