//! Runs each step as one submission with one readback.

mod load;
#[cfg(not(target_family = "wasm"))]
mod pages;

use std::task::{Context, Poll, ready};

use chaski_graph::plan::Plan;
use chaski_graph::{Backend, Batch, Error, Outputs, PageId, PageKind, Part, Result};
pub use load::{Options, load};

use crate::placement::Placement;
use crate::pool::Pool;
use crate::readback::Readback;
use crate::record::{Memo, Recorder, Scratch};
use crate::tape::Tape;
use crate::weights::QUAD;
use crate::{BufferId, Command, Info, Queue};

struct Gpu {
    queue: Box<dyn Queue>,
    info: Info,
    plan: Plan<Placement>,
    /// The plan's buffers are numbered from this one.
    first_value: BufferId,
    /// By [`PageKind`].
    pools: [Pool; 3],
    /// They are kept until a submission has succeeded.
    page_copies: Vec<(PageKind, PageId, PageId)>,
    /// By buffer, for those that grow.
    sizes: Vec<u64>,
    tape: Tape,
    memo: Memo,
    readback: Readback,
    is_busy: bool,
}

impl Gpu {
    /// Records a submission, and sees to its kernels and buffers.
    fn prepare(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        self.start_tape();
        let Self { plan, tape, memo, readback, first_value, .. } = self;
        memo.clear();
        readback.clear();
        let max_binding = self.info.max_binding;
        Recorder { tape, memo, readback, plan, batch, first_value: *first_value, max_binding }.part(part)?;
        tape.need(BufferId::TABLES, size_of_val(&tape.tables[..]).max(1) as u64);
        tape.need(BufferId::NO_STATE, 1);
        tape.need(BufferId::UPLOAD, size_of_val(&tape.upload[..]) as u64);
        if tape.needs[BufferId::TABLES.index()] > max_binding {
            return Err(Error::Device(format!("the batch is too large for {}; use a lower -b", self.info.name)));
        }
        self.provide()
    }

    /// Every submission begins with the copies of pages that are due.
    fn start_tape(&mut self) {
        let tape = &mut self.tape;
        tape.clear();
        // WebGPU cannot copy within a buffer.
        for &(kind, from, to) in &self.page_copies {
            let pool = &self.pools[kind as usize];
            for ((from, bytes), (to, _)) in pool.parts(from).zip(pool.parts(to)) {
                let between = Scratch::First.id();
                tape.need(between, bytes);
                tape.commands.push(Command::Copy { from, to: between.into(), bytes });
                tape.commands.push(Command::Copy { from: between.into(), to, bytes });
            }
        }
    }

    /// Makes the buffers and kernels that the tape needs.
    fn provide(&mut self) -> Result<()> {
        let tape = &self.tape;
        self.sizes.resize(tape.needs.len(), 0);
        for (index, (size, &need)) in self.sizes.iter_mut().zip(&tape.needs).enumerate().filter(|(_, (a, b))| **a < **b)
        {
            if need > self.info.max_buffer {
                return Err(Error::DeviceFull(self.info.name.clone()));
            }
            // The tables grow with every page, so there is some room to spare.
            let roomy = (*size + *size / 2).min(self.info.max_buffer / 2).max(need).next_multiple_of(QUAD as u64);
            *size = 0;
            self.queue.allocate(BufferId(index as u32), roomy)?;
            *size = roomy;
        }
        tape.commands.iter().filter_map(Command::as_dispatch).try_for_each(|dispatch| self.queue.build(dispatch.kernel))
    }

    /// Takes note of how a submission has ended.
    fn conclude(&mut self, outcome: Result<()>) -> Result<()> {
        self.is_busy = false;
        match outcome {
            Ok(()) => self.page_copies.clear(),
            // Any of them may be what failed.
            Err(_) => self.sizes.fill(0),
        }
        outcome
    }
}

impl Backend for Gpu {
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        for sequence in batch.sequences() {
            let is_held = |kind| batch.pages(sequence, kind).iter().all(|&page| self.pools[kind as usize].has(page));
            let states = &self.pools[PageKind::State as usize];
            let has_snapshots = batch.snapshots(sequence).iter().all(|snapshot| states.has(snapshot.page));
            assert!(PageKind::ALL.into_iter().all(is_held) && has_snapshots, "a page is outside its pool");
        }
        self.prepare(batch, part)?;
        let Tape { commands, tables, upload, .. } = &self.tape;
        let data = [(BufferId::TABLES, bytemuck::cast_slice(tables)), (BufferId::UPLOAD, bytemuck::cast_slice(upload))];
        for (buffer, bytes) in data.into_iter().filter(|(_, bytes): &(_, &[u8])| !bytes.is_empty()) {
            self.queue.write(buffer, 0, bytes)?;
        }
        self.queue.submit(commands, self.readback.bytes())?;
        self.is_busy = true;
        Ok(())
    }

    fn poll_done(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if !self.is_busy {
            return Poll::Ready(Ok(()));
        }
        let outcome = ready!(self.queue.poll(context, &mut |read| self.readback.deliver(read)));
        Poll::Ready(self.conclude(outcome))
    }

    fn outputs(&mut self) -> Outputs<'_> {
        self.readback.outputs()
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.page_copies.push((kind, from, to));
        Ok(())
    }

    #[cfg(not(target_family = "wasm"))]
    fn page_bytes(&self, kind: PageKind) -> Option<usize> {
        Some(self.pools[kind as usize].page_bytes() as usize)
    }

    #[cfg(not(target_family = "wasm"))]
    fn export_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> Result<()> {
        self.read_page(kind, page, bytes)
    }

    #[cfg(not(target_family = "wasm"))]
    fn import_page(&mut self, kind: PageKind, page: PageId, bytes: &[u8]) -> Result<()> {
        self.write_page(kind, page, bytes)
    }
}
