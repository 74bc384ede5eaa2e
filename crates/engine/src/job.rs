//! One task's progress: which rows it needs next, and what to make of their output.

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use chaski_graph::{Batch, Given, Layout, Media, Output, PAGE_LEN, Share};

use crate::content::{Content, Placed};
use crate::encoders::Encoded;
use crate::reply::Reply;
use crate::store::{Store, Table};
use crate::{Error, Event, FinishReason, Limits, Readout, Shift, Task, TaskId};

/// How much a job may overrun before it owes anything. A busy system stalls any thread now and then.
const GRACE: Duration = Duration::from_millis(200);

pub struct Job {
    pub id: TaskId,
    /// The prompt, and the reply so far.
    pub content: Content,
    /// The rows of the next media that is not all computed, once they are made. A step takes rows of no other.
    pub encoded: Option<Encoded>,
    pub table: Table,
    /// How many of its tokens are in the current batch.
    pub scheduled: usize,
    /// How long it is to sit out, for the time that its last token took to choose.
    pub owed: Duration,
    /// What is left of its [`GRACE`].
    grace: Duration,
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
        let (content, wanted, ignores_cache, second_start, goal) = match task {
            Task::Generate(mut request) => {
                let wanted = (len - 1).saturating_sub(request.scored_tokens)..usize::MAX;
                let content = Content { tokens: take(&mut request.prompt), media: take(&mut request.media) };
                (content, wanted, request.ignores_cache, None, Goal::Reply(Reply::new(*request).into()))
            }
            Task::Read(reading) => {
                let wanted = match reading.readout {
                    Readout::Each | Readout::Mean => 0..len,
                    Readout::First => 0..1,
                    Readout::Logits(_) if limits.is_encoder => 0..1,
                    Readout::Last | Readout::Logits(_) => len - 1..len,
                };
                let content = Content { tokens: reading.tokens, media: Vec::new() };
                (content, wanted, false, reading.second_start, Goal::Vector(reading.readout, Vec::new()))
            }
        };
        Self {
            id,
            content,
            encoded: None,
            table: Table::default(),
            scheduled: 0,
            owed: Duration::ZERO,
            grace: GRACE,
            started: false,
            ended: false,
            is_replying: false,
            wanted,
            ignores_cache,
            second_start,
            goal,
        }
    }

    /// Notes that choosing a token took this much too long.
    pub fn charge(&mut self, overrun: Duration) {
        (self.owed, self.grace) = (overrun.saturating_sub(self.grace), self.grace.saturating_sub(overrun));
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
        self.content.len() - self.table.computed
    }

    /// The media whose rows it needs next, and lacks.
    pub fn awaited(&self) -> Option<&Media> {
        self.next_media().filter(|_| self.encoded.is_none()).map(|placed| &*placed.media)
    }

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

    /// Whether it needs only the row of its newest token.
    pub fn is_decoding(&self) -> bool {
        self.is_replying && self.pending() == 1
    }

    /// Whether the next page that `other` fills is one that this job could use.
    pub fn can_follow(&self, other: &Self) -> bool {
        let end = (other.table.computed / PAGE_LEN + 1) * PAGE_LEN;
        end <= self.reusable().min(other.content.len())
            && self.content.entries(0..end).eq(other.content.entries(0..end))
    }

    /// Adds its scheduled rows to the batch.
    #[allow(clippy::needless_update, reason = "a share is about to name its adapters")]
    pub fn push_to(&self, batch: &mut Batch) {
        let (past, first_row, memory_len) = (self.table.computed, batch.tokens().len(), self.content.memory_len());
        let given = self.next_media().zip(self.encoded.as_ref()).map(|(placed, encoded)| {
            let (rows, width) = (self.in_batch(placed.rows()), encoded.len() / placed.media.len);
            let values = &encoded[past.saturating_sub(placed.start) * width..][..rows.len() * width];
            Given { start: rows.start, width, values }
        });
        let (outputs, wants) = self.outputs();
        let best = match &self.goal {
            Goal::Reply(reply) if self.wanted.start + 1 == self.content.len() => reply.logits_needed(),
            _ => None,
        };
        batch.push(Share {
            tokens: &self.content.tokens[past..][..self.scheduled],
            past,
            pages: &self.table.pages,
            outputs,
            wants,
            best,
            second_text: self.second_start.map(|start| self.in_batch(start..start).start),
            given: given.unwrap_or_default(),
            spans: self.span().map(|span| self.in_batch(span)).as_slice(),
            memory_len,
            ..Share::default()
        });
        for (position, index) in batch.positions_mut()[first_row..].iter_mut().zip(past.max(memory_len)..) {
            *position = self.content.position(index);
        }
    }

    /// Which of its scheduled rows ask for output, and for what.
    pub fn outputs(&self) -> (Range<usize>, Output) {
        let wants = match self.goal {
            Goal::Reply(_) | Goal::Vector(Readout::Logits(_), _) => Output::Logits,
            Goal::Vector(..) => Output::Embeddings,
        };
        (self.in_batch(self.wanted.clone()), wants)
    }

    /// Records that its scheduled rows are in the cache.
    pub fn advance(&mut self, pages: &mut dyn Store) {
        if self.next_media().is_some_and(|placed| placed.rows().end <= self.table.computed + self.scheduled) {
            self.encoded = None;
        }
        pages.advance(&mut self.table, &self.content, self.scheduled);
    }

    /// Gives back its pages, and its place in them.
    pub fn release(&mut self, pages: &mut dyn Store) {
        self.encoded = None;
        pages.close(take(&mut self.table), &self.content);
    }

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

    /// Whether its context is full, and it is to go on with less.
    pub fn must_shift(&self, context_len: usize) -> bool {
        self.is_replying
            && Shift::is_due(&self.content.tokens, context_len)
            && matches!(&self.goal, Goal::Reply(reply) if reply.shift.is_some())
    }

    /// Drops tokens. It has given its pages back.
    pub fn shift(&mut self, context_len: usize) {
        if let Goal::Reply(reply) = &self.goal
            && let Some(shift) = reply.shift
        {
            self.content.remove(shift.dropped(&self.content.tokens, context_len));
            self.wanted.start = self.content.len() - 1;
        }
    }

    fn next_media(&self) -> Option<&Placed> {
        self.content.media_from(self.table.computed).first()
    }

    /// What is left of the next media, if its rows attend to each other.
    fn span(&self) -> Option<Range<usize>> {
        let rows = self.next_media().filter(|placed| placed.media.layout == Layout::Span)?.rows();
        Some(rows.start.max(self.table.computed)..rows.end)
    }

    /// The scheduled part of some of its rows, counted from the first that is scheduled.
    fn in_batch(&self, indices: Range<usize>) -> Range<usize> {
        let [start, end] =
            [indices.start, indices.end].map(|index| index.saturating_sub(self.table.computed).min(self.scheduled));
        start..end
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
