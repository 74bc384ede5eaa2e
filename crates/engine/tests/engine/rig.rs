//! Drives an engine on the hashing back end.

use std::collections::HashMap;

use chaski_engine::{Engine, Event, FinishReason, Limits, Logprobs, Task, TaskId, Work};
use chaski_graph::{Backend, Builder, Token};

use crate::hashing::backend;

/// What a task has given so far.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub scores: Vec<Logprobs>,
    pub tokens: Vec<Token>,
    pub logprobs: Vec<Logprobs>,
    pub reason: Option<FinishReason>,
    pub vector: Option<Vec<f32>>,
    pub failure: Option<String>,
}

/// How a task was served, which changes nothing of its outcome.
#[derive(Debug, Default)]
pub struct Tally {
    pub cached: usize,
    /// The length of each draft, and how much of it was kept.
    pub drafts: Vec<(usize, usize)>,
}

impl Tally {
    pub fn drafted(&self) -> usize {
        self.drafts.iter().map(|(drafted, _)| drafted).sum()
    }

    pub fn accepted(&self) -> usize {
        self.drafts.iter().map(|(_, accepted)| accepted).sum()
    }
}

/// An engine, with a record of what it did.
pub struct Rig {
    pub engine: Engine,
    pub outcomes: HashMap<TaskId, Outcome>,
    pub tallies: HashMap<TaskId, Tally>,
    pub rows_run: usize,
    pub rows_rejected: usize,
    pub rows_encoded: usize,
}

impl Rig {
    pub fn new(limits: Limits) -> Self {
        Self::wrapping(limits, |backend| backend)
    }

    pub fn wrapping(limits: Limits, wrap: impl FnOnce(Box<dyn Backend>) -> Box<dyn Backend>) -> Self {
        // A decoder whose row is one multiplication.
        let g = Builder::default();
        g.scatter(g.input(0..1), None);
        let engine =
            Engine::new(wrap(backend(limits)), limits).with_encoders(vec![crate::media::encoder()], &g.finish([]));
        Self {
            engine,
            outcomes: HashMap::new(),
            tallies: HashMap::new(),
            rows_run: 0,
            rows_rejected: 0,
            rows_encoded: 0,
        }
    }

    pub fn add(&mut self, task: impl Into<Task>) -> TaskId {
        self.engine.add(task).unwrap()
    }

    pub fn step(&mut self) -> Work {
        let work = pollster::block_on(self.engine.step(|id, event| {
            assert_eq!(matches!(event, Event::Started { .. }), !self.outcomes.contains_key(&id));
            let (outcome, tally) = (self.outcomes.entry(id).or_default(), self.tallies.entry(id).or_default());
            assert!(outcome.reason.is_none() && outcome.vector.is_none() && outcome.failure.is_none());
            match event {
                Event::Started { cached_tokens } => tally.cached = cached_tokens,
                Event::Progress { .. } => {}
                Event::Drafted { drafted, accepted } => tally.drafts.push((drafted, accepted)),
                Event::Scored(score) => outcome.scores.push(score),
                Event::Token(token, logprobs) => {
                    outcome.tokens.push(token);
                    outcome.logprobs.extend(logprobs);
                }
                Event::Finished(reason) => outcome.reason = Some(reason),
                Event::Vector(vector) => outcome.vector = Some(vector),
                Event::Failed(error) => outcome.failure = Some(error.to_string()),
            }
        }))
        .unwrap();
        self.rows_run += work.prompt_rows + work.reply_rows;
        self.rows_rejected += work.rejected_rows;
        self.rows_encoded += work.encoded_rows;
        work
    }

    /// Runs until there is nothing to do, and returns the number of steps.
    pub fn finish(&mut self) -> usize {
        let mut steps = 0;
        while !self.engine.is_idle() {
            let work = self.step();
            let has_worked =
                work.tasks + work.restored_rows + work.saved_pages > 0 || work.has_encoded || work.is_restoring;
            assert!(has_worked || self.engine.is_idle(), "a busy engine ran an empty step");
            steps += 1;
        }
        steps
    }

    pub fn run(&mut self, task: impl Into<Task>) -> Outcome {
        let id = self.add(task);
        self.finish();
        self.outcomes.remove(&id).unwrap()
    }
}
