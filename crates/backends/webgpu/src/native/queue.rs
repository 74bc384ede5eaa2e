//! Runs commands as one command buffer.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};

use chaski_gpu::{Binding, BufferId, Command, Dispatch, Kernel, PARAM_WORDS, Queue};
use chaski_graph::Result;
use wgpu::{
    BindGroup, BindGroupDescriptor, BindGroupEntry, BindingResource, Buffer, BufferAsyncError, BufferBinding,
    BufferDescriptor, BufferSize, BufferUsages, CommandEncoder, ComputePipeline, MapMode, PollType, SubmissionIndex,
};

use super::session::Session;
use crate::bindings::{PARAMS_STRIDE, STORAGE_BINDINGS, lay_out_params, storage};

/// The buffer of all dispatches' parameters.
const PARAMS: BufferId = BufferId(u32::MAX);
/// On Metal, `wgpu` does not report a command buffer that was aborted. So each one ends by copying its number from
/// behind the parameters to behind what is read, where that is checked.
const RECEIPT_BYTES: u64 = size_of::<u32>() as u64;

type Mapped = Result<(), BufferAsyncError>;

pub struct WebGpuQueue {
    session: Arc<Session>,
    pipelines: HashMap<Kernel, ComputePipeline>,
    buffers: HashMap<BufferId, Buffer>,
    bind_groups: HashMap<[Binding; STORAGE_BINDINGS], BindGroup>,
    params: Vec<u32>,
    submissions: u32,
    /// With the bytes that it reads.
    submitted: Option<(SubmissionIndex, u64)>,
    mapped: (mpsc::SyncSender<Mapped>, mpsc::Receiver<Mapped>),
}

impl WebGpuQueue {
    pub fn new(session: Arc<Session>) -> Self {
        let (pipelines, buffers, bind_groups, params) = Default::default();
        let mapped = mpsc::sync_channel(1);
        Self { session, pipelines, buffers, bind_groups, params, submissions: 0, submitted: None, mapped }
    }

    /// Returns the command that gives the receipt.
    fn write_params(&mut self, commands: &[Command], read_bytes: u64) -> Result<Command> {
        let mut params = std::mem::take(&mut self.params);
        lay_out_params(commands, &mut params);
        self.submissions = self.submissions.wrapping_add(1);
        params.push(self.submissions);
        let bytes = size_of_val(&params[..]) as u64;
        if self.buffers.get(&PARAMS).is_none_or(|buffer| buffer.size() < bytes) {
            self.allocate(PARAMS, 2 * bytes.max(256))?;
        }
        let outcome = self.write(PARAMS, 0, bytemuck::cast_slice(&params));
        self.params = params;
        let from = Binding { buffer: PARAMS, offset: bytes - RECEIPT_BYTES };
        let to = Binding { buffer: BufferId::READBACK, offset: read_bytes };
        outcome.map(|()| Command::Copy { from, to, bytes: RECEIPT_BYTES })
    }

    fn encode(&mut self, commands: &[Command], encoder: &mut CommandEncoder) {
        let mut offsets = (0..).step_by(PARAMS_STRIDE * size_of::<u32>());
        for run in commands.chunk_by(|a, b| a.as_dispatch().and(b.as_dispatch()).is_some()) {
            match run[0] {
                Command::Copy { from, to, bytes } => {
                    let (source, target) = (&self.buffers[&from.buffer], &self.buffers[&to.buffer]);
                    encoder.copy_buffer_to_buffer(source, from.offset, target, to.offset, bytes);
                }
                Command::Clear { to, bytes } => encoder.clear_buffer(&self.buffers[&to.buffer], to.offset, Some(bytes)),
                Command::Dispatch(_) => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for (dispatch, offset) in run.iter().filter_map(Command::as_dispatch).zip(&mut offsets) {
                        pass.set_pipeline(&self.pipelines[&dispatch.kernel]);
                        pass.set_bind_group(0, self.bind_group(dispatch), &[offset]);
                        let [x, y, z] = dispatch.groups;
                        pass.dispatch_workgroups(x, y, z);
                    }
                }
            }
        }
    }

    fn bind_group(&mut self, dispatch: &Dispatch) -> &BindGroup {
        let Self { session, buffers, bind_groups, .. } = self;
        bind_groups.entry(storage(dispatch)).or_insert_with_key(|storage| {
            let bindings = [PARAMS.into()].into_iter().chain(*storage);
            let entries = Vec::from_iter((0..).zip(bindings).map(|(binding, Binding { buffer, offset })| {
                let most =
                    if buffer == PARAMS { size_of::<[u32; PARAM_WORDS]>() as u64 } else { session.info.max_binding };
                let (buffer, size) = (&buffers[&buffer], BufferSize::new(most.min(buffers[&buffer].size() - offset)));
                BindGroupEntry { binding, resource: BindingResource::Buffer(BufferBinding { buffer, offset, size }) }
            }));
            session.device.create_bind_group(&BindGroupDescriptor {
                label: None,
                layout: &session.bindings,
                entries: &entries,
            })
        })
    }

    fn wait(&mut self, take: &mut dyn FnMut(&[f32])) -> Result<()> {
        let (session, Some((index, bytes))) = (&self.session, self.submitted.take()) else { return Ok(()) };
        let wait = || session.device.poll(PollType::Wait { submission_index: Some(index), timeout: None });
        // `wgpu` panics if the device is lost while it waits.
        let waited =
            session.check(|| catch_unwind(AssertUnwindSafe(wait)))?.map_err(|_| session.lost("while it worked"))?;
        waited.map_err(|error| session.lost(error))?;
        // Another thread's poll may be the one that calls back.
        self.mapped.1.recv().expect("the queue holds a sender").map_err(|error| session.lost(error))?;
        let buffer = &self.buffers[&BufferId::READBACK];
        {
            let mapped = buffer.get_mapped_range(..bytes + RECEIPT_BYTES).map_err(|error| session.lost(error))?;
            let read = mapped.strip_suffix(&self.submissions.to_ne_bytes());
            take(bytemuck::cast_slice(read.ok_or_else(|| session.lost("it gave up in the middle of its work"))?));
        }
        session.check(|| buffer.unmap())
    }
}

impl Queue for WebGpuQueue {
    fn build(&mut self, kernel: Kernel) -> Result<()> {
        if let Entry::Vacant(entry) = self.pipelines.entry(kernel) {
            entry.insert(self.session.pipeline(kernel)?);
        }
        Ok(())
    }

    fn allocate(&mut self, buffer: BufferId, size: u64) -> Result<()> {
        if self.buffers.remove(&buffer).is_some() {
            self.bind_groups.clear();
        }
        let (usage, size) = match buffer {
            PARAMS => (BufferUsages::UNIFORM | BufferUsages::COPY_SRC, size),
            BufferId::READBACK => (BufferUsages::MAP_READ, size + RECEIPT_BYTES),
            _ => (BufferUsages::STORAGE | BufferUsages::COPY_SRC, size),
        };
        let descriptor =
            BufferDescriptor { label: None, size, usage: usage | BufferUsages::COPY_DST, mapped_at_creation: false };
        self.buffers.insert(buffer, self.session.check(|| self.session.device.create_buffer(&descriptor))?);
        Ok(())
    }

    fn write(&mut self, to: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        self.session.check(|| self.session.queue.write_buffer(&self.buffers[&to], offset, bytes))
    }

    fn submit(&mut self, commands: &[Command], read_bytes: u64) -> Result<()> {
        if !self.buffers.contains_key(&BufferId::READBACK) {
            self.allocate(BufferId::READBACK, 0)?;
        }
        let receipt = self.write_params(commands, read_bytes)?;
        let session = self.session.clone();
        let index = session.check(|| {
            let mut encoder = session.device.create_command_encoder(&Default::default());
            self.encode(commands, &mut encoder);
            self.encode(&[receipt], &mut encoder);
            session.queue.submit([encoder.finish()])
        })?;
        let index = index.ok_or_else(|| session.lost("it takes no more work"))?;
        let (buffer, mapped) = (&self.buffers[&BufferId::READBACK], self.mapped.0.clone());
        let tell = move |outcome| _ = mapped.try_send(outcome);
        session.check(|| buffer.map_async(MapMode::Read, ..read_bytes + RECEIPT_BYTES, tell))?;
        self.submitted = Some((index, read_bytes));
        Ok(())
    }

    fn poll(&mut self, _: &mut Context<'_>, take: &mut dyn FnMut(&[f32])) -> Poll<Result<()>> {
        Poll::Ready(self.wait(take))
    }
}
