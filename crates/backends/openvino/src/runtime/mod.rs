//! OpenVINO itself: its library, its devices, and the models that it has compiled.

mod api;
mod library;
mod shelf;

use std::fmt;
use std::sync::OnceLock;

pub use api::{Compiled, Core, Input, Request};
use chaski_graph::{Error, Result};
pub use shelf::Shelf;

use crate::Target;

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

/// The devices, or why there are none. The library is loaded and asked once in a process.
pub fn devices() -> Result<&'static [Device], &'static str> {
    // The core stays, so that the plugins are not loaded again for each model.
    static FOUND: OnceLock<Result<(Vec<Device>, Core), String>> = OnceLock::new();
    let found = FOUND.get_or_init(|| library::load().and_then(|()| ask().map_err(|error| error.to_string())));
    found.as_ref().map(|(devices, _)| &devices[..]).map_err(String::as_str)
}

fn ask() -> Result<(Vec<Device>, Core)> {
    let (core, version) = (Core::new()?, api::version()?);
    let device = |target| {
        let name = core.property(target, "FULL_DEVICE_NAME")?.trim().to_owned();
        Ok(Device { target, name, version: version.clone() })
    };
    let devices = core.devices()?.iter().filter_map(|name| Target::named(name)).map(device).collect::<Result<_>>()?;
    Ok((devices, core))
}

impl Target {
    /// The device of this name.
    pub fn device(self) -> Result<&'static Device> {
        let missing = |cause| Error::Device(format!("the device openvino:{self} is missing: {cause}"));
        let devices = devices().map_err(|cause| missing(cause.to_owned()))?;
        // OpenVINO numbers the devices of a kind only if there are several.
        let key = |target: Self| (target.plugin, target.index.unwrap_or(0));
        devices.iter().find(|device| key(device.target) == key(self)).ok_or_else(|| {
            let known = Vec::from_iter(devices.iter().map(Device::to_string)).join(", ");
            missing(format!("install Intel's driver for it, or choose from {known}"))
        })
    }
}
