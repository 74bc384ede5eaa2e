//! What bounds a job's draft.

use super::{Goal, Job};
use crate::Sampler;
use crate::reply::Reply;

impl Job {
    /// The longest draft that it could use. A token that fills the context may be followed by a shift, and has no row.
    pub fn draft_room(&self, context_len: usize) -> usize {
        self.reply().map_or(0, Reply::draft_room).min(context_len.saturating_sub(self.content.len() + 1))
    }

    pub fn fork_sampler(&self) -> Option<Sampler> {
        self.reply().map(|reply| reply.sampler.fork())
    }

    /// No row follows a token that ends the reply.
    pub fn end_draft_before_stop(&mut self) {
        let stop_tokens = self.reply().map_or(&[][..], |reply| &reply.stop_tokens);
        if let Some(stop) = self.draft.iter().position(|token| stop_tokens.contains(token)) {
            self.draft.truncate(stop);
        }
    }

    fn reply(&self) -> Option<&Reply> {
        match &self.goal {
            Goal::Reply(reply) => Some(reply),
            Goal::Vector(..) => None,
        }
    }
}
