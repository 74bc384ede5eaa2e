//! Loads a graph onto a device.

use std::future::poll_fn;

use chaski_graph::plan::Plan;
use chaski_graph::{Backend, Batch, CacheTypes, Error, Graph, Op, PAGE_LEN, Part, Result, Share};

use super::Gpu;
use crate::cache::MAX_HEAD_LEN;
use crate::placement::{Piece, Placement};
use crate::{Device, Info};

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
}
