//! Runs a [`Division`](crate::Division) on two back ends in turns.

use std::ops::Range;
use std::task::{Context, Poll, ready};

use crate::{Backend, Batch, Outputs, PageId, PageKind, Part, Result, Side};

/// Two back ends that work as one.
pub struct Relay {
    /// By [`Side`]. The host must be done when its `submit` returns.
    backends: [Box<dyn Backend>; 2],
    turns: Vec<(Side, Range<usize>)>,
    /// For each side, the node that it goes on from in this step. It takes its mail at the other side's nodes.
    reached: [usize; 2],
    /// What is left of the part that was submitted.
    left: Part,
    /// A copy of the batch, if any turn comes after one that has to be waited for.
    batch: Batch,
}

impl Relay {
    /// Each back end has loaded its side's graph.
    pub fn new(backends: [Box<dyn Backend>; 2], turns: Vec<(Side, Range<usize>)>) -> Self {
        Self { backends, turns, reached: [0; 2], left: Part::START, batch: Batch::default() }
    }

    /// Takes turns up to the device's next, and submits that.
    fn advance(&mut self, batch: &Batch) -> Result<()> {
        for (side, nodes) in &self.turns {
            let end = nodes.end.min(self.left.nodes.end);
            if end <= self.left.nodes.start {
                continue;
            }
            // Attention may come again for more rows.
            let start = std::mem::replace(&mut self.reached[*side as usize], end).min(self.left.nodes.start);
            self.left.nodes.start = end;
            self.backends[*side as usize]
                .submit_part(batch, &Part { nodes: start..end, rows: self.left.rows.clone() })?;
            if *side == Side::Device {
                break;
            }
        }
        Ok(())
    }
}

impl Backend for Relay {
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        if part.nodes.start == 0 {
            self.reached = [0; 2];
        }
        let len = self.turns.last().map_or(0, |(_, nodes)| nodes.end);
        self.left = Part { nodes: part.nodes.start..part.nodes.end.min(len), rows: part.rows.clone() };
        self.advance(batch)?;
        if !self.left.nodes.is_empty() {
            self.batch.clone_from(batch);
        }
        Ok(())
    }

    fn poll_done(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            ready!(self.backends[Side::Device as usize].poll_done(context))?;
            if self.left.nodes.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let batch = std::mem::take(&mut self.batch);
            let outcome = self.advance(&batch);
            self.batch = batch;
            outcome?;
        }
    }

    fn outputs(&mut self) -> Outputs<'_> {
        let [host, device] = self.backends.each_mut().map(|backend| backend.outputs());
        Outputs {
            logits: if host.logits.is_empty() { device.logits } else { host.logits },
            embeddings: if host.embeddings.is_empty() { device.embeddings } else { host.embeddings },
        }
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.backends.iter_mut().try_for_each(|backend| backend.copy_page(kind, from, to))
    }

    /// A page is the host's part and then the device's.
    fn page_bytes(&self, kind: PageKind) -> Option<usize> {
        self.backends.iter().map(|backend| backend.page_bytes(kind)).sum()
    }

    fn export_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> Result<()> {
        let [host, device] = &mut self.backends;
        let (first, second) = bytes.split_at_mut(host.page_bytes(kind).unwrap_or(0));
        host.export_page(kind, page, first)?;
        device.export_page(kind, page, second)
    }

    fn import_page(&mut self, kind: PageKind, page: PageId, bytes: &[u8]) -> Result<()> {
        let [host, device] = &mut self.backends;
        let (first, second) = bytes.split_at(host.page_bytes(kind).unwrap_or(0));
        host.import_page(kind, page, first)?;
        device.import_page(kind, page, second)
    }
}
