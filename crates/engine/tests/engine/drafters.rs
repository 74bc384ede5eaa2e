//! Draft models, which are the main model with faults, and engines that use them.

use chaski_engine::{DraftModel, Drafting, Limits};
use chaski_graph::{Backend, Batch, Error, Outputs, PageId, PageKind, Part, Result};

use crate::hashing::*;

/// Calls a function after each step, which may change the logits or fail.
struct Meddling<F> {
    inner: Box<dyn Backend>,
    logits: Vec<f32>,
    meddle: F,
}

impl<F: FnMut(&Batch, &mut Vec<f32>) -> Result<()> + Send> Backend for Meddling<F> {
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        self.inner.submit_part(batch, part)?;
        self.logits = self.inner.outputs().logits.to_vec();
        (self.meddle)(batch, &mut self.logits)
    }

    fn outputs(&mut self) -> Outputs<'_> {
        Outputs { logits: &mut self.logits, embeddings: &mut [] }
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.inner.copy_page(kind, from, to)
    }
}

pub fn meddling(
    inner: Box<dyn Backend>,
    meddle: impl FnMut(&Batch, &mut Vec<f32>) -> Result<()> + Send + 'static,
) -> Box<dyn Backend> {
    Box::new(Meddling { inner, logits: Vec::new(), meddle })
}

/// A draft model that is the main one, at a twentieth of the cost.
pub fn twin(limits: Limits) -> DraftModel {
    DraftModel { backend: backend(limits), limits, relative_size: 0.05 }
}

/// One that is mostly wrong in the steps for which `errs`, which is given their number.
pub fn erring(limits: Limits, errs: impl Fn(usize) -> bool + Send + 'static) -> DraftModel {
    let mut steps = 0..;
    let backend = meddling(backend(limits), move |_, logits| {
        if steps.next().is_some_and(&errs) {
            logits.chunks_mut(VOCAB).for_each(|row| row.rotate_left(1));
        }
        Ok(())
    });
    DraftModel { backend, ..twin(limits) }
}

/// One that knows `vocab_size` tokens, and likes any that the main model lacks best.
pub fn resized(limits: Limits, vocab_size: usize) -> DraftModel {
    let backend = meddling(backend(limits), move |batch, logits| {
        assert!(batch.tokens().iter().all(|&token| (token as usize) < vocab_size));
        let rows = logits.chunks(VOCAB).flat_map(|row| row.iter().copied().chain([9.0; VOCAB]).take(vocab_size));
        *logits = rows.collect();
        Ok(())
    });
    DraftModel { backend, ..twin(Limits { vocab_size, ..limits }) }
}

pub fn failing_after(limits: Limits, good_steps: usize) -> DraftModel {
    let mut steps = 0..good_steps;
    let backend = meddling(backend(limits), move |_, _| steps.next().map(drop).ok_or(Error::OutOfMemory(1)));
    DraftModel { backend, ..twin(limits) }
}

pub fn by_ngrams() -> Drafting {
    Drafting { ngrams: true, ..Drafting::default() }
}

pub fn by_model(model: DraftModel) -> Drafting {
    Drafting { model: Some(model), ..Drafting::default() }
}

pub fn drafting(rig: Rig, drafting: Drafting) -> Rig {
    Rig { engine: rig.engine.with_drafting(drafting), ..rig }
}
