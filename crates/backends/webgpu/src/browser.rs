//! A browser's own WebGPU, which the worker has opened. `web/src/runtime/worker/gpu.ts` is the other side of this file.
//!
//! Numbers cross as `f64`, which is exact for any offset. A poll that is pending sets no waker: the worker polls again
//! when the submission has ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use chaski_gpu::{Binding, BufferId, Command, Device, Info, Kernel, Kind, Queue};
use chaski_graph::{Error, Result};

use crate::bindings::{STORAGE_BINDINGS, lay_out_params, storage};
use crate::source::source;

/// The numbers in a command.
const COMMAND_LEN: usize = 5 + 2 * STORAGE_BINDINGS;

mod imports {
    #[link(wasm_import_module = "gpu")]
    unsafe extern "C" {
        /// Writes the start of the adapter's name, or after a failed poll of its cause, and returns its length.
        pub fn text(target: *mut u8, room: usize) -> usize;
        /// Writes what the submission has read, which must be `len` bytes.
        pub fn take(queue: u32, target: *mut f32, len: usize);

        /// Whether it is software, whether it has subgroups, its largest buffer, and its largest binding. Without a
        /// device, all are zero.
        pub safe fn fact(index: usize) -> f64;
        pub safe fn open() -> u32;
        pub safe fn close(queue: u32);
        /// Returns the pipeline's number.
        pub safe fn build(name: *const u8, name_len: usize, source: *const u8, len: usize) -> u32;
        pub safe fn allocate(queue: u32, buffer: u32, bytes: f64, is_read: bool);
        pub safe fn write(queue: u32, buffer: u32, offset: f64, bytes: *const u8, len: usize);
        pub safe fn submit(
            queue: u32,
            commands: *const f64,
            len: usize,
            params: *const u32,
            words: usize,
            read_bytes: f64,
        );
        /// The codes are those of `BrowserQueue::poll`.
        pub safe fn poll() -> i32;
    }
}

struct Browser(Info);

struct BrowserQueue {
    id: u32,
    info: Info,
    pipelines: HashMap<Kernel, u32>,
    commands: Vec<[f64; COMMAND_LEN]>,
    params: Vec<u32>,
    read: Vec<f32>,
}

/// The worker's adapter, unless it could not be opened.
pub fn device() -> Option<Arc<dyn Device>> {
    let [is_software, has_subgroups, max_buffer, max_binding] = [0, 1, 2, 3].map(|index| imports::fact(index) as u64);
    // A browser tells neither the memory nor whose it is.
    let kind = if is_software == 1 { Kind::Software } else { Kind::Integrated };
    let (name, driver, has_subgroups) = (text(), "WebGPU".to_owned(), has_subgroups == 1);
    let info = Info { name, driver, kind, memory: None, max_buffer, max_binding, has_subgroups };
    (max_buffer > 0).then(|| Arc::new(Browser(info)) as _)
}

fn text() -> String {
    let mut bytes = [0; 1024];
    // SAFETY: it writes at most as many bytes as there is room for.
    let len = unsafe { imports::text(bytes.as_mut_ptr(), bytes.len()) };
    String::from_utf8_lossy(&bytes[..len]).into_owned()
}

impl Device for Browser {
    fn info(&self) -> &Info {
        &self.0
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        let (pipelines, commands, params, read) = Default::default();
        Ok(Box::new(BrowserQueue { id: imports::open(), info: self.0.clone(), pipelines, commands, params, read }))
    }
}

impl BrowserQueue {
    /// Its kind, four numbers, and then its bindings, each as buffer and offset.
    fn encode(&self, command: &Command) -> [f64; COMMAND_LEN] {
        let mut numbers = [0.0; COMMAND_LEN];
        let mut fill = |head: [f64; 5], bindings: &[Binding]| {
            let pairs = bindings.iter().flat_map(|binding| [binding.buffer.0.into(), binding.offset as f64]);
            numbers.iter_mut().zip(head.into_iter().chain(pairs)).for_each(|(slot, number)| *slot = number);
        };
        match *command {
            Command::Dispatch(ref dispatch) => {
                let [x, y, z] = dispatch.groups;
                fill([0, self.pipelines[&dispatch.kernel], x, y, z].map(f64::from), &storage(dispatch));
            }
            Command::Copy { from, to, bytes } => fill([1.0, bytes as f64, 0.0, 0.0, 0.0], &[to, from]),
            Command::Clear { to, bytes } => fill([2.0, bytes as f64, 0.0, 0.0, 0.0], &[to]),
        }
        numbers
    }
}

impl Queue for BrowserQueue {
    fn build(&mut self, kernel: Kernel) -> Result<()> {
        self.pipelines.entry(kernel).or_insert_with(|| {
            let recipe = kernel.recipe(self.info.has_subgroups);
            let source = if self.info.has_subgroups { "enable subgroups;\n" } else { "" }.to_owned() + &source(&recipe);
            imports::build(recipe.name.as_ptr(), recipe.name.len(), source.as_ptr(), source.len())
        });
        Ok(())
    }

    fn allocate(&mut self, buffer: BufferId, bytes: u64) -> Result<()> {
        if bytes > self.info.max_buffer {
            return Err(Error::DeviceFull(self.info.name.clone()));
        }
        imports::allocate(self.id, buffer.0, bytes as f64, buffer == BufferId::READBACK);
        Ok(())
    }

    fn write(&mut self, to: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        imports::write(self.id, to.0, offset as f64, bytes.as_ptr(), bytes.len());
        Ok(())
    }

    fn submit(&mut self, commands: &[Command], read_bytes: u64) -> Result<()> {
        let mut encoded = std::mem::take(&mut self.commands);
        encoded.clear();
        encoded.extend(commands.iter().map(|command| self.encode(command)));
        lay_out_params(commands, &mut self.params);
        self.read.resize(read_bytes as usize / size_of::<f32>(), 0.0);
        let (numbers, params) = (encoded.as_flattened(), &self.params);
        imports::submit(self.id, numbers.as_ptr(), numbers.len(), params.as_ptr(), params.len(), read_bytes as f64);
        self.commands = encoded;
        Ok(())
    }

    fn poll(&mut self, _: &mut Context<'_>, take: &mut dyn FnMut(&[f32])) -> Poll<Result<()>> {
        let name = || self.info.name.clone();
        Poll::Ready(match imports::poll() {
            -1 => return Poll::Pending,
            -2 => {
                // SAFETY: there is room for just the bytes that were asked for.
                unsafe { imports::take(self.id, self.read.as_mut_ptr(), size_of_val(&self.read[..])) };
                take(&self.read);
                Ok(())
            }
            -3 => Err(Error::DeviceFull(name())),
            -4 => Err(Error::DeviceLost { name: name(), cause: text() }),
            // Any other number is that of a pipeline which was refused.
            code => match self.pipelines.iter().find(|(_, pipeline)| i32::try_from(**pipeline) == Ok(code)) {
                Some((kernel, _)) => {
                    Err(Error::Kernel { kernel: kernel.recipe(false).name, device: name(), cause: text() })
                }
                None => Err(Error::Device(format!("{} failed ({}); use another --device", name(), text()))),
            },
        })
    }
}

impl Drop for BrowserQueue {
    fn drop(&mut self) {
        imports::close(self.id);
    }
}
