//! One task's progress: which rows it needs next, and what to make of their output.

mod draft;
mod output;
mod rows;

use std::borrow::Cow;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use chaski_graph::{Batch, Given, Layout, Media, Output, Share, Token};

use crate::archive::Filing;
use crate::content::{Content, Placed};
use crate::drafts::Track;
use crate::encoders::Encoded;
use crate::reply::Reply;
use crate::scales::Scales;
use crate::store::{Store, Table};
use crate::{Event, Limits, Readout, Shift, Task, TaskId};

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
    /// Guesses at its next tokens, whose rows follow those in the batch.
    pub draft: Vec<Token>,
    pub track: Option<Box<Track>>,
    /// Whether its next pages may yet come from the archive. It computes nothing meanwhile.
    pub is_restoring: bool,
    pub filing: Filing,
    /// The page that the archive could not load. What damaged it may have damaged the later ones, which nobody reads.
    pub first_damaged: Option<usize>,
    pub failed_restorations: u8,
    /// How long it is to sit out, for the time that its last token took to choose.
    pub owed: Duration,
    /// What is left of its [`GRACE`].
    grace: Duration,
    started: bool,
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
                let scales = Scales::new(&request.adapters);
                let (tokens, media) = (take(&mut request.prompt), take(&mut request.media));
                let boundaries = request.boundaries.iter().copied().filter(|&index| index < len - 1).chain([len - 1]);
                let content = Content { tokens, media, boundaries: boundaries.collect(), scales };
                (content, wanted, request.ignores_cache, None, Goal::Reply(Reply::new(*request).into()))
            }
            Task::Read(reading) => {
                let wanted = match reading.readout {
                    Readout::Each | Readout::Mean => 0..len,
                    Readout::First => 0..1,
                    Readout::Logits(_) if limits.is_encoder => 0..1,
                    Readout::Last | Readout::Logits(_) => len - 1..len,
                };
                let scales = Scales::new(&reading.adapters);
                let content = Content { tokens: reading.tokens, scales, ..Content::default() };
                (content, wanted, false, reading.second_start, Goal::Vector(reading.readout, Vec::new()))
            }
        };
        Self {
            id,
            content,
            encoded: None,
            table: Table::default(),
            scheduled: 0,
            draft: Vec::new(),
            track: None,
            is_restoring: false,
            filing: Filing::default(),
            first_damaged: None,
            failed_restorations: 0,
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

    /// Says that it has started, once it is known how much the caches had.
    pub fn announce(&mut self, emit: &mut impl FnMut(TaskId, Event)) {
        if !self.is_restoring && !std::mem::replace(&mut self.started, true) {
            emit(self.id, Event::Started { cached_tokens: self.table.computed });
        }
    }

    pub fn generates(&self) -> bool {
        matches!(self.goal, Goal::Reply(_))
    }

    /// Whether its pages go to an archive. Texts to read vectors from come by the thousand and seldom again, and would
    /// only push prompts out of it.
    pub fn is_archived(&self) -> bool {
        self.generates() && !self.ignores_cache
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
        self.next_media().filter(|_| self.encoded.is_none() && !self.is_restoring).map(|placed| &*placed.media)
    }

    /// Whether it needs only the row of its newest token.
    pub fn is_decoding(&self) -> bool {
        self.is_replying && self.pending() == 1
    }

    /// Whether it has lost its state, and none is on its way from the archive.
    pub fn is_stuck(&self) -> bool {
        self.table.is_lost && self.filing.restoration.is_none()
    }

    /// The indices of its rows in the current batch.
    pub fn rows(&self) -> Range<usize> {
        self.table.computed..self.table.computed + self.scheduled + self.draft.len()
    }

    /// Adds its scheduled rows and its draft to the batch.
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
        let mut tokens = Cow::from(&self.content.tokens[past..][..self.scheduled]);
        if !self.draft.is_empty() {
            tokens.to_mut().extend(&self.draft);
        }
        batch.push(Share {
            tokens: &tokens,
            outputs,
            wants,
            best,
            second_text: self.second_start.map(|start| self.in_batch(start..start).start),
            given: given.unwrap_or_default(),
            spans: self.span().map(|span| self.in_batch(span)).as_slice(),
            memory_len,
            adapters: self.content.scales.values(),
            ..self.table.share(past)
        });
        for (position, index) in batch.positions_mut()[first_row..].iter_mut().zip(past.max(memory_len)..) {
            *position = self.content.position(index);
        }
    }

    /// Which of its rows in the batch ask for output, and for what.
    pub fn outputs(&self) -> (Range<usize>, Output) {
        let wants = match self.goal {
            Goal::Reply(_) | Goal::Vector(Readout::Logits(_), _) => Output::Logits,
            Goal::Vector(..) => Output::Embeddings,
        };
        let rows = self.in_batch(self.wanted.clone());
        (rows.start..rows.end + self.draft.len(), wants)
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
