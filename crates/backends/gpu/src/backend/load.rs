//! Loads a graph onto a device.

use std::future::poll_fn;

use chaski_graph::cases::Case;
use chaski_graph::plan::Plan;
use chaski_graph::{Backend, Batch, CacheTypes, Error, Graph, Op, PAGE_LEN, PageKind, Part, Result, Share};

use super::Gpu;
use crate::cache::MAX_HEAD_LEN;
use crate::kernel::{MAX_DELTA_KEY_LEN, MAX_EXPERTS};
use crate::placement::{Piece, Placement};
use crate::pool::Pool;
use crate::weights::table;
use crate::{Device, Info, Pools};

/// So much of a file is repacked and written at a time.
const WRITE_BYTES: usize = 4 << 20;
/// A driver keeps a copy of what is written until the device has taken it, so a load waits after this much.
const IN_FLIGHT_BYTES: usize = 64 << 20;

const USUAL_TOP_K: usize = 64;

/// How a graph is loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// The tokens that the cache has room for. It takes its memory at once.
    pub cache_len: usize,
    /// The other pages, which do so too.
    pub pools: Pools,
    /// The rows that buffers and kernels are made ready for. A larger step makes its own.
    pub batch_len: usize,
}

impl Options {
    /// With just the pages that a case names.
    pub fn for_case(case: &Case) -> Self {
        let [window_pages, state_pages] = [PageKind::Window, PageKind::State].map(|kind| case.page_count(kind));
        let pools = Pools { window_pages: Some(window_pages), state_pages };
        Self { cache_types: case.cache_types, cache_len: case.cache_len(), pools, batch_len: 0 }
    }

    pub(crate) fn pages(&self, kind: PageKind) -> usize {
        match (kind, self.pools.window_pages) {
            (PageKind::Tokens, _) | (PageKind::Window, None) => self.cache_len.div_ceil(PAGE_LEN),
            (PageKind::Window, Some(pages)) => pages,
            (PageKind::State, _) => self.pools.state_pages,
        }
    }
}

/// Puts the weights of the graph's own nodes on the device.
pub async fn load(device: &dyn Device, graph: &Graph, options: Options) -> Result<Box<dyn Backend>> {
    let info = device.info().clone();
    let mut placement = Placement::new(&info, options);
    let plan = Plan::new(graph, &mut placement);
    check(graph, &info, &placement, options)?;

    let Placement { next_buffer, pieces, pools, update_buffers, .. } = placement;
    let adapter_count = update_buffers.iter().map(|((adapter, _), _)| adapter + 1).max().unwrap_or(0);
    let (page_copies, sizes, tape, memo, readback) = Default::default();
    let mut gpu = Gpu {
        queue: device.queue()?,
        info,
        plan,
        first_value: next_buffer,
        pools,
        page_copies,
        sizes,
        tape,
        memo,
        readback,
        is_busy: false,
    };
    // Whatever can fail for lack of memory comes before the slow part.
    for Pool { pages, buffers, .. } in &gpu.pools {
        buffers.iter().try_for_each(|&(buffer, bytes)| gpu.queue.allocate(buffer, *pages.max(&1) as u64 * bytes))?;
    }
    pieces.iter().try_for_each(|piece| gpu.queue.allocate(piece.buffer, piece.bytes()))?;
    gpu.rehearse(options.batch_len, &vec![1.0; adapter_count])?;
    gpu.finish().await?;
    gpu.write_weights(&pieces).await?;
    Ok(Box::new(gpu))
}

fn check(graph: &Graph, info: &Info, placement: &Placement, options: Options) -> Result<()> {
    for (_, node) in graph.nodes().filter(|(_, node)| node.role.is_own()) {
        let (what, len, most) = match &node.op {
            Op::Attention { attention, .. } => {
                ("values in an attention head", attention.key_len.max(attention.value_len), MAX_HEAD_LEN)
            }
            Op::GatedDelta { delta, .. } => ("values in a recurrent key", delta.key_len, MAX_DELTA_KEY_LEN),
            Op::Route { routing, .. } => ("experts in a layer", routing.factors.len(), MAX_EXPERTS),
            Op::Experts { experts, .. } => ("experts in a layer", experts.up.count, MAX_EXPERTS),
            _ => continue,
        };
        if len > most {
            return Err(Error::Unsupported(format!(
                "the model has {len} {what}, and a GPU takes at most {most}; use another --device"
            )));
        }
    }
    if options.cache_len > placement.max_cache_len() {
        let (name, most, len) = (&info.name, placement.max_cache_len(), options.cache_len);
        return Err(Error::Device(format!("{name} can address a cache of {most} tokens, but not of {len}; lower -c")));
    }
    for (kind, what, flags) in
        [(PageKind::Window, "pages of windows", "-np or -b"), (PageKind::State, "states", "-np or --ctx-checkpoints")]
    {
        let (name, pool) = (&info.name, &placement.pools[kind as usize]);
        let (most, pages) = (pool.max_pages(info.max_binding), pool.pages);
        if pages > most {
            return Err(Error::Device(format!("{name} can address {most} {what}, but not {pages}; lower {flags}")));
        }
    }
    Ok(())
}

impl Gpu {
    /// Builds the kernels and makes the buffers for usual steps at the end of a full cache, without running them.
    fn rehearse(&mut self, batch_len: usize, adapters: &[f32]) -> Result<()> {
        let cache_pages = self.pools[PageKind::Tokens as usize].pages;
        let pages = vec![0; cache_pages.max(batch_len)];
        for (rows, best) in [(batch_len, None), (128, None), (16, None), (4, None), (1, Some(USUAL_TOP_K))] {
            if !(1..=batch_len).contains(&rows) {
                continue;
            }
            let (mut batch, past) = (Batch::default(), (cache_pages * PAGE_LEN).saturating_sub(rows));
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
            if format.table_bytes > 0 {
                self.queue.write(*buffer, 0, &table(format.block_type))?;
            }
            let at_once = WRITE_BYTES.div_ceil(format.bytes());
            for first in rows.clone().step_by(at_once) {
                let some = first..rows.end.min(first + at_once);
                repacked.clear();
                repacked.resize(some.len() * format.bytes(), 0);
                let stored = tensor.read_rows(some.clone())?;
                let pairs = stored.chunks(tensor.row_bytes()).zip(repacked.chunks_mut(format.bytes()));
                pairs.for_each(|(stored, row)| format.repack(stored, row));
                tensor.release_rows(some);
                let offset = format.table_bytes as u64 + (first - rows.start) as u64 * format.bytes() as u64;
                self.queue.write(*buffer, offset, &repacked)?;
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
}
