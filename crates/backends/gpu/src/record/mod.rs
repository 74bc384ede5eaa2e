//! Writes the commands of a plan's steps on a tape.

mod adapters;
mod attention;
mod experts;
mod linear;
mod recurrent;
mod rows;
mod rowwise;
mod tiles;
mod top_k;

use std::ops::Range;

use chaski_graph::plan::{Plan, Step, Work};
use chaski_graph::{Attention, Batch, Output, PageKind, Part, Reach, Result, Rows, Unary, Value};

use self::recurrent::Segments;
use self::tiles::Tiles;
use crate::params::Combine;
use crate::placement::Placement;
use crate::readback::{Readback, Target};
use crate::tape::{self, Sheet, Tape};
use crate::{Binding, BufferId};

/// In a table, no place or page.
const NOWHERE: usize = u32::MAX as usize;

/// The buffers that hold something within one step of the plan.
#[derive(Clone, Copy)]
pub enum Scratch {
    First,
    Second,
    Third,
    Fourth,
    /// The partial results of attention.
    Splits,
    /// The keys and values of attention that has no cache.
    Records,
}

impl Scratch {
    /// The first buffer after them.
    pub const END: BufferId = BufferId(Self::Records.id().0 + 1);

    pub const fn id(self) -> BufferId {
        BufferId(BufferId::SCRATCH.0 + self as u32)
    }
}

/// The tables on the tape that later layers can use again, each with its first word.
#[derive(Default)]
pub struct Memo {
    /// By the index of a RoPE.
    angles: Vec<(usize, u32)>,
    /// By their kind, if they are those of the cache.
    pages: Vec<(Option<PageKind>, u32)>,
    places: Vec<((Reach, Option<PageKind>), u32)>,
    /// By layer and first row.
    tiles: Vec<((Attention, usize), Tiles)>,
    /// By window.
    segments: Vec<(Range<usize>, Segments)>,
    /// Which rows' scales were put into which buffer, in order.
    scales: Vec<(BufferId, Rows)>,
}

impl Memo {
    pub fn clear(&mut self) {
        self.angles.clear();
        self.pages.clear();
        self.places.clear();
        self.tiles.clear();
        self.segments.clear();
        self.scales.clear();
    }
}

fn remembered<K: PartialEq, V: Copy>(known: &mut Vec<(K, V)>, key: K, make: impl FnOnce() -> V) -> V {
    let found = known.iter().find(|(other, _)| *other == key).map(|&(_, value)| value);
    found.unwrap_or_else(|| {
        let value = make();
        known.push((key, value));
        value
    })
}

/// What is done to each value of a result: a function, and then something with the same place of another sheet.
#[derive(Clone, Copy, Default)]
struct Finish {
    function: Option<Unary>,
    other: Option<(Combine, Sheet)>,
}

impl Finish {
    fn unary(function: Unary) -> Self {
        Self { function: Some(function), other: None }
    }

    fn plus(other: Sheet) -> Self {
        Self { function: None, other: Some((Combine::Add, other)) }
    }

    fn times(self, other: Sheet) -> Self {
        Self { other: Some((Combine::Multiply, other)), ..self }
    }

    fn window(self, rows: &Range<usize>) -> Self {
        Self { other: self.other.map(|(code, other)| (code, other.window(rows))), ..self }
    }

    /// The code, and the other sheet.
    fn combine(&self) -> (u32, Binding) {
        self.other.map_or((Combine::Alone as u32, BufferId::TABLES.into()), |(code, other)| (code as u32, other.at(0)))
    }
}

pub struct Recorder<'a> {
    pub tape: &'a mut Tape,
    pub memo: &'a mut Memo,
    pub readback: &'a mut Readback,
    pub plan: &'a Plan<Placement>,
    pub batch: &'a Batch,
    pub first_value: BufferId,
    pub max_binding: u64,
}

impl Recorder<'_> {
    /// Also fetches the outputs that there are by then.
    pub fn part(&mut self, Part { nodes, rows }: &Part) -> Result<()> {
        self.plan.steps.iter().filter(|step| nodes.contains(&step.node)).try_for_each(|step| self.step(step, rows))?;
        for (output, value) in [Output::Logits, Output::Embeddings].into_iter().zip(self.plan.outputs) {
            let Some(value) = value.filter(|value| value.index() < nodes.end) else { continue };
            let sheet = self.sheet(value);
            self.readback.expect(output, sheet)?;
            match output {
                Output::Logits => self.fetch_logits(sheet),
                Output::Embeddings => self.readback.fetch(self.tape, sheet, 0..sheet.rows, Target::Output(output)),
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<Placement>, attending: &Range<usize>) -> Result<()> {
        let first = *step.results.first().unwrap_or_else(|| &step.inputs[0]);
        let (out, rows) = (self.sheet(first), self.plan.slot(first).rows);
        let [x, y, z] = [0, 1, 2].map(|index| step.inputs.get(index).map_or(out, |&value| self.sheet(value)));
        match &step.work {
            Work::Embed(table, by) => self.embed(table, *by, out)?,
            Work::Input(first) => {
                self.tape.upload(out, (0..out.rows).map(|row| &self.batch.given(row)[*first..][..out.width]));
            }
            Work::ScatterRows => self.scatter(x, (step.inputs.len() > 1).then_some(y), out),
            Work::GatherRows(rows) => self.gather(x, self.batch.picks(*rows), out),
            Work::Regroup(count) => self.regroup(x, *count, out),
            &Work::Slice { heads, first } => self.join_heads(heads, out.width / heads, (x, first), (out, 0)),
            &Work::Concat(heads) => {
                self.join_heads(heads, x.width / heads, (x, 0), (out, 0));
                self.join_heads(heads, y.width / heads, (y, 0), (out, x.width / heads));
            }
            Work::Pool(count) => self.pool(x, *count, None, out),
            Work::Linear(projections) => {
                for (projection, &result) in projections.iter().zip(&step.results) {
                    let out = self.sheet(result);
                    self.project((x, rows), projection, Finish::default(), out);
                }
            }
            Work::ResidualLinear(projection) => self.project((x, rows), projection, Finish::plus(y), out),
            Work::UnaryLinear(projection, function) => {
                self.project((x, rows), projection, Finish::unary(*function), out)
            }
            Work::GatedLinear { gate, up, activation } => {
                let gates = self.scratch(Scratch::First, out);
                self.project((x, rows), gate, Finish::unary(Unary::Activation(*activation)), gates);
                self.project((x, rows), up, Finish::default().times(gates), out);
            }
            Work::HeadLinear(stack) => self.head_linear(x, stack, out),
            Work::Norm(kind, norm) => self.norm(x, *kind, norm, out),
            Work::Unary(function) => self.map(x, Finish::unary(*function), out),
            Work::Add => self.map(x, Finish::plus(y), out),
            Work::Mul => self.map(x, Finish::default().times(y), out),
            Work::Glu(activation) => self.map(x, Finish::unary(Unary::Activation(*activation)).times(y), out),
            Work::Rope(index) => self.rope(x, *index, out),
            Work::CachedAttention(layer, offsets) => self.cached_attention((layer, offsets), x, Some([y, z]), out),
            Work::SharedAttention(layer, offsets) => self.cached_attention((layer, offsets), x, None, out),
            Work::TwoWayAttention(attention, offsets) => {
                self.two_way_attention((attention, offsets), [x, y, z], attending, out)?;
            }
            Work::Route(routing) => self.route(x, routing, out),
            Work::Experts(experts) => self.experts(x, y, experts, out),
            Work::CausalConv(conv) => self.convolve(x, conv, out),
            Work::GatedDelta(delta) => self.gated_delta([x, y, z], delta, out),
            Work::Send(mailbox) => self.readback.fetch(self.tape, x, 0..x.rows, Target::Mailbox(mailbox.clone())),
            Work::Receive(mailbox) => self.tape.upload(out, mailbox.open().chunks(out.width)),
        }
        Ok(())
    }

    fn sheet(&mut self, value: Value) -> Sheet {
        let slot = self.plan.slot(value);
        self.tape.sheet(BufferId(self.first_value.0 + slot.buffer as u32), self.batch.count(slot.rows), slot.width)
    }

    fn scratch(&mut self, scratch: Scratch, like: Sheet) -> Sheet {
        self.tape.sheet(scratch.id(), like.rows, like.width)
    }

    /// The runs of `rows` rows that a dispatch can take, if its widest operand has rows of `row_bytes`.
    fn windows(&self, rows: usize, row_bytes: u64) -> impl Iterator<Item = Range<usize>> + use<> {
        tape::windows(0..rows, row_bytes, self.max_binding)
    }
}
