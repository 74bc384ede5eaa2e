//! Runs the draft model, which follows replies in pages of its own.

use std::future::poll_fn;
use std::time::Duration;

use chaski_graph::{Backend, Batch, Result, Share, Token};

use super::DraftModel;
use super::costs::Costs;
use crate::content::Content;
use crate::pages::Pages;
use crate::store::{Store, Table};
use crate::{Limits, Logprobs, Sampler};

pub struct Model {
    backend: Box<dyn Backend>,
    limits: Limits,
    pages: Pages,
    batch: Batch,
    /// A row of logits as wide as the main model's.
    logits: Vec<f32>,
    min_probability: f32,
}

/// A reply as the draft model sees it: without media, adapters, or tokens that it does not know.
#[derive(Default)]
pub struct Shadow {
    content: Content,
    /// How much of the reply's own content that stands for.
    seen: usize,
    /// It has no pages until the first draft, and counts no drafted row as computed until the reply has kept it.
    table: Table,
    /// The drafted tokens whose rows lie after the computed ones.
    ahead: Vec<Token>,
}

/// A draft in the making.
pub struct Order<'a> {
    pub shadow: &'a mut Shadow,
    pub len: usize,
    /// A copy of the reply's, which draws the same random numbers, so that models that agree choose alike.
    pub sampler: Sampler,
    pub draft: &'a mut Vec<Token>,
}

impl Shadow {
    /// The rows to compute before there is a draft.
    pub fn lag(&self) -> usize {
        self.content.len() - self.table.computed
    }
}

impl Model {
    /// `None` for one that could not take a draft back.
    pub fn new(
        DraftModel { backend, limits, .. }: DraftModel,
        vocab_size: usize,
        min_probability: f32,
    ) -> Option<Self> {
        let limits = Limits { states: limits.states.on(&*backend), ..limits };
        let pages = Pages::new(limits);
        let (batch, logits) = (Batch::default(), vec![0.0; vocab_size]);
        (backend.has_pages() && limits.generates() && limits.memory_len == 0).then_some(Self {
            backend,
            limits,
            pages,
            batch,
            logits,
            min_probability,
        })
    }

    /// Takes in what is new in a reply, and returns the longest draft that the context has room for.
    pub fn follow(&mut self, shadow: &mut Shadow, reply: &Content) -> usize {
        let Shadow { content, seen, table, ahead } = shadow;
        for index in std::mem::replace(seen, reply.len())..reply.len() {
            if reply.boundaries.binary_search(&index).is_ok() {
                content.boundaries.push(content.len());
            }
            let token = reply.tokens[index];
            if reply.media_at(index).is_none() && (token as usize) < self.limits.vocab_size {
                content.tokens.push(token);
            }
        }
        // The last row is always computed anew, for its logits.
        let Some((_, reusable)) = content.tokens[table.computed..].split_last() else { return 0 };
        let kept = reusable.iter().zip(ahead.drain(..)).take_while(|(token, drafted)| *token == drafted).count();
        self.pages.advance(table, content, kept);
        (self.limits.context_len + 1).saturating_sub(content.len())
    }

    /// Gives a shadow the pages for a draft of `len` tokens, or for a step towards it, if there are enough.
    pub fn make_room(&mut self, shadow: &mut Shadow, len: usize) -> Result<bool> {
        let Shadow { content, table, .. } = shadow;
        if table.pages.is_empty() {
            let Some(opened) = self.pages.open(content, content.len() - 1) else { return Ok(false) };
            *table = opened;
            table.make_copies(&mut *self.backend)?;
        }
        let len = (content.len() + len - 1).min(table.computed + self.limits.batch_len);
        let has_room = self.pages.reserve(table, len) == len;
        if !has_room {
            self.release(shadow);
        }
        Ok(has_room)
    }

    pub fn release(&mut self, shadow: &mut Shadow) {
        shadow.ahead.clear();
        self.pages.close(std::mem::take(&mut shadow.table), &shadow.content);
    }

    /// Makes the drafts, a token of each in every step. At most about `rows` rows go to catching up, so a shadow that is
    /// far behind gets its draft only in a later call. Returns what it has cost.
    pub async fn draft(
        &mut self,
        mut orders: Vec<Order<'_>>,
        rows: usize,
        costs: &mut Costs,
        clock: &mut (dyn Fn() -> Duration + Send),
    ) -> Result<f32> {
        let (mut cost, mut rows_left) = (0.0, rows.max(orders.len()));
        while !orders.is_empty() {
            let start = clock();
            let counts = self.fill_batch(&mut orders, &mut rows_left)?;
            let rows = self.batch.tokens().len();
            if rows == 0 {
                break;
            }
            self.backend.submit(&self.batch)?;
            poll_fn(|context| self.backend.poll_done(context)).await?;
            self.deliver(&mut orders, &counts);
            cost += costs.pass(rows);
            // Catching up says little about the steps that make drafts.
            if counts.iter().all(|&count| count <= 2) {
                costs.time_pass(rows, clock() - start);
            }
        }
        Ok(cost)
    }

    /// Returns how many rows each order has in it.
    fn fill_batch(&mut self, orders: &mut [Order], rows_left: &mut usize) -> Result<Vec<usize>> {
        self.batch.clear();
        let push = |Order { shadow, sampler, draft, .. }: &mut Order| {
            let Shadow { content, table, ahead, .. } = shadow;
            let (room, past) =
                (self.limits.batch_len.saturating_sub(self.batch.tokens().len()), table.computed + ahead.len());
            let unread = draft.last().map_or(&content.tokens[table.computed..], std::slice::from_ref);
            // A drafted token may have to be taken back.
            let most = if draft.is_empty() { *rows_left } else { usize::from(self.pages.hold(table, past)) };
            table.make_copies(&mut *self.backend)?;
            let end = past + unread.len().min(room).min(most);
            let count = self.pages.prepare(table, end, end) - past;
            if count > 0 {
                self.batch.push(Share {
                    tokens: &unread[..count],
                    outputs: if count == unread.len() { count - 1..count } else { 0..0 },
                    best: sampler.logits_needed().filter(|_| self.min_probability <= 0.0),
                    ..table.share(past)
                });
                *rows_left -= if draft.is_empty() { count } else { 0 };
            }
            Ok(count)
        };
        orders.iter_mut().map(push).collect()
    }

    /// Adds a token to each draft whose logits have come, and drops the orders that are done.
    fn deliver(&mut self, orders: &mut Vec<Order>, counts: &[usize]) {
        let (mut rows, mut counts) = (self.backend.outputs().logits.chunks(self.limits.vocab_size), counts.iter());
        orders.retain_mut(|Order { shadow, len, sampler, draft }| {
            let Some(&count @ 1..) = counts.next() else { return true };
            match draft.last() {
                Some(&token) => shadow.ahead.push(token),
                None => self.pages.advance(&mut shadow.table, &shadow.content, count),
            }
            if shadow.lag() > 0 {
                return true;
            }
            let Some(row) = rows.next() else { return false };
            let shared = row.len().min(self.logits.len());
            self.logits[..shared].copy_from_slice(&row[..shared]);
            self.logits[shared..].fill(f32::NEG_INFINITY);

            let (history, known) = (shadow.content.len(), &mut shadow.content.tokens);
            known.extend(draft.iter());
            let token = sampler.sample(&mut self.logits, known);
            known.truncate(history);
            let is_likely = |&token: &Token| {
                self.min_probability <= 0.0 || Logprobs::new(row, token, 0).chosen.exp() >= self.min_probability
            };
            let token = token.filter(|&token| (token as usize) < shared).filter(is_likely);
            draft.extend(token);
            token.is_some() && draft.len() < *len
        });
    }
}
