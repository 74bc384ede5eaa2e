//! An open device, with what all its queues share.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chaski_gpu::Info;
use chaski_graph::{Error, Result};
use opencl3::context::Context;
use opencl3::device::Device;

use crate::error::failed;
use crate::programs::Programs;

pub struct Session {
    pub info: Info,
    pub device: Device,
    pub programs: Programs,
    pub context: Context,
    is_lost: AtomicBool,
}

impl Session {
    /// `language` is the compiler's option, and `cache` the folder for programs.
    pub fn open(device: Device, info: Info, language: &str, cache: Option<&Path>) -> Result<Self> {
        let context = Context::from_device(&device).map_err(|error| failed(&info.name, error))?;
        Ok(Self { info, device, programs: Programs::new(language, cache), context, is_lost: AtomicBool::new(false) })
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    pub fn check<T>(&self, outcome: opencl3::Result<T>) -> Result<T> {
        let outcome = outcome.map_err(|error| failed(&self.info.name, error));
        self.is_lost.fetch_or(matches!(outcome, Err(Error::DeviceLost { .. })), Relaxed);
        outcome
    }
}
