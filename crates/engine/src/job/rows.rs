//! Which rows a job takes in a step, and which it leaves to another.

use chaski_graph::PAGE_LEN;

use super::Job;
use crate::StateLimits;
use crate::store::Store;

impl Job {
    /// Takes up to `rows` more rows into the batch: none of media that is not encoded, and all or none of a span.
    /// A span that comes first is taken even if it is longer. Returns how many it took.
    pub fn schedule(&mut self, rows: usize) -> usize {
        let (computed, before) = (self.table.computed, self.scheduled);
        let lacking = self.content.media_from(computed).get(usize::from(self.encoded.is_some()));
        let ready = lacking.map_or(self.content.len(), |placed| placed.start.max(computed));
        let mut end = ready.min(computed + before + rows);
        if let Some(span) = self.span().filter(|span| span.start < end && end < span.end) {
            end = if span.start == computed { span.end } else { span.start };
        }
        self.scheduled = end - computed;
        self.scheduled - before
    }

    /// Its length after the fewest rows that a step can have of it.
    pub fn next_stop(&self) -> usize {
        let computed = self.table.computed;
        self.span().filter(|span| span.start == computed).map_or(computed + 1, |span| span.end)
    }

    /// Keeps as many of its rows and of its draft as there are pages for. No other job gives any up for them.
    pub fn fit_rows(&mut self, pages: &mut dyn Store) {
        let (computed, sure) = (self.table.computed, self.table.computed + self.scheduled);
        let room = pages.reserve(&mut self.table, sure);
        if room < sure {
            self.scheduled = 0;
            self.schedule(room - computed);
        }
        let sure = computed + self.scheduled;
        self.draft.truncate(pages.prepare(&mut self.table, sure, sure + self.draft.len()) - sure);
    }

    /// Whether `other` is about to leave in the cache what this job could use: the next page that it fills, or a snapshot.
    /// It is asked to take one where the two part.
    pub fn follows(&self, other: &mut Self, states: StateLimits) -> bool {
        let (computed, most) = (other.table.computed, self.reusable().min(other.content.len()));
        if other.is_decoding() && most < other.content.len() || self.content.scales != other.content.scales {
            return false;
        }
        let shared = |most| {
            let pairs = self.content.entries(0..most).zip(other.content.entries(0..most));
            pairs.take_while(|(own, others)| own == others).count()
        };
        if !states.needs_snapshots() || states.snapshots == 0 {
            let end = (computed / PAGE_LEN + 1) * PAGE_LEN;
            return end <= most && shared(end) == end;
        }
        let shared = shared(most);
        if shared >= computed + PAGE_LEN {
            other.table.marks.add_fork(shared);
        }
        !other.table.marks.after(computed..shared).is_empty()
    }
}
