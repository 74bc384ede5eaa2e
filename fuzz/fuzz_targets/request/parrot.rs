//! A back end that says what it is told, as far as sampling and constraints let it.

use std::iter::Cycle;
use std::vec::IntoIter;

use chaski_engine::Limits;
use chaski_graph::{Backend, Batch, Output, Outputs, PageId, PageKind, Part, Result, Rows, Token};

pub struct Parrot {
    limits: Limits,
    script: Cycle<IntoIter<Token>>,
    random: fastrand::Rng,
    logits: Vec<f32>,
    embeddings: Vec<f32>,
}

impl Parrot {
    pub fn new(limits: Limits, script: Vec<Token>) -> Self {
        let random = fastrand::Rng::with_seed(script.iter().copied().map(u64::from).sum());
        Self { limits, script: script.into_iter().cycle(), random, logits: Vec::new(), embeddings: Vec::new() }
    }
}

impl Backend for Parrot {
    fn submit_part(&mut self, batch: &Batch, _: &Part) -> Result<()> {
        let rows = |output| batch.count(Rows::Wanting(output));
        let width = self.limits.labels.unwrap_or(self.limits.vocab_size);
        self.embeddings = vec![0.5; rows(Output::Embeddings) * self.limits.embedding_len];
        let row = Vec::from_iter((0..width).map(|_| self.random.f32()));
        self.logits = row.repeat(rows(Output::Logits));
        if !self.logits.is_empty()
            && let Some(token) = self.script.next()
        {
            self.logits.chunks_mut(width).for_each(|row| row[token as usize % width] = 20.0);
        }
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        Outputs { logits: &mut self.logits, embeddings: &mut self.embeddings }
    }

    fn copy_page(&mut self, _: PageKind, _: PageId, _: PageId) -> Result<()> {
        Ok(())
    }
}
