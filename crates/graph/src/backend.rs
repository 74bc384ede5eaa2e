//! What the engine asks of a device.

use std::task::{Context, Poll};

use crate::{Batch, PageId};

/// The result of a back end's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a back end could not load or run a graph.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The weights could not be read.
    #[error(transparent)]
    Weights(#[from] chaski_gguf::Error),
    /// An allocation of this many bytes failed.
    #[error("out of memory ({0} more bytes were needed); use a smaller model, type or context")]
    OutOfMemory(usize),
    /// The device cannot do what was asked.
    #[error("{0}")]
    Device(String),
}

/// Runs one graph, and holds its weights and its cache.
///
/// A step is [`submit`](Self::submit), then [`poll_done`](Self::poll_done) until it is ready, then
/// [`outputs`](Self::outputs). Waiting is a poll because a browser cannot block on its GPU.
pub trait Backend: Send {
    /// Starts a step. Every token is a row of the graph's embedding table.
    fn submit(&mut self, batch: &Batch) -> Result<()>;

    /// Whether the step has ended. A back end that works inside `submit` is always done.
    fn poll_done(&mut self, _context: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The graph's output for the rows that asked, one after the other. The caller may use it as scratch space.
    fn outputs(&mut self) -> &mut [f32];

    /// Gives page `to` the content of page `from`, before the next step.
    fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()>;
}
