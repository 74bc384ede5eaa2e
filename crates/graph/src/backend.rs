//! What the engine asks of a device.

use std::task::{Context, Poll};

use crate::{Batch, PageId, PageKind, Part};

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
    OutOfMemory(u64),
    /// A token or a position has no row in its table.
    #[error("the model has {len} {what}s, and so no {what} {index}; give it an input that it was made for")]
    OutsideTable {
        /// "token" or "position".
        what: &'static str,
        /// The row that was asked for.
        index: usize,
        /// How many rows the table has.
        len: usize,
    },
    /// The back end has no kernel for an op, a type or a shape in the graph.
    #[error("{0}")]
    Unsupported(String),
    /// The memory of the GPU of this name is used up.
    #[error("{0} is out of memory; lower -ngl, -c or -b, or use a smaller model or type")]
    DeviceFull(String),
    /// A GPU has been reset or removed, and all that it held is gone.
    #[error("{name} was lost ({cause}); load the model again, with a lower -b if it happens on long prompts")]
    DeviceLost {
        /// What its maker calls it.
        name: String,
        /// What the driver says.
        cause: String,
    },
    /// A driver refuses a kernel.
    #[error("the kernel {kernel} does not build on {device} ({cause}); update the driver, or use another --device")]
    Kernel {
        /// Its entry point.
        kernel: &'static str,
        /// What its maker calls it.
        device: String,
        /// What the compiler says.
        cause: String,
    },
    /// The device cannot do what was asked.
    #[error("{0}")]
    Device(String),
}

/// The results of a step, each in the order of the rows that asked. The caller may use them as scratch space.
///
/// What a graph does not make is empty.
#[derive(Debug, Default)]
pub struct Outputs<'a> {
    /// Scores for the vocabulary, or for a classifier's labels.
    pub logits: &'a mut [f32],
    /// Hidden states after the final norm, or an encoder's rows of media.
    pub embeddings: &'a mut [f32],
}

/// Runs one graph, and holds its weights and its cache.
///
/// A step is [`submit`](Self::submit), then [`poll_done`](Self::poll_done) until it is ready, then
/// [`outputs`](Self::outputs). Waiting is a poll because a browser cannot block on its GPU. A step that fails loses the
/// recurrent states of its sequences.
pub trait Backend: Send {
    /// Starts a step.
    fn submit(&mut self, batch: &Batch) -> Result<()> {
        self.submit_part(batch, &Part::WHOLE)
    }

    /// Starts a part of a step. The parts come in order and with the same batch. One that starts from node zero begins a
    /// new step, and only the last has outputs.
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()>;

    /// Whether the step has ended. A back end that works inside `submit` is always done.
    fn poll_done(&mut self, _context: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// What the step computed.
    fn outputs(&mut self) -> Outputs<'_>;

    /// Whether keys and values are really in the pages. If not, they only tell sequences apart: a sequence can start anew
    /// or go on from its end, but cannot be trimmed or share its start, and a step that fails loses it.
    fn has_pages(&self) -> bool {
        true
    }

    /// Gives page `to` the content of page `from`, before the next step.
    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()>;

    /// The size of an exported page, if it can export pages. It is zero for a kind that holds nothing.
    fn page_bytes(&self, _kind: PageKind) -> Option<usize> {
        None
    }

    /// Writes a page's content into [`page_bytes`](Self::page_bytes) bytes. It blocks, and is called between steps.
    ///
    /// The layout is the back end's own: only one of the same kind, graph and cache types can import it.
    fn export_page(&mut self, _kind: PageKind, _page: PageId, _bytes: &mut [u8]) -> Result<()> {
        Err(Error::Unsupported("this device cannot export its cache".to_owned()))
    }

    /// Gives a page the content that [`export_page`](Self::export_page) wrote. It is called between steps.
    fn import_page(&mut self, _kind: PageKind, _page: PageId, _bytes: &[u8]) -> Result<()> {
        Err(Error::Unsupported("this device cannot import its cache".to_owned()))
    }
}
