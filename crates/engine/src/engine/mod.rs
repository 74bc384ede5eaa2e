//! The scheduler. Each step gives a row to every reply that is under way, a share of the batch to prompts, and a
//! slice of time to the media that they wait for.

mod admission;
mod archiving;
mod batch;
mod encoding;
mod figures;

use std::collections::VecDeque;
use std::time::Duration;

use chaski_graph::{Backend, Batch, Graph, PAGE_LEN, PageKind, Share};

pub use self::figures::{Occupancy, Work};
use crate::archive::Archiver;
use crate::drafts::Drafter;
use crate::encoders::{Encoder, Encoders};
use crate::job::Job;
use crate::pages::Pages;
use crate::sequences::Sequences;
use crate::store::Store;
use crate::{Archive, Drafting, Event, Limits, Result, Task, TaskId};

/// The most other rows in a step that replies wait for. So many keep the kernels busy, and make only a short pause.
pub const ROWS_BESIDE_REPLIES: usize = 64;

/// Runs many tasks on one back end. Each gets the results that it would get alone.
pub struct Engine {
    backend: Box<dyn Backend>,
    encoders: Encoders,
    archiver: Option<Archiver>,
    drafter: Option<Drafter>,
    /// The task whose media was last worked on.
    encoded_for: Option<TaskId>,
    limits: Limits,
    pages: Box<dyn Store>,
    /// The jobs of each [`add_all`](Self::add_all), of which none is empty. They take turns.
    waiting: VecDeque<VecDeque<Job>>,
    /// The oldest first.
    running: Vec<Job>,
    batch: Batch,
    clock: Box<dyn Fn() -> Duration + Send>,
    tasks_added: u64,
    preemptions: u64,
}

impl Engine {
    /// An idle engine.
    pub fn new(backend: Box<dyn Backend>, limits: Limits) -> Self {
        let limits = Limits { states: limits.states.on(&*backend), ..limits };
        let pages: Box<dyn Store> = if backend.has_pages() {
            Box::new(Pages::new(limits))
        } else {
            Box::new(Sequences::new(limits.pages()[PageKind::Tokens as usize], limits.spare_len / PAGE_LEN))
        };
        let (waiting, running, batch) = Default::default();
        Self {
            backend,
            encoders: Encoders::default(),
            archiver: None,
            drafter: None,
            encoded_for: None,
            limits,
            pages,
            waiting,
            running,
            batch,
            clock: Box::new(Duration::default),
            tasks_added: 0,
            preemptions: 0,
        }
    }

    /// With a clock, a reply that takes longer to choose a token than a step takes to compute sits out steps to make up
    /// for it, so that it cannot hold the others to its own pace, and drafts go by measured costs rather than usual
    /// ones. That changes no result.
    pub fn with_clock(self, clock: impl Fn() -> Duration + Send + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Lets prompts have media. Beside the decoder's `graph`, the engine knows how much encoding to put in a step.
    pub fn with_encoders(self, encoders: Vec<Encoder>, graph: &Graph) -> Self {
        let mut one_row = Batch::default();
        one_row.push(Share { tokens: &[0], ..Share::default() });
        Self { encoders: Encoders::new(encoders, graph.work(&one_row).sum()), ..self }
    }

    /// Keeps full pages and snapshots in `archive` too, and looks there for what memory lacks. They are handed over after the step
    /// that fills them, as far as the archive has room, and the engine is not [idle](Self::is_idle) until all are.
    /// A back end that cannot export its pages makes no use of it.
    pub fn with_archive(self, archive: Box<dyn Archive>) -> Self {
        let can_move = self.backend.has_pages() && !self.limits.is_encoder;
        let archiver = match PageKind::ALL.map(|kind| self.backend.page_bytes(kind)) {
            [Some(tokens), Some(window), Some(state)] if can_move => {
                Some(Archiver::new(archive, [tokens, window, state], self.limits.states))
            }
            _ => None,
        };
        Self { archiver, ..self }
    }

    /// Lets replies check drafts, which changes no result. A back end that cannot trim a sequence gets none.
    pub fn with_drafting(self, drafting: Drafting) -> Self {
        let can_draft = self.backend.has_pages() && (drafting.ngrams || drafting.model.is_some());
        Self { drafter: can_draft.then(|| Drafter::new(drafting, self.limits)), ..self }
    }

    /// Queues a task, or says why it cannot run.
    pub fn add(&mut self, task: impl Into<Task>) -> Result<TaskId> {
        Ok(self.add_all(vec![task.into()])?[0])
    }

    /// Queues all of one client's tasks, or none. However many they are, later tasks do not wait for them all.
    pub fn add_all(&mut self, tasks: Vec<Task>) -> Result<Vec<TaskId>> {
        tasks.iter().try_for_each(|task| self.limits.check(task))?;
        let jobs = VecDeque::from_iter(tasks.into_iter().map(|mut task| {
            if let (Task::Generate(request), Some(start)) = (&mut task, self.limits.decoder_start) {
                request.move_prompt_to_memory(start);
            }
            self.tasks_added += 1;
            Job::new(TaskId(self.tasks_added), task, &self.limits)
        }));
        let ids = jobs.iter().map(|job| job.id).collect();
        self.line_up(jobs);
        Ok(ids)
    }

    /// Drops the tasks that `is_unwanted`, without another event. What they have computed stays in the cache.
    pub fn cancel(&mut self, is_unwanted: impl Fn(TaskId) -> bool) {
        self.waiting.retain_mut(|jobs| {
            jobs.retain(|job| !is_unwanted(job.id));
            !jobs.is_empty()
        });
        self.stop(&|job| is_unwanted(job.id));
    }

    /// Whether there is nothing to do.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty() && !self.archiver.as_ref().is_some_and(Archiver::has_unsaved)
    }

    /// How busy it is.
    pub fn occupancy(&self) -> Occupancy {
        Occupancy {
            running: self.running.len(),
            waiting: self.waiting.iter().map(VecDeque::len).sum(),
            pages_in_use: PageKind::ALL.map(|kind| self.pages.in_use(kind)),
            pages_committed: PageKind::ALL.map(|kind| self.pages.committed(kind)),
            preemptions: self.preemptions,
        }
    }

    /// Runs one batch. If the back end fails, no task has advanced.
    pub async fn step(&mut self, mut emit: impl FnMut(TaskId, Event)) -> Result<Work> {
        let mut work = Work::default();
        if self.limits.is_encoder {
            self.admit_whole(&mut emit);
        } else {
            self.requeue(Job::is_stuck, |_| ());
            self.make_room();
            self.admit(&mut emit)?;
            self.restore(&mut work, &mut emit);
            // For those that have just started.
            self.make_room();
            self.encode(&mut work, &mut emit).await;
            self.share_rows();
            self.add_drafts().await;
            self.fit_rows();
            self.vacate();
        }
        self.fill_batch(&mut work);
        if work.tasks > 0 {
            let start = (self.clock)();
            self.compute().await?;
            self.deliver((self.clock)() - start, &mut work, &mut emit);
        }
        self.save_some(&mut work);

        let context_len = self.limits.context_len;
        self.stop(&|job| job.ended);
        self.requeue(|job| job.must_shift(context_len), |job| job.shift(context_len));
        Ok(work)
    }

    /// Puts running jobs first in line, to start again after a `change` with whatever the cache has for them.
    fn requeue(&mut self, must_restart: impl Fn(&Job) -> bool, change: impl Fn(&mut Job)) {
        for mut job in self.stop(&must_restart).into_iter().rev() {
            change(&mut job);
            self.waiting.push_front([job].into());
        }
    }

    /// Takes running jobs out, and frees their pages.
    fn stop(&mut self, is_stopped: &dyn Fn(&Job) -> bool) -> Vec<Job> {
        let mut stopped = Vec::from_iter(self.running.extract_if(.., |job| is_stopped(job)));
        stopped.iter_mut().for_each(|job| self.release(job));
        if !self.running.iter().filter_map(Job::awaited).any(|media| self.encoders.is_running(media)) {
            self.encoders.abandon();
        }
        stopped
    }

    fn release(&mut self, job: &mut Job) {
        archiving::in_use(&mut self.archiver).into_iter().for_each(|archiver| archiver.note_stopped(job));
        self.drafter.iter_mut().for_each(|drafter| drafter.release(job));
        job.release(&mut *self.pages);
    }
}
