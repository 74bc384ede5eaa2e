//! Makes rows of media, a slice of the work at a time so that replies go on meanwhile, and keeps the latest.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;

use chaski_graph::{Backend, Graph, Layout, Media, Output, Part, Pass};

use crate::Result;

/// How many values the latest encodings may have together: 256 MiB.
const KEPT_VALUES: usize = 64 << 20;

/// The rows of some media, one after the other.
pub type Encoded = Arc<[f32]>;

/// A graph that makes rows of media, and the back end that has loaded it.
pub struct Encoder {
    /// Tells how much work each node is.
    pub graph: Graph,
    /// Runs it.
    pub backend: Box<dyn Backend>,
}

#[derive(Default)]
pub struct Encoders {
    all: Vec<Encoder>,
    /// The multiplications that a row takes in the decoder.
    row_work: u64,
    running: Option<Running>,
    /// By digest, the least recently used first.
    kept: VecDeque<(u128, Encoded)>,
}

struct Running {
    digest: u128,
    pass: Pass,
    latest: Part,
}

impl Encoders {
    pub fn new(all: Vec<Encoder>, row_work: u64) -> Self {
        Self { all, row_work, ..Self::default() }
    }

    /// Whether this is the media whose pass has begun and not ended.
    pub fn is_running(&self, media: &Media) -> bool {
        self.running.as_ref().is_some_and(|running| running.digest == media.digest)
    }

    /// Gives the running pass up.
    pub fn abandon(&mut self) {
        self.running = None;
    }

    /// The media's rows, if they are kept.
    pub fn find(&mut self, media: &Media) -> Option<Encoded> {
        let found = self.kept.remove(self.kept.iter().rposition(|(digest, _)| *digest == media.digest)?)?;
        self.kept.push_back(found.clone());
        Some(found.1)
    }

    /// Works on `media` for about as long as the decoder takes for `rows` rows. True if it can now be found.
    pub async fn advance(&mut self, media: &Media, rows: usize) -> Result<bool> {
        let begun = self.running.take().filter(|running| running.digest == media.digest);
        let mut running =
            begun.unwrap_or_else(|| Running { digest: media.digest, pass: (media.pass)(), latest: Part::START });
        let (Encoder { graph, backend }, batch) = (&mut self.all[media.encoder], &running.pass.batch);
        running.latest = running.latest.next(graph, batch, self.row_work.saturating_mul(rows as u64));
        backend.submit_part(batch, &running.latest)?;
        poll_fn(|context| backend.poll_done(context)).await?;
        if !running.latest.is_last(graph, batch) {
            self.running = Some(running);
            return Ok(false);
        }

        let width = graph[graph.output(Output::Embeddings).expect("an encoder has an output")].width;
        let made = &*backend.outputs().embeddings;
        assert_eq!(made.len(), media.len * width);
        let encoded = match &running.pass.order {
            Some(order) => order.iter().flat_map(|row| &made[row * width..][..width]).copied().collect(),
            None => made.into(),
        };
        self.keep(media, encoded);
        Ok(true)
    }

    fn keep(&mut self, media: &Media, encoded: Encoded) {
        // A memory always starts its sequence, so the pages find it again. A long recording would only fill this up.
        let room = if media.layout == Layout::Memory { 0 } else { KEPT_VALUES };
        let mut values = encoded.len() + self.kept.iter().map(|(_, kept)| kept.len()).sum::<usize>();
        while values > room
            && let Some((_, oldest)) = self.kept.pop_front()
        {
            values -= oldest.len();
        }
        self.kept.push_back((media.digest, encoded));
    }
}
