//! Small graphs that put every op, block type and awkward shape through a back end, against the [`Interpreter`].

mod adapter;
mod attention;
mod experts;
mod linear;
mod media;
mod random;
mod recurrent;
mod report;
mod rowwise;
#[cfg(test)]
mod tests;
mod top_k;
mod verdict;

use std::future::poll_fn;

pub use random::Random;
pub use report::{Device, Tally, report};

use crate::{
    Backend, Batch, Builder, CacheTypes, Graph, Interpreter, OpKind, Output, Outputs, PAGE_LEN, PageId, PageKind, Part,
    Result, Share, Token, Value,
};

/// The error that sums of a few thousand f32 products stay well within, as a share of a row's largest value.
const FLOAT_TOLERANCE: f32 = 2e-5;

/// A graph, and the steps to run on it.
pub struct Case {
    /// The op under test.
    pub op: OpKind,
    /// What is particular about the case.
    pub name: String,
    /// The graph. Its inputs are rows of tables, picked by the tokens.
    pub graph: Graph,
    /// What the back end is loaded with.
    pub cache_types: CacheTypes,
    /// The steps, in order.
    pub batches: Vec<Batch>,
    /// The pages to copy after the first step, each from one to another.
    pub page_copies: Vec<(PageKind, PageId, PageId)>,
    /// The largest error allowed, as a share of the largest value in the row.
    pub tolerance: f32,
}

/// Every case, op by op.
pub fn all() -> Vec<Case> {
    let random = &mut Random::new(0);
    let groups = [
        linear::cases,
        rowwise::cases,
        attention::cases,
        media::cases,
        top_k::cases,
        adapter::cases,
        attention::variants,
        experts::cases,
        recurrent::cases,
    ];
    let mut cases = Vec::from_iter(groups.into_iter().flat_map(|cases| cases(random)));
    cases.sort_by_key(|case| case.op as usize);
    cases
}

impl Case {
    /// Builds the graph with `build`, whose result is both the logits and the embeddings. One step of each length in
    /// `steps` is run, with the tokens 0, 1, 2 and so on.
    fn new(op: OpKind, name: String, steps: &[usize], build: impl FnOnce(&Builder) -> Value) -> Self {
        Self::with_outputs(op, name, steps, |g| {
            let result = build(g);
            [Output::Logits, Output::Embeddings].map(|output| g.gather_wanting(result, output)).into()
        })
    }

    /// The same, for a `build` that makes the outputs itself. They are all as wide.
    fn with_outputs(op: OpKind, name: String, steps: &[usize], build: impl FnOnce(&Builder) -> Vec<Value>) -> Self {
        let g = Builder::default();
        let outputs = build(&g);
        let batch = |&rows: &usize| {
            let mut batch = Batch::default();
            let (tokens, pages) = (Vec::from_iter(0..rows as Token), Vec::from_iter(0..rows.div_ceil(PAGE_LEN)));
            batch.push(Share { tokens: &tokens, pages: &pages, outputs: 0..rows, ..Share::default() });
            batch
        };
        Self {
            op,
            name,
            graph: g.finish(outputs),
            cache_types: CacheTypes::default(),
            batches: steps.iter().map(batch).collect(),
            page_copies: Vec::new(),
            tolerance: FLOAT_TOLERANCE,
        }
    }

    /// The tokens that a cache needs room for, to have every page that is named.
    pub fn cache_len(&self) -> usize {
        self.page_count(PageKind::Tokens) * PAGE_LEN
    }

    /// How large a pool must be, to have every page that is named.
    pub fn page_count(&self, kind: PageKind) -> usize {
        let named = |batch: &Batch| {
            let sequences = batch.sequences().iter();
            let snapshots =
                sequences.clone().flat_map(|sequence| batch.snapshots(sequence)).map(|snapshot| &snapshot.page);
            let pages = sequences.flat_map(|sequence| batch.pages(sequence, kind));
            pages.chain(snapshots.filter(|_| kind == PageKind::State)).copied().max()
        };
        self.batches.iter().filter_map(named).max().map_or(0, |last| last + 1)
    }

    /// The logits and then the embeddings of each step.
    pub async fn run(&self, backend: &mut dyn Backend) -> Result<Vec<f32>> {
        self.run_in_parts(backend, u64::MAX).await
    }

    /// The same, in parts of so many multiplications.
    pub async fn run_in_parts(&self, backend: &mut dyn Backend, budget: u64) -> Result<Vec<f32>> {
        let (mut outputs, mut page_copies) = (Vec::new(), self.page_copies.iter());
        for batch in &self.batches {
            let mut part = Part::START;
            while !part.is_last(&self.graph, batch) {
                part = part.next(&self.graph, batch, budget);
                backend.submit_part(batch, &part)?;
                poll_fn(|context| backend.poll_done(context)).await?;
            }
            let Outputs { logits, embeddings } = backend.outputs();
            outputs.extend(logits.iter().chain(&*embeddings));
            page_copies.try_for_each(|&(kind, from, to)| backend.copy_page(kind, from, to))?;
        }
        Ok(outputs)
    }

    async fn expected(&self) -> Result<Vec<f32>> {
        self.run(&mut Interpreter::new(self.graph.clone(), self.cache_types)).await
    }
}
