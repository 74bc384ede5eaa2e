//! What the user says about using a GPU.

use std::str::FromStr;

use chaski_graph::{Error, Result};
use chaski_openvino::{Settings, Target};

use crate::{DeviceChoice, Gpu, Layers};

/// By default, as much as fits goes on the best real GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    /// By default what `CHASKI_DEVICE` says.
    pub device: Option<DeviceChoice>,
    /// By default what `CHASKI_GPU_LAYERS` says.
    pub layers: Option<Layers>,
    /// Leaves the cache, and with it attention, on the CPU.
    pub keeps_cache: bool,
    /// Leaves the experts of so many layers, from the first on, on the CPU.
    pub cpu_expert_layers: usize,
    /// Leaves the encoders of images and audio on the CPU.
    pub keeps_projector: bool,
    /// By default what `CHASKI_OPENVINO_MODE`, `_REQUANT` and `_ZERO_POINTS` say.
    pub openvino: Settings,
}

impl Offload {
    /// With the device and the layers filled in, and with what the variables say.
    pub fn with_defaults(self) -> Result<Self> {
        let device = or_variable(self.device, "CHASKI_DEVICE")?.unwrap_or_default();
        let layers = or_variable(self.layers, "CHASKI_GPU_LAYERS")?.unwrap_or_default();
        if self.openvino != Settings::default() && !matches!(device, DeviceChoice::OpenVino(_)) {
            tracing::warn!("the settings for OpenVINO have no effect without --device openvino");
        }
        let openvino = Settings {
            mode: or_variable(self.openvino.mode, "CHASKI_OPENVINO_MODE")?,
            requant: or_variable(self.openvino.requant, "CHASKI_OPENVINO_REQUANT")?,
            zero_points: or_variable(self.openvino.zero_points, "CHASKI_OPENVINO_ZERO_POINTS")?,
        };
        Ok(Self { device: Some(device), layers: Some(layers), openvino, ..self })
    }

    /// The device of OpenVINO's to use, if any.
    pub fn openvino_target(&self) -> Option<Target> {
        let Some(DeviceChoice::OpenVino(target)) = self.device else { return None };
        (self.layers != Some(Layers::Count(0))).then_some(target)
    }

    /// The GPU to use, if any. No driver is loaded unless one may be needed.
    pub fn gpu(&self) -> Result<Option<&'static Gpu>> {
        let (device, layers) = (self.device.unwrap_or_default(), self.layers.unwrap_or_default());
        if layers == Layers::Count(0) {
            return Ok(None);
        }
        let gpu = device.gpu()?;
        if gpu.is_none() && device == DeviceChoice::Auto && layers != Layers::Fitting {
            tracing::warn!("no GPU was found, so all layers run on the CPU; `chaski devices` says more");
        }
        Ok(gpu)
    }
}

fn or_variable<T: FromStr<Err: std::fmt::Display>>(given: Option<T>, name: &str) -> Result<Option<T>> {
    match (given, std::env::var_os(name).filter(|value| !value.is_empty())) {
        (None, Some(value)) => {
            value.to_string_lossy().parse().map(Some).map_err(|cause| Error::Device(format!("{name}: {cause}")))
        }
        (given, _) => Ok(given),
    }
}
