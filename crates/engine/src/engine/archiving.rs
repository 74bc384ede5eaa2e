//! A step's traffic with the archive.

use chaski_graph::PAGE_LEN;

use super::{Engine, Work};
use crate::archive::Archiver;
use crate::{Event, TaskId};

/// How many pages a step restores, and saves beyond those that it fills. Moving them takes about as long as a few tokens.
const PAGES_IN_A_STEP: usize = 32;

/// A browser has no archive, and so needs none of its code.
pub(super) fn in_use(archiver: &mut Option<Archiver>) -> Option<&mut Archiver> {
    archiver.as_mut().filter(|_| cfg!(not(target_family = "wasm")))
}

impl Engine {
    /// Hands the archive every page that it has yet to get, and waits until they are written. Tasks are not disturbed.
    pub fn save(&mut self) {
        if let Some((archiver, pages)) = in_use(&mut self.archiver).zip(self.pages.paged()) {
            archiver.save_all(&mut *self.backend, pages);
        }
    }

    /// Gives the jobs that have just started a slice of what the archive has for them.
    pub(super) fn restore(&mut self, work: &mut Work, emit: &mut impl FnMut(TaskId, Event)) {
        let Some((archiver, pages)) = in_use(&mut self.archiver).zip(self.pages.paged()) else { return };
        let jobs = self.running.iter().filter(|job| job.is_restoring).count();
        for job in self.running.iter_mut().filter(|job| job.is_restoring) {
            let (before, most) = (job.table.computed, PAGES_IN_A_STEP.div_ceil(jobs));
            let has_more = (0..most).all(|_| archiver.restore_next(&mut *self.backend, pages, job));
            // One that is lost stays out of this step, and starts again in the next.
            job.is_restoring = has_more || job.table.is_lost;
            work.is_restoring |= job.is_restoring;
            work.restored_rows += job.table.computed.saturating_sub(before);
            job.announce(emit);
        }
    }

    /// Saves what the batch is about to overwrite.
    pub(super) fn vacate(&mut self) {
        let Some(archiver) = in_use(&mut self.archiver) else { return };
        for job in self.running.iter().filter(|job| job.scheduled > 0) {
            archiver.vacate(&mut *self.backend, &job.table, job.rows());
        }
    }

    /// Hands over the pages that are full. Only an engine without tasks waits for the archive, and for one page.
    pub(super) fn save_some(&mut self, work: &mut Work) {
        let Some((archiver, pages)) = in_use(&mut self.archiver).zip(self.pages.paged()) else { return };
        self.running.iter_mut().for_each(|job| archiver.note_filled(job));
        let most = PAGES_IN_A_STEP + work.prompt_rows / PAGE_LEN;
        work.saved_pages = archiver.save_ready(&mut *self.backend, pages, most);
        while work.saved_pages == 0 && archiver.has_unsaved() && self.running.is_empty() && self.waiting.is_empty() {
            work.saved_pages = archiver.save_next(&mut *self.backend, pages).into();
        }
    }
}
