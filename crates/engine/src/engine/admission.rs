//! Which jobs run, and which wait.

use std::collections::VecDeque;

use chaski_graph::PAGE_LEN;

use super::Engine;
use super::archiving::in_use;
use crate::archive::Filing;
use crate::job::Job;
use crate::{Event, Result, TaskId};

impl Engine {
    /// Gives each running job a place for its next row. When pages run out the youngest goes back to wait, and
    /// later computes again what it has lost.
    pub(super) fn make_room(&mut self) {
        let mut index = 0;
        while let Some(job) = self.running.get_mut(index) {
            let len = job.next_stop();
            if self.pages.reserve(&mut job.table, len) == len {
                index += 1;
            } else if let Some(mut youngest) = self.running.pop() {
                self.release(&mut youngest);
                self.waiting.push_front([youngest].into());
                self.preemptions += 1;
            }
        }
    }

    /// Starts jobs in their turn, until one lacks pages. Nothing passes that one, or a long prompt might wait forever.
    pub(super) fn admit(&mut self, emit: &mut impl FnMut(TaskId, Event)) -> Result<()> {
        let mut turn = 0;
        while turn < self.waiting.len() {
            if !self.may_start(turn) {
                turn += 1;
                continue;
            }
            let job = &mut self.waiting[turn][0];
            let Some(mut table) = self.pages.open(&job.content, job.reusable()) else { break };
            if let Some(archiver) = in_use(&mut self.archiver).filter(|_| table.computed > table.filed * PAGE_LEN) {
                archiver.vacate(&mut *self.backend, &table, table.computed - 1..table.computed);
            }
            if let Err(error) = table.make_copies(&mut *self.backend) {
                self.pages.close(table, &job.content);
                return Err(error.into());
            }
            (job.filing, job.table) = (Filing::after(table.computed), table);
            self.start(turn, emit);
        }
        Ok(())
    }

    /// Readings are brief, so as many run as fill a batch. A job does not compute what another is about to.
    fn may_start(&mut self, turn: usize) -> bool {
        let (job, states) = (&self.waiting[turn][0], self.limits.states);
        let alike = || self.running.iter().filter(|other| other.generates() == job.generates());
        let has_place = alike().count() < self.limits.parallel
            || !job.generates() && alike().map(Job::pending).sum::<usize>() < self.limits.batch_len;
        has_place && !(self.backend.has_pages() && self.running.iter_mut().any(|other| job.follows(other, states)))
    }

    /// An encoder's jobs last one step, and one that is longer than a batch has the step to itself.
    pub(super) fn admit_whole(&mut self, emit: &mut impl FnMut(TaskId, Event)) {
        let mut rows: usize = self.running.iter().map(Job::pending).sum();
        while let Some(job) = self.waiting.front_mut().map(|jobs| &mut jobs[0])
            && (rows == 0 || rows + job.pending() <= self.limits.batch_len)
        {
            job.scheduled = job.pending();
            rows += job.scheduled;
            self.start(0, emit);
        }
    }

    pub(super) fn line_up(&mut self, jobs: VecDeque<Job>) {
        if !jobs.is_empty() {
            self.waiting.push_back(jobs);
        }
    }

    /// Starts the first job of a group, whose others go to the end of the line.
    fn start(&mut self, turn: usize, emit: &mut impl FnMut(TaskId, Event)) {
        let mut jobs = self.waiting.remove(turn).expect("the caller has seen it");
        let mut job = jobs.pop_front().expect("no group is empty");
        self.line_up(jobs);
        job.is_restoring = self.archiver.is_some();
        job.announce(emit);
        self.running.push(job);
    }
}
