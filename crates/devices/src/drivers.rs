//! Asks the drivers for their devices, once in a process.

use std::fmt;
use std::sync::{Arc, OnceLock};

use chaski_gpu::{Device, Info, Kind};
use chaski_graph::{Backend, Error, Graph, Result};

use crate::{Api, DeviceChoice};

/// Whether this build has any GPU back end.
pub const HAS_GPUS: bool = cfg!(any(not(target_family = "wasm"), feature = "browser-gpu"));

/// A device that a driver has.
#[derive(Clone)]
pub struct Gpu {
    /// What names it, such as `opencl:0`.
    pub name: DeviceChoice,
    /// The driver's side of it.
    pub device: Arc<dyn Device>,
}

impl Gpu {
    /// Its name and limits.
    pub fn info(&self) -> &Info {
        self.device.info()
    }

    /// Puts a graph's own nodes on it.
    pub async fn load(&self, graph: &Graph, options: chaski_gpu::Options) -> Result<Box<dyn Backend>> {
        chaski_gpu::load(&*self.device, graph, options).await
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.info().name)
    }
}

impl Api {
    /// Its devices, the best first, or why there are none.
    pub fn gpus(self) -> Result<&'static [Gpu], &'static str> {
        static FOUND: [OnceLock<Result<Vec<Gpu>, String>>; Api::ALL.len()] = [const { OnceLock::new() }; _];
        let found = FOUND[self as usize].get_or_init(|| {
            let mut devices = ask(self).map_err(|error| error.to_string())?;
            devices.sort_by_key(|device| (device.info().kind, std::cmp::Reverse(device.info().memory)));
            let gpu = |(index, device)| Gpu { name: DeviceChoice::Gpu(self, Some(index)), device };
            let gpus = Vec::from_iter(devices.into_iter().enumerate().map(gpu));
            if gpus.is_empty() { Err("no driver has found a device; install your GPU's".to_owned()) } else { Ok(gpus) }
        });
        found.as_deref().map_err(String::as_str)
    }
}

impl DeviceChoice {
    /// `None` is the CPU. A build that has OpenVINO does not ask for that here.
    pub fn gpu(self) -> Result<Option<&'static Gpu>> {
        match self {
            Self::Cpu => Ok(None),
            Self::OpenVino(_) => {
                Err(Error::Device(format!("the device {self} is missing: a browser does not have it")))
            }
            Self::Auto => Ok(best_real(Api::ALL.into_iter().flat_map(|api| api.gpus().unwrap_or_default()))),
            Self::Gpu(api, index) => {
                let missing = |cause| Error::Device(format!("the device {self} is missing: {cause}"));
                let gpus = api.gpus().map_err(|cause| missing(cause.to_owned()))?;
                let known = || Vec::from_iter(gpus.iter().map(Gpu::to_string)).join(", ");
                gpus.get(index.unwrap_or(0)).map(Some).ok_or_else(|| missing(format!("choose from {}", known())))
            }
        }
    }
}

/// The first of the best kind.
pub(crate) fn best_real<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Option<&'a Gpu> {
    gpus.filter(|gpu| gpu.info().kind != Kind::Software).min_by_key(|gpu| gpu.info().kind)
}

#[cfg(not(target_family = "wasm"))]
fn ask(api: Api) -> Result<Vec<Arc<dyn Device>>> {
    match api {
        Api::WebGpu => chaski_webgpu::devices(),
        Api::OpenCl => chaski_opencl::devices(dirs::cache_dir().map(|cache| cache.join("chaski/opencl")).as_deref()),
    }
}

#[cfg(target_family = "wasm")]
fn ask(api: Api) -> Result<Vec<Arc<dyn Device>>> {
    match api {
        #[cfg(feature = "browser-gpu")]
        Api::WebGpu => Ok(Vec::from_iter(chaski_webgpu::device())),
        _ => Err(Error::Device("this browser does not have it".to_owned())),
    }
}
