//! A step's batch: who gets rows, and what comes of them.

use std::future::poll_fn;
use std::time::Duration;

use chaski_graph::Output;

use super::{Engine, ROWS_BESIDE_REPLIES, Work};
use crate::job::Job;
use crate::{Event, Result, TaskId};

/// How long choosing one token may always take. Only a very costly grammar or sampler needs more.
const FREE_CHOOSING: Duration = Duration::from_millis(10);

impl Engine {
    /// Replies come first. Of the rows for prompts, the oldest gets half, and the shortest goes first for the rest: a
    /// short prompt does not wait for a long one, and a long one does not starve.
    pub(super) fn share_rows(&mut self) {
        self.running.iter_mut().for_each(|job| (job.scheduled, job.draft) = (0, Vec::new()));
        // A job sits out only for the sake of one that can use the step.
        let anyone_gains =
            self.running.iter().any(|job| job.owed.is_zero() && job.awaited().is_none() && !job.is_restoring);
        let anyone_restores = self.running.iter().any(|job| job.is_restoring);
        let may_run = |job: &Job| !job.is_restoring && (!anyone_gains || job.owed.is_zero());
        let jobs = self.running.iter_mut().filter(|job| may_run(job));
        let (replies, mut prompts): (Vec<_>, Vec<_>) = jobs.partition(|job| job.is_decoding());
        let mut rows_left = self.limits.batch_len.saturating_sub(replies.len()).max(1);
        if !replies.is_empty() || anyone_restores {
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

    /// Gives the replies drafts, unless there is a prompt to read, which makes better use of the rows.
    pub(super) async fn add_drafts(&mut self) {
        let Some(drafter) = &mut self.drafter else { return };
        let mut jobs = Vec::from_iter(self.running.iter_mut().filter(|job| job.scheduled > 0));
        if !jobs.is_empty() && jobs.iter().all(|job| job.is_decoding()) {
            drafter.draft(&mut jobs, &mut *self.clock).await;
        }
    }

    /// Cuts each job's rows to what there are pages for, which is at least its next one.
    pub(super) fn fit_rows(&mut self) {
        self.running.iter_mut().filter(|job| job.scheduled > 0).for_each(|job| job.fit_rows(&mut *self.pages));
    }

    pub(super) fn fill_batch(&mut self, work: &mut Work) {
        self.batch.clear();
        for job in self.running.iter().filter(|job| job.scheduled > 0) {
            job.push_to(&mut self.batch);
            *if job.is_decoding() { &mut work.reply_rows } else { &mut work.prompt_rows } += job.scheduled;
            work.tasks += 1;
            work.longest = work.longest.max(job.table.computed + job.scheduled);
        }
    }

    pub(super) async fn compute(&mut self) -> Result<()> {
        let outcome = async {
            self.backend.submit(&self.batch)?;
            poll_fn(|context| self.backend.poll_done(context)).await
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            // A state may be a step ahead, and cannot go back.
            for job in self.running.iter_mut().filter(|job| job.scheduled > 0) {
                job.table.is_lost = job.table.state.is_some();
            }
        }
        Ok(outcome?)
    }

    pub(super) fn deliver(&mut self, step_time: Duration, work: &mut Work, emit: &mut impl FnMut(TaskId, Event)) {
        if let Some(drafter) = self.drafter.as_mut().filter(|_| work.prompt_rows == 0) {
            drafter.time_step(self.batch.tokens().len(), step_time);
        }
        let (outputs, context_len) = (self.backend.outputs(), self.limits.context_len);
        let mut logits = outputs.logits.chunks_mut(self.limits.logits_len().max(1));
        let mut embeddings = outputs.embeddings.chunks_mut(self.limits.embedding_len.max(1));
        self.running.iter_mut().for_each(|job| job.owed = job.owed.saturating_sub(step_time));
        for job in self.running.iter_mut().filter(|job| job.scheduled > 0) {
            let (id, (outputs, wants), start) = (job.id, job.outputs(), (self.clock)());
            let rows = if wants == Output::Logits { &mut logits } else { &mut embeddings }.take(outputs.len());
            let (drafted, emit) = (job.draft.len(), &mut |event| emit(id, event));
            if drafted > 0 {
                let accepted = job.check_draft(rows, &mut *self.pages, context_len, emit);
                work.reply_rows += accepted;
                work.rejected_rows += drafted - accepted;
                work.longest = work.longest.max(job.table.computed);
            } else {
                if !self.limits.is_encoder {
                    job.advance(&mut *self.pages);
                }
                if job.generates() && !job.is_replying {
                    emit(Event::Progress { computed_tokens: job.table.computed });
                }
                rows.for_each(|row| job.take_output(row, context_len, emit));
            }
            job.charge(((self.clock)() - start).saturating_sub(step_time.max(FREE_CHOOSING)));
        }
    }
}
