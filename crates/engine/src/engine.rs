//! The scheduler. Each step gives a row to every reply that is under way, a share of the batch to prompts, and a
//! slice of time to the media that they wait for.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::time::Duration;

use chaski_graph::{Backend, Batch, Graph, Media, Output, PAGE_LEN, Share};

use crate::encoders::{Encoder, Encoders};
use crate::job::Job;
use crate::pages::Pages;
use crate::sequences::Sequences;
use crate::store::Store;
use crate::{Archive, Drafting, Event, Limits, Result, Task, TaskId};

/// The most prompt rows in a step that replies wait for. So many keep the kernels busy, and make only a short pause.
const ROWS_BESIDE_REPLIES: usize = 64;
/// How long choosing one token may always take. Only a very costly grammar or sampler needs more.
const FREE_CHOOSING: Duration = Duration::from_millis(10);

/// Runs many tasks on one back end. Each gets the results that it would get alone.
pub struct Engine {
    backend: Box<dyn Backend>,
    encoders: Encoders,
    archive: Option<Box<dyn Archive>>,
    #[allow(dead_code, reason = "the scheduler is about to read it")]
    drafting: Drafting,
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

/// How busy an engine is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// The tasks that have their turn.
    pub running: usize,
    /// Those that wait for it.
    pub waiting: usize,
    /// The pages that running tasks are using.
    pub pages_in_use: usize,
    /// The pages that have taken memory, with those that only remember earlier tasks.
    pub pages_committed: usize,
    /// How often a task has had to give its pages up.
    pub preemptions: u64,
}

/// What a step has computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// The tasks that had rows in it.
    pub tasks: usize,
    /// The rows that each brought a reply its next token.
    pub reply_rows: usize,
    /// The other rows.
    pub prompt_rows: usize,
    /// Whether an encoder ran in it.
    pub has_encoded: bool,
    /// The rows of media that an encoder has finished.
    pub encoded_rows: usize,
    /// The length of the longest sequence after it.
    pub longest: usize,
}

impl Engine {
    /// An idle engine.
    pub fn new(backend: Box<dyn Backend>, limits: Limits) -> Self {
        let capacity = limits.cache_len.max(limits.context_len).div_ceil(PAGE_LEN);
        let spare = limits.spare_len / PAGE_LEN;
        let pages: Box<dyn Store> = if backend.has_pages() {
            Box::new(Pages::new(capacity, spare))
        } else {
            Box::new(Sequences::new(capacity, spare))
        };
        let (waiting, running, batch) = Default::default();
        Self {
            backend,
            encoders: Encoders::default(),
            archive: None,
            drafting: Drafting::default(),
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
    /// for it, so that it cannot hold the others to its own pace. That changes no result.
    pub fn with_clock(self, clock: impl Fn() -> Duration + Send + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Lets prompts have media. Beside the decoder's `graph`, the engine knows how much encoding to put in a step.
    pub fn with_encoders(self, encoders: Vec<Encoder>, graph: &Graph) -> Self {
        let mut one_row = Batch::default();
        one_row.push(Share { tokens: &[0], ..Share::default() });
        Self { encoders: Encoders::new(encoders, graph.work(&one_row).sum()), ..self }
    }

    /// Keeps full pages in `archive` too, and looks there for what memory lacks. They are handed over after the step
    /// that fills them, as far as the archive has room, and the engine is not [idle](Self::is_idle) until all are.
    /// A back end that cannot export its pages makes no use of it.
    pub fn with_archive(self, archive: Box<dyn Archive>) -> Self {
        Self { archive: Some(archive), ..self }
    }

    /// Lets replies check drafts, which changes no result. A back end that cannot trim a sequence gets none.
    pub fn with_drafting(self, drafting: Drafting) -> Self {
        Self { drafting, ..self }
    }

    /// Hands the archive every page that it has yet to get, and waits until they are written. Tasks are not disturbed.
    pub fn save(&mut self) {
        self.archive.iter_mut().for_each(|archive| archive.flush());
    }

    /// Queues a task, or says why it cannot run.
    pub fn add(&mut self, task: impl Into<Task>) -> Result<TaskId> {
        Ok(self.add_all(vec![task.into()])?[0])
    }

    /// Queues all of one client's tasks, or none. However many they are, later tasks do not wait for them all.
    pub fn add_all(&mut self, tasks: Vec<Task>) -> Result<Vec<TaskId>> {
        tasks.iter().try_for_each(|task| self.limits.check(task))?;
        let jobs = VecDeque::from_iter(tasks.into_iter().map(|task| {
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
        self.stop(|job| is_unwanted(job.id));
    }

    /// Whether there is nothing to do.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// How busy it is.
    pub fn occupancy(&self) -> Occupancy {
        Occupancy {
            running: self.running.len(),
            waiting: self.waiting.iter().map(VecDeque::len).sum(),
            pages_in_use: self.pages.in_use(),
            pages_committed: self.pages.committed(),
            preemptions: self.preemptions,
        }
    }

    /// Runs one batch. If the back end fails, no task has advanced.
    pub async fn step(&mut self, mut emit: impl FnMut(TaskId, Event)) -> Result<Work> {
        let mut work = Work::default();
        if self.limits.is_encoder {
            self.admit_whole(&mut emit);
        } else {
            self.make_room();
            self.admit(&mut emit)?;
            self.encode(&mut work, &mut emit).await;
            self.share_rows();
        }
        self.fill_batch(&mut work);
        if work.tasks == 0 {
            return Ok(work);
        }
        let start = (self.clock)();
        self.compute().await?;
        self.deliver((self.clock)() - start, &mut emit);

        let context_len = self.limits.context_len;
        self.stop(|job| job.ended);
        for mut job in self.stop(|job| job.must_shift(context_len)) {
            job.shift(context_len);
            self.waiting.push_front([job].into());
        }
        Ok(work)
    }

    async fn compute(&mut self) -> Result<()> {
        let outcome = async {
            self.backend.submit(&self.batch)?;
            poll_fn(|context| self.backend.poll_done(context)).await
        };
        let outcome = outcome.await;
        if outcome.is_err() && !self.backend.has_pages() {
            // Some sequences may be a step ahead, and cannot go back.
            for job in self.running.iter_mut().filter(|job| job.scheduled > 0) {
                (job.table.computed, job.encoded) = (0, None);
            }
        }
        Ok(outcome?)
    }

    /// Gives each running job a place for its newest token. When pages run out the youngest goes back to wait, and
    /// later computes again what it has lost.
    fn make_room(&mut self) {
        let mut index = 0;
        while let Some(job) = self.running.get_mut(index) {
            if self.pages.reserve(&mut job.table, job.content.len()) {
                index += 1;
            } else if let Some(mut youngest) = self.running.pop() {
                youngest.release(&mut *self.pages);
                self.waiting.push_front([youngest].into());
                self.preemptions += 1;
            }
        }
    }

    /// Starts jobs in their turn, until one lacks pages. Nothing passes that one, or a long prompt might wait forever.
    fn admit(&mut self, emit: &mut impl FnMut(TaskId, Event)) -> Result<()> {
        let mut turn = 0;
        while let Some(job) = self.waiting.get(turn).map(|jobs| &jobs[0]) {
            if !self.may_start(job) {
                turn += 1;
                continue;
            }
            let Some((mut table, copy)) = self.pages.open(&job.content, job.reusable()) else { break };
            if let Some(Err(error)) = copy.map(|[from, to]| self.backend.copy_page(from, to)) {
                table.computed -= table.computed % PAGE_LEN;
                self.pages.close(table, &job.content);
                return Err(error.into());
            }
            self.waiting[turn][0].table = table;
            self.start(turn, emit);
        }
        Ok(())
    }

    /// Readings are brief, so as many run as fill a batch. A job does not compute what another is about to.
    fn may_start(&self, job: &Job) -> bool {
        let alike = || self.running.iter().filter(|other| other.generates() == job.generates());
        let has_place = alike().count() < self.limits.parallel
            || !job.generates() && alike().map(Job::pending).sum::<usize>() < self.limits.batch_len;
        has_place && !(self.backend.has_pages() && self.running.iter().any(|other| job.can_follow(other)))
    }

    /// An encoder's jobs last one step, and one that is longer than a batch has the step to itself.
    fn admit_whole(&mut self, emit: &mut impl FnMut(TaskId, Event)) {
        let mut rows: usize = self.running.iter().map(Job::pending).sum();
        while let Some(job) = self.waiting.front_mut().map(|jobs| &mut jobs[0])
            && (rows == 0 || rows + job.pending() <= self.limits.batch_len)
        {
            job.scheduled = job.pending();
            rows += job.scheduled;
            self.start(0, emit);
        }
    }

    fn line_up(&mut self, jobs: VecDeque<Job>) {
        if !jobs.is_empty() {
            self.waiting.push_back(jobs);
        }
    }

    /// Starts the first job of a group, whose others go to the end of the line.
    fn start(&mut self, turn: usize, emit: &mut impl FnMut(TaskId, Event)) {
        let mut jobs = self.waiting.remove(turn).expect("the caller has seen it");
        let mut job = jobs.pop_front().expect("no group is empty");
        self.line_up(jobs);
        if !std::mem::replace(&mut job.started, true) {
            emit(job.id, Event::Started { cached_tokens: job.table.computed });
        }
        self.running.push(job);
    }

    /// Does a slice of the encoding that jobs wait for. A pass is run to its end, and then the next job has its turn.
    async fn encode(&mut self, work: &mut Work, emit: &mut impl FnMut(TaskId, Event)) {
        self.hand_out_media();
        let awaiting = self.running.iter().filter_map(|job| Some((job.id, job.awaited()?)));
        let turn = |&(id, media): &(TaskId, &Media)| {
            let (is_new_pass, has_had_turn) = (!self.encoders.is_running(media), Some(id) <= self.encoded_for);
            (is_new_pass, has_had_turn, id)
        };
        let Some((id, media)) = awaiting.min_by_key(turn) else { return };
        // Small slices cost nothing, and a task that comes or goes is seen after each.
        let rows = self.limits.batch_len.min(ROWS_BESIDE_REPLIES);
        (self.encoded_for, work.has_encoded) = (Some(id), true);
        match self.encoders.advance(media, rows).await {
            Ok(false) => {}
            Ok(true) => {
                work.encoded_rows = media.len;
                self.hand_out_media();
            }
            // Such as a picture too large for the memory, which is no reason to fail the others.
            Err(error) => {
                emit(id, Event::Failed(error));
                self.stop(|job| job.id == id);
            }
        }
    }

    fn hand_out_media(&mut self) {
        for job in &mut self.running {
            if let Some(media) = job.awaited() {
                job.encoded = self.encoders.find(media);
            }
        }
    }

    /// Replies come first. Of the rows for prompts, the oldest gets half, and the shortest goes first for the rest: a
    /// short prompt does not wait for a long one, and a long one does not starve.
    fn share_rows(&mut self) {
        self.running.iter_mut().for_each(|job| job.scheduled = 0);
        // A job sits out only for the sake of one that can use the step.
        let anyone_gains = self.running.iter().any(|job| job.owed.is_zero() && job.awaited().is_none());
        let may_run = |job: &Job| !anyone_gains || job.owed.is_zero();
        let jobs = self.running.iter_mut().filter(|job| may_run(job));
        let (replies, mut prompts): (Vec<_>, Vec<_>) = jobs.partition(|job| job.is_decoding());
        let mut rows_left = self.limits.batch_len.saturating_sub(replies.len()).max(1);
        if !replies.is_empty() {
            rows_left = rows_left.min(ROWS_BESIDE_REPLIES);
        }
        replies.into_iter().for_each(|job| job.scheduled = 1);

        let mut give = |job: &mut Job, divisor: usize| {
            rows_left = rows_left.saturating_sub(job.schedule(rows_left.div_ceil(divisor)));
        };
        prompts.iter_mut().take(1).for_each(|oldest| give(oldest, 2));
        prompts.sort_by_key(|job| job.pending());
        prompts.into_iter().for_each(|job| give(job, 1));
    }

    fn fill_batch(&mut self, work: &mut Work) {
        self.batch.clear();
        for job in self.running.iter().filter(|job| job.scheduled > 0) {
            job.push_to(&mut self.batch);
            *if job.is_decoding() { &mut work.reply_rows } else { &mut work.prompt_rows } += job.scheduled;
            work.tasks += 1;
            work.longest = work.longest.max(job.table.computed + job.scheduled);
        }
    }

    fn deliver(&mut self, step_time: Duration, emit: &mut impl FnMut(TaskId, Event)) {
        let outputs = self.backend.outputs();
        let mut logits = outputs.logits.chunks_mut(self.limits.logits_len().max(1));
        let mut embeddings = outputs.embeddings.chunks_mut(self.limits.embedding_len.max(1));
        self.running.iter_mut().for_each(|job| job.owed = job.owed.saturating_sub(step_time));
        for job in self.running.iter_mut().filter(|job| job.scheduled > 0) {
            let (id, (outputs, wants), start) = (job.id, job.outputs(), (self.clock)());
            let rows = if wants == Output::Logits { &mut logits } else { &mut embeddings }.take(outputs.len());
            if !self.limits.is_encoder {
                job.advance(&mut *self.pages);
            }
            if job.generates() && !job.is_replying {
                emit(id, Event::Progress { computed_tokens: job.table.computed });
            }
            rows.for_each(|row| job.take_output(row, self.limits.context_len, &mut |event| emit(id, event)));
            job.charge(((self.clock)() - start).saturating_sub(step_time.max(FREE_CHOOSING)));
        }
    }

    /// Takes running jobs out, and frees their pages.
    fn stop(&mut self, is_stopped: impl Fn(&Job) -> bool) -> Vec<Job> {
        let mut stopped = Vec::from_iter(self.running.extract_if(.., |job| is_stopped(job)));
        stopped.iter_mut().for_each(|job| job.release(&mut *self.pages));
        if !self.running.iter().filter_map(Job::awaited).any(|media| self.encoders.is_running(media)) {
            self.encoders.abandon();
        }
        stopped
    }
}
