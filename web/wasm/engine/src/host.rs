//! The worker as a session's host.

use std::arch::wasm32::memory_size;
use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use chaski_api::Arrival;
use chaski_devices::{Api, DeviceChoice, Kind};
use chaski_gguf::Source;
use chaski_glue::Host;
use chaski_media::{Decoders, RemoteDecoders};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use crate::{imports, log};

const PAGE_BYTES: usize = 1 << 16;

type Exchange = fn(&[u8]) -> Result<Vec<u8>, String>;

pub struct Worker {
    /// How far the memory may grow.
    max_pages: usize,
    decoders: RemoteDecoders<Exchange>,
}

impl Worker {
    pub fn new(max_pages: usize) -> Self {
        Self { max_pages, decoders: RemoteDecoders::new(decode) }
    }
}

impl Host for Worker {
    fn open(&self, name: &str) -> io::Result<Arc<dyn Source>> {
        let size = imports::file_size(name.as_ptr(), name.len());
        if size < 0.0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Arc::new(Blob { name: name.to_owned(), size: size as u64 }))
    }

    fn arrival(&self) -> Arrival {
        let time = (imports::unix_ms() / 1000.0) as i64;
        Arrival { time, utc_offset: imports::utc_offset(), random: [imports::random(), imports::random()] }
    }

    fn now(&self) -> Duration {
        Duration::from_secs_f64(imports::steady_ms() / 1000.0)
    }

    /// What the memory can still grow by, since the page starts a new worker for each model.
    fn free_memory(&self) -> usize {
        (self.max_pages - memory_size(0)) * PAGE_BYTES
    }

    /// The page fetches a module with the GPU back end for a software adapter only if it was asked to.
    fn device(&self) -> Option<DeviceChoice> {
        Some(match Api::WebGpu.gpus() {
            Ok([gpu, ..]) if gpu.info().kind == Kind::Software => gpu.name,
            Ok(_) => DeviceChoice::Auto,
            Err(_) => DeviceChoice::Cpu,
        })
    }

    fn decoders(&self) -> &dyn Decoders {
        &self.decoders
    }

    fn set_log_level(&self, level: LevelFilter) {
        log::show(level);
    }

    fn print(&self, line: &str) {
        log::write(Level::INFO, line);
    }
}

/// One of the page's files. Every thread's worker has them all, under the same names.
struct Blob {
    name: String,
    size: u64,
}

impl Source for Blob {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        if offset.saturating_add(len as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| io::Error::other(format!("out of memory for {len} more bytes")))?;
        // SAFETY: there is room for `len` bytes, and the import returns only if it has written them all.
        unsafe {
            imports::read(self.name.as_ptr(), self.name.len(), offset as f64, bytes.as_mut_ptr(), len);
            bytes.set_len(len);
        }
        Ok(bytes.into())
    }
}

fn decode(request: &[u8]) -> Result<Vec<u8>, String> {
    match imports::decode(request.as_ptr(), request.len()) {
        len @ 0.. => Ok(imports::offered(len as usize)),
        inverted => Err(String::from_utf8_lossy(&imports::offered(!inverted as usize)).into_owned()),
    }
}
