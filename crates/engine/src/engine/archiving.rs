//! A step's traffic with the archive.

use chaski_graph::PAGE_LEN;

use super::{Engine, Work};
use crate::{Event, TaskId};

/// How many pages a step restores, and saves beyond those that it fills. Moving them takes about as long as a few tokens.
const PAGES_IN_A_STEP: usize = 32;

impl Engine {
    /// Hands the archive every page that it has yet to get, and waits until they are written. Tasks are not disturbed.
    pub fn save(&mut self) {
        self.archiver.iter_mut().for_each(|archiver| archiver.save_all(&mut *self.backend));
    }

    /// Gives the jobs that have just started a slice of what the archive has for them.
    pub(super) fn restore(&mut self, work: &mut Work, emit: &mut impl FnMut(TaskId, Event)) {
        let Some(archiver) = &mut self.archiver else { return };
        let jobs = self.running.iter().filter(|job| job.is_restoring).count();
        for job in self.running.iter_mut().filter(|job| job.is_restoring) {
            let (before, most) = (job.table.computed, PAGES_IN_A_STEP.div_ceil(jobs));
            job.is_restoring = archiver.restore(&mut *self.backend, &mut *self.pages, job, most);
            work.restored_rows += job.table.computed.saturating_sub(before);
            job.announce(emit);
        }
    }

    /// Saves what the batch is about to overwrite.
    pub(super) fn vacate(&mut self) {
        let Some(archiver) = &mut self.archiver else { return };
        for job in self.running.iter().filter(|job| job.scheduled > 0) {
            archiver.vacate(&mut *self.backend, &job.table, job.rows());
        }
    }

    /// Hands over the pages that are full. Only an engine without tasks waits for the archive, and for one page.
    pub(super) fn save_some(&mut self, work: &mut Work) {
        let Some(archiver) = &mut self.archiver else { return };
        self.running.iter_mut().for_each(|job| archiver.note_filled(job));
        let most = PAGES_IN_A_STEP + work.prompt_rows / PAGE_LEN;
        work.saved_pages = archiver.save_ready(&mut *self.backend, most);
        while work.saved_pages == 0 && archiver.has_unsaved() && self.running.is_empty() && self.waiting.is_empty() {
            work.saved_pages = archiver.save_next(&mut *self.backend).into();
        }
    }
}
