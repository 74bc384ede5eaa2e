//! `chaski glue`: a GLUE session on standard input and output, each message behind its length.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use chaski_api::{Arrival, BuiltInDecoders, Decoders, DiskCache};
use chaski_devices::DeviceChoice;
use chaski_gguf::{MappedFile, Source};
use chaski_glue::{Host, Session};
use chaski_hub::Hub;
use tracing::level_filters::LevelFilter;

use crate::disk_cache::DiskCacheFlags;
use crate::gpu_flags::DeviceFlag;
use crate::memory;
use crate::terminal::{self, note};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceFlag,

    #[command(flatten)]
    disk_cache: DiskCacheFlags,
}

pub fn main(args: Args) -> Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut session = Session::new(Process { start: Instant::now(), args });
    while let Some(message) = read_message(&mut input)? {
        let answer = pollster::block_on(session.handle(&message));
        output.write_all(&[&u32::try_from(answer.len())?.to_le_bytes(), &answer[..]].concat())?;
        output.flush()?;
    }
    Ok(())
}

/// `None` if the input ends between two messages.
fn read_message(input: &mut impl Read) -> Result<Option<Vec<u8>>> {
    const ADVICE: &str = "send each message whole, after its length as a little-endian u32";
    // Memory is taken as bytes arrive, so a wrong length costs none.
    let mut read_up_to = |len: u32| {
        let mut bytes = Vec::new();
        let outcome = input.take(len.into()).read_to_end(&mut bytes);
        outcome.map(|_| bytes).map_err(|cause| anyhow!("cannot read standard input: {cause}"))
    };
    let len = match read_up_to(4)?[..] {
        [] => return Ok(None),
        ref bytes => {
            u32::from_le_bytes(bytes.try_into().map_err(|_| anyhow!("the input ends inside a length; {ADVICE}"))?)
        }
    };
    let message = read_up_to(len)?;
    ensure!(
        message.len() == len as usize,
        "the input ends after {} of a message's {len} bytes; {ADVICE}",
        message.len()
    );
    Ok(Some(message))
}

struct Process {
    start: Instant,
    args: Args,
}

impl Host for Process {
    fn open(&self, name: &str) -> io::Result<Arc<dyn Source>> {
        Ok(Arc::new(MappedFile::open(Path::new(name))?))
    }

    /// A PEFT folder is imported. As with a model, nothing is downloaded.
    fn open_adapter(&self, name: &str, model: &str) -> io::Result<Arc<dyn Source>> {
        if !Path::new(name).is_dir() {
            return self.open(name);
        }
        let imported = Hub::from_env().and_then(|hub| hub.resolve_adapter(name, Path::new(model)));
        Ok(Arc::new(MappedFile::open(&imported.map_err(io::Error::other)?)?))
    }

    fn disk_cache(&self) -> Option<DiskCache> {
        self.args.disk_cache.options()
    }

    fn arrival(&self) -> Arrival {
        chaski_server::arrival()
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn step_clock(&self) -> Option<Box<dyn Fn() -> Duration + Send>> {
        let start = self.start;
        Some(Box::new(move || start.elapsed()))
    }

    /// Where the system does not tell, nothing is refused for lack of it.
    fn free_memory(&self) -> usize {
        memory::free()
    }

    fn device(&self) -> Option<DeviceChoice> {
        self.args.device.device
    }

    fn decoders(&self) -> &dyn Decoders {
        &BuiltInDecoders
    }

    fn set_log_level(&self, level: LevelFilter) {
        terminal::set_log_level(level);
    }

    fn print(&self, line: &str) {
        note!("{line}");
    }
}
