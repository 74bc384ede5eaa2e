//! Small graphs that put every op, block type and awkward shape through a back end, against the [`Interpreter`].

mod attention;
mod linear;
mod media;
mod random;
mod rowwise;

use std::task::{Context, Waker};

pub use random::Random;

use crate::{
    Backend, Batch, Builder, CacheTypes, Graph, Interpreter, Output, Outputs, PAGE_LEN, Part, Result, Share, Token,
    Value,
};

/// The error that sums of a few thousand f32 products stay well within, as a share of a row's largest value.
const FLOAT_TOLERANCE: f32 = 2e-5;

/// A graph, and the steps to run on it.
pub struct Case {
    /// The op under test, and what is particular about the case.
    pub name: String,
    /// The graph. Its inputs are rows of tables, picked by the tokens.
    pub graph: Graph,
    /// What the back end is loaded with.
    pub cache_types: CacheTypes,
    /// The steps, in order.
    pub batches: Vec<Batch>,
    /// The largest error allowed, as a share of the largest value in the row.
    pub tolerance: f32,
}

/// Every case.
pub fn all() -> Vec<Case> {
    let random = &mut Random::new(0);
    [linear::cases, rowwise::cases, attention::cases, media::cases]
        .into_iter()
        .flat_map(|cases| cases(random))
        .collect()
}

impl Case {
    /// Builds the graph with `build`, whose result is both the logits and the embeddings. One step of each length in
    /// `steps` is run, with the tokens 0, 1, 2 and so on.
    fn new(name: String, steps: &[usize], build: impl FnOnce(&Builder) -> Value) -> Self {
        Self::with_outputs(name, steps, |g| {
            let result = build(g);
            [Output::Logits, Output::Embeddings].map(|output| g.gather_wanting(result, output)).into()
        })
    }

    /// The same, for a `build` that makes the outputs itself. They are all as wide.
    fn with_outputs(name: String, steps: &[usize], build: impl FnOnce(&Builder) -> Vec<Value>) -> Self {
        let g = Builder::default();
        let outputs = build(&g);
        let batch = |&rows: &usize| {
            let mut batch = Batch::default();
            let (tokens, pages) = (Vec::from_iter(0..rows as Token), Vec::from_iter(0..rows.div_ceil(PAGE_LEN)));
            batch.push(Share { tokens: &tokens, pages: &pages, outputs: 0..rows, ..Share::default() });
            batch
        };
        Self {
            name,
            graph: g.finish(outputs),
            cache_types: CacheTypes::default(),
            batches: steps.iter().map(batch).collect(),
            tolerance: FLOAT_TOLERANCE,
        }
    }

    /// The logits and then the embeddings of each step. It spins until each step is done.
    pub fn run(&self, backend: &mut dyn Backend) -> Result<Vec<f32>> {
        self.run_in_parts(backend, u64::MAX)
    }

    /// The same, in parts of so many multiplications.
    pub fn run_in_parts(&self, backend: &mut dyn Backend, budget: u64) -> Result<Vec<f32>> {
        let mut outputs = Vec::new();
        for batch in &self.batches {
            let mut part = Part::START;
            while !part.is_last(&self.graph, batch) {
                part = part.next(&self.graph, batch, budget);
                backend.submit_part(batch, &part)?;
                while backend.poll_done(&mut Context::from_waker(Waker::noop()))?.is_pending() {}
            }
            let Outputs { logits, embeddings } = backend.outputs();
            outputs.extend(logits.iter().chain(&*embeddings));
        }
        Ok(outputs)
    }

    /// The interpreter's outputs.
    pub fn expected(&self) -> Result<Vec<f32>> {
        self.run(&mut Interpreter::new(self.graph.clone(), self.cache_types))
    }

    /// Describes the first value that is out of tolerance.
    pub fn mismatch(&self, expected: &[f32], found: &[f32]) -> Option<String> {
        if found.len() != expected.len() {
            return Some(format!("{}: {} values instead of {}", self.name, found.len(), expected.len()));
        }
        let width = self.graph[self.graph.output(Output::Embeddings).expect("every case has embeddings")].width;
        expected.chunks(width).zip(found.chunks(width)).enumerate().find_map(|(row, (expected, found))| {
            let allowed = self.tolerance * expected.iter().fold(0.0, |largest, x| x.abs().max(largest));
            let close = |column: &usize| (expected[*column] - found[*column]).abs() <= allowed;
            let column = (0..width).find(|column| !close(column))?;
            Some(format!("{}: [{row}, {column}] is {} instead of {}", self.name, found[column], expected[column]))
        })
    }
}
