//! The scheduler. Each step serves every running request: a row for each that is decoding, and what is left of the
//! batch for prompts.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;

use chaski_graph::{Backend, Batch, PAGE_LEN, Share};

use crate::job::Job;
use crate::pages::Pages;
use crate::{Error, Event, Request, RequestId, Result};

/// The sizes that an engine works within. All but `spare_len` are above zero.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The width of the back end's logits.
    pub vocab_size: usize,
    /// The most tokens that one request may have in the cache.
    pub context_len: usize,
    /// The most rows in a step.
    pub batch_len: usize,
    /// The most tokens in the cache, for all requests together. It is raised to `context_len`.
    pub cache_len: usize,
    /// How many tokens of finished requests the cache may keep by taking new memory. Past that, it evicts first.
    pub spare_len: usize,
}

/// Runs many requests on one back end. Each gets the tokens that it would get alone.
pub struct Engine {
    backend: Box<dyn Backend>,
    limits: Limits,
    pages: Pages,
    waiting: VecDeque<Job>,
    /// The oldest first.
    running: Vec<Job>,
    batch: Batch,
    requests_made: u64,
}

impl Engine {
    /// An idle engine.
    pub fn new(backend: Box<dyn Backend>, limits: Limits) -> Self {
        let pages =
            Pages::new(limits.cache_len.max(limits.context_len).div_ceil(PAGE_LEN), limits.spare_len / PAGE_LEN);
        Self {
            backend,
            limits,
            pages,
            waiting: VecDeque::new(),
            running: vec![],
            batch: Batch::default(),
            requests_made: 0,
        }
    }

    /// Queues a request, or says why it cannot run.
    pub fn add(&mut self, request: Request) -> Result<RequestId> {
        let Limits { vocab_size, context_len, .. } = self.limits;
        match request.prompt.len() {
            0 => return Err(Error::EmptyPrompt),
            prompt_len if prompt_len > context_len => return Err(Error::PromptTooLong { prompt_len, context_len }),
            _ => request.sampling.check()?,
        }
        let biased = request.sampling.logit_bias.iter().map(|(token, _)| token);
        if let Some(&token) = request.prompt.iter().chain(biased).find(|&&token| token as usize >= vocab_size) {
            return Err(Error::UnknownToken { token, vocab_size });
        }
        self.requests_made += 1;
        let id = RequestId(self.requests_made);
        self.waiting.push_back(Job::new(id, request, context_len));
        Ok(id)
    }

    /// Drops a request without another event. What it has computed stays in the cache.
    pub fn cancel(&mut self, id: RequestId) {
        self.waiting.retain(|job| job.id != id);
        self.retire(|job| job.id == id);
    }

    /// Whether there is nothing to do.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// The number of pages that requests are using.
    pub fn pages_in_use(&self) -> usize {
        self.pages.in_use()
    }

    /// Runs one batch. If the back end fails, no request has advanced.
    pub async fn step(&mut self, mut emit: impl FnMut(RequestId, Event)) -> Result<()> {
        self.make_room();
        self.admit(&mut emit)?;
        if self.running.is_empty() {
            return Ok(());
        }
        self.fill_batch();
        self.backend.submit(&self.batch)?;
        poll_fn(|context| self.backend.poll_done(context)).await?;

        let mut logits = self.backend.outputs().logits.chunks_mut(self.limits.vocab_size);
        for job in &mut self.running {
            let (id, outputs) = (job.id, job.outputs());
            self.pages.advance(&mut job.table, &job.tokens, job.scheduled);
            logits.by_ref().take(outputs).for_each(|logits| job.take_logits(logits, &mut |event| emit(id, event)));
        }
        self.retire(|job| job.ended);
        Ok(())
    }

    /// Gives each running request a place for its newest token. When pages run out the youngest goes back to wait, and
    /// later computes again what it has lost.
    fn make_room(&mut self) {
        let mut index = 0;
        while let Some(job) = self.running.get_mut(index) {
            if self.pages.reserve(&mut job.table, job.tokens.len()) {
                index += 1;
            } else if let Some(mut youngest) = self.running.pop() {
                self.pages.close(take(&mut youngest.table), &youngest.tokens);
                self.waiting.push_front(youngest);
            }
        }
    }

    /// Starts requests in their order, while the batch has a row and the cache has pages for them.
    fn admit(&mut self, emit: &mut impl FnMut(RequestId, Event)) -> Result<()> {
        while self.running.iter().map(Job::pending).sum::<usize>() < self.limits.batch_len
            && let Some(job) = self.waiting.front_mut()
            && let Some((mut table, copy)) = self.pages.open(&job.tokens, job.reusable())
        {
            if let Some(Err(error)) = copy.map(|[from, to]| self.backend.copy_page(from, to)) {
                table.computed -= table.computed % PAGE_LEN;
                self.pages.close(table, &job.tokens);
                return Err(error.into());
            }
            if !std::mem::replace(&mut job.started, true) {
                emit(job.id, Event::Started { cached_tokens: table.computed });
            }
            job.table = table;
            self.running.extend(self.waiting.pop_front());
        }
        Ok(())
    }

    /// Admission leaves at least one row for every running request, even if the older ones take all that they need.
    fn fill_batch(&mut self) {
        self.batch.clear();
        let mut rows_left = self.limits.batch_len;
        for job in &mut self.running {
            job.scheduled = job.pending().min(rows_left);
            rows_left -= job.scheduled;
            self.batch.push(Share {
                tokens: &job.tokens[job.rows()],
                past: job.table.computed,
                pages: &job.table.pages,
                outputs: job.scheduled - job.outputs()..job.scheduled,
                ..Share::default()
            });
        }
    }

    fn retire(&mut self, is_over: impl Fn(&Job) -> bool) {
        for job in self.running.extract_if(.., |job| is_over(job)) {
            self.pages.close(job.table, &job.tokens);
        }
    }
}
