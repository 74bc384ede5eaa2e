//! Loads a graph onto a device, and runs each step as one submission with one readback.

#[cfg(not(target_family = "wasm"))]
mod pages;

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use chaski_graph::plan::Plan;
use chaski_graph::{Backend, Batch, CacheTypes, Error, Graph, Op, Outputs, PAGE_LEN, PageId, Part, Result, Share};

use crate::cache::MAX_HEAD_LEN;
use crate::placement::{Piece, Placement};
use crate::readback::Readback;
use crate::record::{Memo, Recorder, Scratch};
use crate::tape::Tape;
use crate::weights::QUAD;
use crate::{Binding, BufferId, Command, Device, Info, Queue};

/// So much of a file is repacked and written at a time.
const WRITE_BYTES: usize = 4 << 20;
/// A driver keeps a copy of what is written until the device has taken it, so a load waits after this much.
const IN_FLIGHT_BYTES: usize = 64 << 20;

const USUAL_TOP_K: usize = 64;

/// How a graph is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// The tokens that the cache has room for. It takes its memory at once.
    pub cache_len: usize,
    /// The rows that buffers and kernels are made ready for. A larger step makes its own.
    pub batch_len: usize,
}

impl Options {
    pub(crate) fn pages(&self) -> usize {
        self.cache_len.div_ceil(PAGE_LEN)
    }
}

struct Gpu {
    queue: Box<dyn Queue>,
    info: Info,
    plan: Plan<Placement>,
    /// The plan's buffers are numbered from this one.
    first_value: BufferId,
    /// The cache's buffers, each with the size of its part of a page.
    caches: Vec<(BufferId, u64)>,
    pages: usize,
    /// They are kept until a submission has succeeded.
    page_copies: Vec<[PageId; 2]>,
    /// By buffer, for those that grow.
    sizes: Vec<u64>,
    tape: Tape,
    memo: Memo,
    readback: Readback,
    is_busy: bool,
}

/// Puts the weights of the graph's own nodes on the device.
pub async fn load(device: &dyn Device, graph: &Graph, options: Options) -> Result<Box<dyn Backend>> {
    let info = device.info().clone();
    let mut placement = Placement::new(&info, options);
    let plan = Plan::new(graph, &mut placement);
    check(graph, &info, &placement, options)?;

    let Placement { next_buffer, pieces, caches, update_buffers, .. } = placement;
    let adapter_count = update_buffers.iter().map(|((adapter, _), _)| adapter + 1).max().unwrap_or(0);
    let (page_copies, sizes, tape, memo, readback) = Default::default();
    let (queue, pages) = (device.queue()?, options.pages());
    let mut gpu = Gpu {
        queue,
        info,
        plan,
        first_value: next_buffer,
        caches,
        pages,
        page_copies,
        sizes,
        tape,
        memo,
        readback,
        is_busy: false,
    };
    // Whatever can fail for lack of memory comes before the slow part.
    gpu.caches
        .iter()
        .try_for_each(|&(buffer, page_bytes)| gpu.queue.allocate(buffer, pages.max(1) as u64 * page_bytes))?;
    pieces.iter().try_for_each(|piece| gpu.queue.allocate(piece.buffer, piece.bytes()))?;
    gpu.rehearse(options.batch_len, &vec![1.0; adapter_count])?;
    gpu.finish().await?;
    gpu.write_weights(&pieces).await?;
    Ok(Box::new(gpu))
}

fn check(graph: &Graph, info: &Info, placement: &Placement, options: Options) -> Result<()> {
    let head_lens = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Attention { attention, .. } if node.role.is_own() => Some(attention.key_len.max(attention.value_len)),
        _ => None,
    });
    if let Some(len) = head_lens.max().filter(|&len| len > MAX_HEAD_LEN) {
        return Err(Error::Unsupported(format!(
            "the model has attention heads of {len} values, and a GPU takes at most {MAX_HEAD_LEN}; use another --device"
        )));
    }
    if options.cache_len > placement.max_cache_len() {
        let (name, most, len) = (&info.name, placement.max_cache_len(), options.cache_len);
        return Err(Error::Device(format!("{name} can address a cache of {most} tokens, but not of {len}; lower -c")));
    }
    Ok(())
}

impl Gpu {
    /// Builds the kernels and makes the buffers for usual steps at the end of a full cache, without running them.
    fn rehearse(&mut self, batch_len: usize, adapters: &[f32]) -> Result<()> {
        let pages = vec![0; self.pages.max(batch_len)];
        for (rows, best) in [(batch_len, None), (16, None), (4, None), (1, Some(USUAL_TOP_K))] {
            if !(1..=batch_len).contains(&rows) {
                continue;
            }
            let (mut batch, past) = (Batch::default(), (self.pages * PAGE_LEN).saturating_sub(rows));
            let tokens = &vec![0; rows];
            batch.push(Share { tokens, past, pages: &pages, outputs: 0..1, best, adapters, ..Share::default() });
            batch.positions_mut().fill([0; 4]);
            self.prepare(&batch, &Part::WHOLE)?;
        }
        self.readback.clear();
        Ok(())
    }

    async fn write_weights(&mut self, pieces: &[Piece]) -> Result<()> {
        let (mut repacked, mut in_flight) = (Vec::new(), 0);
        for Piece { buffer, tensor, rows, format } in pieces {
            let at_once = WRITE_BYTES.div_ceil(format.bytes());
            for first in rows.clone().step_by(at_once) {
                let some = first..rows.end.min(first + at_once);
                repacked.clear();
                repacked.resize(some.len() * format.bytes(), 0);
                let stored = tensor.read_rows(some.clone())?;
                let pairs = stored.chunks(tensor.row_bytes()).zip(repacked.chunks_mut(format.bytes()));
                pairs.for_each(|(stored, row)| format.repack(stored, row));
                tensor.release_rows(some);
                self.queue.write(*buffer, (first - rows.start) as u64 * format.bytes() as u64, &repacked)?;
                in_flight += repacked.len();
                if in_flight >= IN_FLIGHT_BYTES {
                    in_flight = 0;
                    self.finish().await?;
                }
            }
            tensor.release_rows(rows.clone());
        }
        self.finish().await
    }

    async fn finish(&mut self) -> Result<()> {
        self.queue.submit(&[], 0)?;
        poll_fn(|context| self.queue.poll(context, &mut |_| {})).await
    }

    /// Records a submission, and sees to its kernels and buffers.
    fn prepare(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        self.start_tape();
        let Self { plan, tape, memo, readback, first_value, .. } = self;
        memo.clear();
        readback.clear();
        let max_binding = self.info.max_binding;
        Recorder { tape, memo, readback, plan, batch, first_value: *first_value, max_binding }.part(part)?;
        tape.need(BufferId::TABLES, size_of_val(&tape.tables[..]).max(1) as u64);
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
        for pages in &self.page_copies {
            for &(buffer, bytes) in &self.caches {
                let [from, to] = pages.map(|page| Binding { buffer, offset: page as u64 * bytes });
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
        let mut pages = batch.sequences().iter().flat_map(|sequence| batch.pages(sequence));
        assert!(self.caches.is_empty() || pages.all(|&page| page < self.pages), "a page is outside the cache");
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

    fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        self.page_copies.push([from, to]);
        Ok(())
    }

    #[cfg(not(target_family = "wasm"))]
    fn page_bytes(&self) -> Option<usize> {
        Some(self.caches.iter().map(|&(_, bytes)| bytes as usize).sum())
    }

    #[cfg(not(target_family = "wasm"))]
    fn export_page(&mut self, page: PageId, bytes: &mut [u8]) -> Result<()> {
        self.read_page(page, bytes)
    }

    #[cfg(not(target_family = "wasm"))]
    fn import_page(&mut self, page: PageId, bytes: &[u8]) -> Result<()> {
        self.write_page(page, bytes)
    }
}
