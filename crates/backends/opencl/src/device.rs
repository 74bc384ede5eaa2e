//! Finds the devices, and opens one when it is first used.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chaski_gpu::{Info, Kind, Queue, SharedSession, uses_subgroups};
use chaski_graph::Result;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::platform::{Platform, get_platforms};

use crate::error::missing;
use crate::queue::OpenClQueue;
use crate::session::Session;

struct OpenCl {
    device: Device,
    info: Info,
    language: &'static str,
    cache: Option<PathBuf>,
    session: SharedSession<Session>,
}

/// Those of every driver. They keep the programs that they build in the folder `cache`.
pub fn devices(cache: Option<&Path>) -> Result<Vec<Arc<dyn chaski_gpu::Device>>> {
    Ok(find(cache)?.into_iter().map(|device| Arc::new(device) as _).collect())
}

fn find(cache: Option<&Path>) -> Result<Vec<OpenCl>> {
    let mut found = Vec::new();
    // A driver whose hardware is absent or faulty fails here, which is no reason to hide the others.
    for platform in get_platforms().map_err(missing)? {
        for device in platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default().into_iter().map(Device::new) {
            let Ok((info, language)) = describe(&platform, &device) else { continue };
            found.push(OpenCl {
                device,
                info,
                language,
                cache: cache.map(Path::to_owned),
                session: SharedSession::default(),
            });
        }
    }
    Ok(found)
}

/// Also gives the compiler's option for the language that the kernels then need.
fn describe(platform: &Platform, device: &Device) -> opencl3::Result<(Info, &'static str)> {
    let (extensions, version) = (device.extensions()?, device.version()?);
    let has = |wanted| extensions.split(' ').any(|extension| extension == wanted);
    let is_intel_like = has("cl_intel_subgroups");
    let has_subgroups = uses_subgroups() && (is_intel_like || has("cl_khr_subgroups"));
    let language = match version.strip_prefix("OpenCL ").and_then(|number| number.chars().next()) {
        Some('3'..) if has_subgroups => "-cl-std=CL3.0",
        Some('2') if has_subgroups => "-cl-std=CL2.0",
        _ => "-cl-std=CL1.2",
    };
    // Emulators claim to be accelerators, or of every type.
    let is_gpu = device.dev_type()? & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_GPU;
    let kind = match (is_gpu, device.host_unified_memory().unwrap_or(false)) {
        (false, _) => Kind::Software,
        (true, true) => Kind::Integrated,
        (true, false) => Kind::Discrete,
    };
    // Kernels count floats in 32 bits.
    let max_buffer = device.max_mem_alloc_size()?.min(1 << 33);
    let info = Info {
        name: device.name()?.trim().to_owned(),
        driver: format!("{} {}", platform.name()?, device.driver_version()?),
        kind,
        memory: Some(device.global_mem_size()?),
        max_buffer,
        max_binding: max_buffer,
        has_subgroups,
    };
    Ok((info, language))
}

impl chaski_gpu::Device for OpenCl {
    fn info(&self) -> &Info {
        &self.info
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(OpenClQueue::new(self.session()?)?))
    }
}

impl OpenCl {
    fn session(&self) -> Result<Arc<Session>> {
        let open = || Session::open(self.device, self.info.clone(), self.language, self.cache.as_deref());
        self.session.get(Session::is_lost, open)
    }
}

#[cfg(test)]
mod tests {
    use chaski_gpu::{BufferId, Device};
    use opencl3::error_codes::{CL_DEVICE_NOT_AVAILABLE, ClError};

    use super::*;

    #[test]
    #[ignore = "needs an OpenCL driver, such as PoCL"]
    fn queues_share_a_context_until_it_is_lost() {
        let device = find(None).unwrap().remove(0);
        let session = || {
            device.queue().unwrap().allocate(BufferId::TABLES, 16).unwrap();
            device.session().unwrap()
        };
        let first = session();
        assert!(Arc::ptr_eq(&first, &session()));
        first.check::<()>(Err(ClError(CL_DEVICE_NOT_AVAILABLE))).unwrap_err();
        assert!(!Arc::ptr_eq(&first, &session()));
    }
}
