//! Runs commands on an in-order command queue.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::task::{Context, Poll};

use chaski_gpu::{Binding, BufferId, Command, Dispatch, Kernel, Queue};
use chaski_graph::{Error, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::{CL_OUT_OF_RESOURCES, ClError};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, cl_mem};

use crate::session::Session;

pub struct OpenClQueue {
    queue: CommandQueue,
    kernels: HashMap<Kernel, opencl3::kernel::Kernel>,
    /// The sub-buffers that stand for bindings with an offset.
    tails: HashMap<Binding, Buffer<u8>>,
    buffers: HashMap<BufferId, Buffer<u8>>,
    /// What the next poll reads into.
    read: Vec<f32>,
    /// Whether a kernel may be running.
    is_computing: bool,
    session: Arc<Session>,
}

impl OpenClQueue {
    pub fn new(session: Arc<Session>) -> Result<Self> {
        let queue = session.check(CommandQueue::create_default(&session.context, 0))?;
        let (kernels, tails, buffers, read) = Default::default();
        Ok(Self { queue, kernels, tails, buffers, read, is_computing: false, session })
    }

    /// Drivers have one code for a lack of memory and for a reset. Without a kernel to cause a reset, it is the memory.
    fn check<T>(&self, outcome: opencl3::Result<T>) -> Result<T> {
        match outcome {
            Err(ClError(CL_OUT_OF_RESOURCES)) if !self.is_computing => {
                Err(Error::DeviceFull(self.session.info.name.clone()))
            }
            outcome => self.session.check(outcome),
        }
    }

    fn enqueue(&mut self, command: &Command) -> opencl3::Result<()> {
        match *command {
            Command::Dispatch(ref dispatch) => self.dispatch(dispatch),
            Command::Copy { from, to, bytes } => {
                let [Some(source), Some(target)] = self.buffers.get_disjoint_mut([&from.buffer, &to.buffer]) else {
                    unreachable!("commands name only buffers that exist")
                };
                let [from, to, bytes] = [from.offset, to.offset, bytes].map(|number| number as usize);
                // SAFETY: no host memory is involved, and the driver checks both ranges.
                unsafe { self.queue.enqueue_copy_buffer(source, target, from, to, bytes, &[]) }.map(drop)
            }
            Command::Clear { to, bytes } => {
                let target = self.buffers.get_mut(&to.buffer).expect("commands name only buffers that exist");
                // SAFETY: the pattern is copied by the call, and the driver checks the range.
                unsafe { self.queue.enqueue_fill_buffer(target, &[0; 4], to.offset as usize, bytes as usize, &[]) }
                    .map(drop)
            }
        }
    }

    fn dispatch(&mut self, &Dispatch { kernel, params, out, inputs, state, groups }: &Dispatch) -> opencl3::Result<()> {
        let bindings = [out, BufferId::TABLES.into()].into_iter().chain(inputs.into_iter().flatten());
        for (index, binding) in (1..).zip(bindings.chain(state.map(Binding::from))) {
            let memory = self.memory(binding)?;
            // SAFETY: every argument of a kernel after the first is a buffer.
            unsafe { self.kernels[&kernel].set_arg(index, &memory)? };
        }
        let local = [kernel.threads() as usize, 1, 1];
        let global: [usize; 3] = std::array::from_fn(|axis| groups[axis] as usize * local[axis]);
        let kernel = &self.kernels[&kernel];
        // SAFETY: the first argument is a struct of just so many words, both sizes have three axes, and a dispatch is
        // recorded together with the buffer sizes that keep it in bounds.
        unsafe {
            kernel.set_arg(0, &params)?;
            self.queue.enqueue_nd_range_kernel(kernel.get(), 3, null(), global.as_ptr(), local.as_ptr(), &[]).map(drop)
        }
    }

    fn memory(&mut self, binding: Binding) -> opencl3::Result<cl_mem> {
        let (buffer, start) = (&self.buffers[&binding.buffer], binding.offset as usize);
        if start == 0 {
            return Ok(buffer.get());
        }
        Ok(match self.tails.entry(binding) {
            Entry::Occupied(entry) => entry.get().get(),
            Entry::Vacant(entry) => {
                // SAFETY: the driver checks the range, and no kernel gets two parts of a buffer that it writes.
                entry
                    .insert(unsafe { buffer.create_sub_buffer(CL_MEM_READ_WRITE, start, buffer.size()? - start)? })
                    .get()
            }
        })
    }
}

impl Queue for OpenClQueue {
    fn build(&mut self, kernel: Kernel) -> Result<()> {
        if let Entry::Vacant(entry) = self.kernels.entry(kernel) {
            entry.insert(self.session.programs.instance(&self.session, kernel)?);
        }
        Ok(())
    }

    fn allocate(&mut self, buffer: BufferId, bytes: u64) -> Result<()> {
        self.tails.retain(|binding, _| binding.buffer != buffer);
        self.buffers.remove(&buffer);
        // SAFETY: there is no host pointer.
        let made = unsafe { Buffer::create(&self.session.context, CL_MEM_READ_WRITE, bytes as usize, null_mut()) };
        self.buffers.insert(buffer, self.check(made)?);
        let outcome = self.enqueue(&Command::Clear { to: buffer.into(), bytes });
        self.check(outcome)
    }

    fn write(&mut self, to: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        let target = self.buffers.get_mut(&to).expect("only buffers that exist are written");
        // SAFETY: the call blocks, so the bytes outlive it, and the driver checks the range.
        let outcome = unsafe { self.queue.enqueue_write_buffer(target, CL_BLOCKING, offset as usize, bytes, &[]) };
        self.check(outcome.map(drop))
    }

    fn submit(&mut self, commands: &[Command], read_bytes: u64) -> Result<()> {
        self.read.resize(read_bytes as usize / size_of::<f32>(), 0.0);
        self.is_computing |= commands.iter().any(|command| command.as_dispatch().is_some());
        let outcome = commands.iter().try_for_each(|command| self.enqueue(command)).and_then(|()| self.queue.flush());
        self.check(outcome)
    }

    fn poll(&mut self, _: &mut Context<'_>, take: &mut dyn FnMut(&[f32])) -> Poll<Result<()>> {
        let outcome = match bytemuck::cast_slice_mut(&mut self.read) {
            [] => self.queue.finish(),
            to => {
                let from = &self.buffers[&BufferId::READBACK];
                // SAFETY: the call blocks, so the memory outlives it, and the driver checks the range.
                unsafe { self.queue.enqueue_read_buffer(from, CL_BLOCKING, 0, to, &[]) }.map(drop)
            }
        };
        self.is_computing &= outcome.is_err();
        Poll::Ready(self.check(outcome).map(|()| take(&self.read)))
    }
}

impl Drop for OpenClQueue {
    /// Some drivers crash if the process ends while they still work.
    fn drop(&mut self) {
        _ = self.queue.finish();
    }
}
