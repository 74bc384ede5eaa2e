//! A request whose tasks are with the engine.

use std::time::Duration;

use chaski_engine::{Event, FinishReason};

use super::{Answer, Result};

/// An event of one of a call's tasks.
#[derive(Debug)]
pub struct Report {
    /// The task's place in [`Answer::Pending`].
    pub task: usize,
    /// What happened.
    pub event: Event,
    /// When, since any fixed moment.
    pub time: Duration,
}

/// What follows from a report.
#[derive(Debug, Default)]
pub struct Update {
    /// JSON chunks for the client, if the call is streamed.
    pub chunks: Vec<String>,
    /// Whether the task is over. If a stop string ended it, the engine does not know, so it is to be cancelled.
    pub ends_task: bool,
}

/// Makes a route's answer of events.
pub(super) trait Collector: Send {
    fn take(&mut self, report: Report) -> Result<Update>;
    fn finish(self: Box<Self>) -> Vec<String>;
}

/// Takes the reports of a request's tasks, and gives its answer.
pub struct Call {
    collector: Box<dyn Collector>,
    is_streamed: bool,
    ended: Vec<bool>,
    tasks_left: usize,
}

impl Call {
    pub(super) fn start(
        tasks: Vec<chaski_engine::Task>,
        is_streamed: bool,
        collector: impl Collector + 'static,
    ) -> Result<Answer> {
        let (ended, tasks_left) = (vec![false; tasks.len()], tasks.len());
        Ok(Answer::Pending(tasks, Self { collector: Box::new(collector), is_streamed, ended, tasks_left }))
    }

    /// Ends a task after a report for which `is_last` holds, as if it had reached its limit of tokens.
    pub(super) fn cut_short(self, is_last: impl FnMut(&Report) -> bool + Send + 'static) -> Self {
        Self { collector: Box::new(CutShort { collector: self.collector, is_last }), ..self }
    }

    /// Whether the answer comes in chunks.
    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    /// Whether all tasks are over.
    pub fn is_done(&self) -> bool {
        self.tasks_left == 0
    }

    /// Takes the next report. Those of a task that is over are ignored. After a fault the call is of no more use.
    pub fn take(&mut self, report: Report) -> Result<Update> {
        let ended = &mut self.ended[report.task];
        match report.event {
            _ if *ended => Ok(Update::default()),
            Event::Failed(error) => Err(error.into()),
            _ => self.collector.take(report).inspect(|update| {
                *ended = update.ends_task;
                self.tasks_left -= usize::from(*ended);
            }),
        }
    }

    /// The last chunks of a call that is done, or the one body if it is not streamed.
    pub fn finish(self) -> Vec<String> {
        self.collector.finish()
    }
}

struct CutShort<F> {
    collector: Box<dyn Collector>,
    is_last: F,
}

impl<F: FnMut(&Report) -> bool + Send> Collector for CutShort<F> {
    fn take(&mut self, report: Report) -> Result<Update> {
        let is_last = (self.is_last)(&report);
        let end = Report { task: report.task, event: Event::Finished(FinishReason::MaxTokens), time: report.time };
        let update = self.collector.take(report)?;
        if !is_last || update.ends_task {
            return Ok(update);
        }
        Ok(Update { chunks: [update.chunks, self.collector.take(end)?.chunks].concat(), ends_task: true })
    }

    fn finish(self: Box<Self>) -> Vec<String> {
        self.collector.finish()
    }
}

/// Collects tasks that each give one vector, for a function that makes the body of them all.
pub(super) struct Vectors<F>(Vec<Vec<f32>>, F);

impl<F: FnOnce(Vec<Vec<f32>>) -> String + Send + 'static> Vectors<F> {
    pub fn start(tasks: Vec<chaski_engine::Task>, body: F) -> Result<Answer> {
        let vectors = vec![Vec::new(); tasks.len()];
        Call::start(tasks, false, Self(vectors, body))
    }
}

impl<F: FnOnce(Vec<Vec<f32>>) -> String + Send> Collector for Vectors<F> {
    fn take(&mut self, report: Report) -> Result<Update> {
        let Event::Vector(vector) = report.event else { return Ok(Update::default()) };
        self.0[report.task] = vector;
        Ok(Update { ends_task: true, ..Update::default() })
    }

    fn finish(self: Box<Self>) -> Vec<String> {
        vec![self.1(self.0)]
    }
}
