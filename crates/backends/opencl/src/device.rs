//! Finds the devices, and opens one when it is first used.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chaski_gpu::{Info, Kind, Queue, SharedSession, uses_subgroups};
use chaski_graph::Result;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::platform::{Platform, get_platforms};

use crate::error::missing;
use crate::language::Language;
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
            let Ok(Some((info, language))) = describe(&platform, &device) else { continue };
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

/// Also gives the compiler's option for the language that the kernels then need. `None` if it cannot run them.
fn describe(platform: &Platform, device: &Device) -> opencl3::Result<Option<(Info, &'static str)>> {
    let (name, version) = (device.name()?.trim().to_owned(), device.version()?);
    let is_usable = device.available()? && device.compiler_available()?;
    let language = Language::choose(&version, &device.opencl_c_version()?, &device.extensions()?, uses_subgroups());
    let Some(Language { option, has_subgroups }) = language.filter(|_| is_usable) else {
        tracing::info!("{name} ({version}) is left out: it must be available, with OpenCL 1.2 and a compiler");
        return Ok(None);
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
        name,
        driver: format!("{} {}", platform.name()?, device.driver_version()?),
        kind,
        memory: Some(device.global_mem_size()?),
        max_buffer,
        max_binding: max_buffer,
        has_subgroups,
    };
    Ok(Some((info, option)))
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
