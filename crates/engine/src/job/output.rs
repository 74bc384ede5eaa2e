//! What a job makes of its rows of output.

use std::mem::take;

use super::{Goal, Job};
use crate::store::Store;
use crate::{Error, Event, FinishReason, Readout};

impl Job {
    /// Takes the next wanted row of output.
    pub fn take_output(&mut self, row: &mut [f32], context_len: usize, emit: &mut impl FnMut(Event)) {
        self.wanted.start += 1;
        let last = match (&mut self.goal, self.content.tokens.get(self.wanted.start)) {
            (Goal::Reply(reply), Some(&known)) => return emit(reply.score(row, known)),
            (Goal::Reply(reply), None) => {
                self.is_replying = true;
                match reply.extend(row, &mut self.content.tokens, emit) {
                    Ok(None) if self.content.len() <= context_len || reply.shift.is_some() => return,
                    Ok(reason) => Event::Finished(reason.unwrap_or(FinishReason::ContextFull)),
                    Err(error) => Event::Failed(error),
                }
            }
            (Goal::Vector(readout, vector), _) => {
                gather(readout, vector, row, self.content.len());
                match self.wanted.is_empty() {
                    false => return,
                    true if vector.iter().all(|x| x.is_finite()) => Event::Vector(take(vector)),
                    true => Event::Failed(Error::NotFinite),
                }
            }
        };
        self.ended = true;
        emit(last);
    }

    /// Takes the rows of its newest token and of its draft. Each token is chosen as it would be without a draft, and the
    /// next row counts only if that is the drafted one. Returns how many were.
    pub fn check_draft<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a mut [f32]>,
        pages: &mut dyn Store,
        context_len: usize,
        emit: &mut impl FnMut(Event),
    ) -> usize {
        let (draft, mut events, mut accepted) = (take(&mut self.draft), Vec::new(), 0);
        let mut agrees = true;
        // All rows are drawn, since the next job's come after them.
        for row in rows {
            if agrees {
                self.take_output(row, context_len, &mut |event| events.push(event));
                agrees = !self.ended && self.content.tokens.last() == draft.get(accepted);
                accepted += usize::from(agrees);
            }
        }
        pages.advance(&mut self.table, &self.content, 1 + accepted);
        emit(Event::Drafted { drafted: draft.len(), accepted });
        events.into_iter().for_each(emit);
        accepted
    }
}

/// Rows come in order whatever the batches, so a sum has the same bits.
fn gather(readout: &Readout, vector: &mut Vec<f32>, row: &[f32], token_count: usize) {
    match readout {
        Readout::Each | Readout::First | Readout::Last => vector.extend(row),
        Readout::Logits(indices) => vector.extend(indices.iter().map(|&index| row[index])),
        Readout::Mean => {
            vector.resize(row.len(), 0.0);
            vector.iter_mut().zip(row).for_each(|(mean, x)| *mean += x / token_count as f32);
        }
    }
}
