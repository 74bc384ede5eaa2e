//! One task's progress: which rows it needs next, and what to make of their output.

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use chaski_graph::{Output, PAGE_LEN, Share, Token};

use crate::pages::Table;
use crate::reply::Reply;
use crate::{Error, Event, FinishReason, Limits, Readout, Shift, Task, TaskId};

pub struct Job {
    pub id: TaskId,
    /// The prompt, and the reply so far.
    pub tokens: Vec<Token>,
    pub table: Table,
    /// How many of its tokens are in the current batch.
    pub scheduled: usize,
    /// How long it is to sit out, for the time that its last token took to choose.
    pub owed: Duration,
    pub started: bool,
    pub ended: bool,
    /// Whether the reply has a token, after which the task's own prompt is read.
    pub is_replying: bool,
    /// The indices of the tokens whose output is still wanted.
    wanted: Range<usize>,
    ignores_cache: bool,
    second_start: Option<usize>,
    goal: Goal,
}

enum Goal {
    Reply(Box<Reply>),
    /// With what it has gathered so far.
    Vector(Readout, Vec<f32>),
}

impl Job {
    pub fn new(id: TaskId, task: Task, limits: &Limits) -> Self {
        let len = task.tokens().len();
        let (tokens, wanted, ignores_cache, second_start, goal) = match task {
            Task::Generate(mut request) => {
                let wanted = (len - 1).saturating_sub(request.scored_tokens)..usize::MAX;
                (
                    take(&mut request.prompt),
                    wanted,
                    request.ignores_cache,
                    None,
                    Goal::Reply(Reply::new(*request).into()),
                )
            }
            Task::Read(reading) => {
                let wanted = match reading.readout {
                    Readout::Each | Readout::Mean => 0..len,
                    Readout::First => 0..1,
                    Readout::Logits(_) if limits.is_encoder => 0..1,
                    Readout::Last | Readout::Logits(_) => len - 1..len,
                };
                (reading.tokens, wanted, false, reading.second_start, Goal::Vector(reading.readout, Vec::new()))
            }
        };
        Self {
            id,
            tokens,
            table: Table::default(),
            scheduled: 0,
            owed: Duration::ZERO,
            started: false,
            ended: false,
            is_replying: false,
            wanted,
            ignores_cache,
            second_start,
            goal,
        }
    }

    pub fn generates(&self) -> bool {
        matches!(self.goal, Goal::Reply(_))
    }

    /// How many tokens may come from the cache, which holds no outputs.
    pub fn reusable(&self) -> usize {
        if self.ignores_cache && !self.started { 0 } else { self.wanted.start }
    }

    /// How many tokens have yet to be computed.
    pub fn pending(&self) -> usize {
        self.tokens.len() - self.table.computed
    }

    /// Whether it needs only the row of its newest token.
    pub fn is_decoding(&self) -> bool {
        self.is_replying && self.pending() == 1
    }

    /// Whether the next page that `other` fills is one that this job could use.
    pub fn can_follow(&self, other: &Self) -> bool {
        let end = (other.table.computed / PAGE_LEN + 1) * PAGE_LEN;
        end <= self.reusable() && other.tokens.get(..end) == Some(&self.tokens[..end])
    }

    /// Its part of the current batch.
    pub fn share(&self) -> Share<'_> {
        let past = self.table.computed;
        let in_batch = |index: usize| index.saturating_sub(past).min(self.scheduled);
        Share {
            tokens: &self.tokens[past..][..self.scheduled],
            past,
            pages: &self.table.pages,
            outputs: in_batch(self.wanted.start)..in_batch(self.wanted.end),
            wants: match self.goal {
                Goal::Reply(_) | Goal::Vector(Readout::Logits(_), _) => Output::Logits,
                Goal::Vector(..) => Output::Embeddings,
            },
            second_text: self.second_start.map(in_batch),
        }
    }

    /// Takes the next wanted row of output.
    pub fn take_output(&mut self, row: &mut [f32], context_len: usize, emit: &mut impl FnMut(Event)) {
        self.wanted.start += 1;
        let last = match (&mut self.goal, self.tokens.get(self.wanted.start)) {
            (Goal::Reply(reply), Some(&known)) => return emit(reply.score(row, known)),
            (Goal::Reply(reply), None) => {
                self.is_replying = true;
                match reply.extend(row, &mut self.tokens, emit) {
                    Ok(None) if self.tokens.len() <= context_len || reply.shift.is_some() => return,
                    Ok(reason) => Event::Finished(reason.unwrap_or(FinishReason::ContextFull)),
                    Err(error) => Event::Failed(error),
                }
            }
            (Goal::Vector(readout, vector), _) => {
                gather(readout, vector, row, self.tokens.len());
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

    /// Whether its context is full, and it is to go on with less.
    pub fn must_shift(&self, context_len: usize) -> bool {
        self.is_replying
            && Shift::is_due(&self.tokens, context_len)
            && matches!(&self.goal, Goal::Reply(reply) if reply.shift.is_some())
    }

    /// Drops tokens. It has given its pages back.
    pub fn shift(&mut self, context_len: usize) {
        if let Goal::Reply(reply) = &self.goal {
            reply.shift.inspect(|shift| shift.apply(&mut self.tokens, context_len));
            self.wanted.start = self.tokens.len() - 1;
        }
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
