//! Fused attention over the paged cache, or over the rows of the batch.
//!
//! A sequence is cut into segments at fixed indices. Each has its own softmax, and they are merged in order, so a row
//! gets the same bits in prefill as in decode, and whichever thread computes a segment. A task takes all query heads
//! that share a key head, for a few rows.

mod history;
mod segment;
mod softmax;

use std::ops::Range;

use chaski_graph::{Attention, Batch, Offsets, Result, Rows};

use self::history::History;
pub use self::history::Source;
use self::segment::{Queries, SEGMENT_LEN, Weighted};
use crate::disjoint::Disjoint;
use crate::memory::{Line, Scratch, grown};
use crate::pool::Pool;
use crate::simd::Simd;

/// How many queries share each read of the keys and values. Their scores then stay in the nearest cache.
const TASK_QUERIES: usize = 24;
/// Up to so many rows, a context may be split among threads. That takes memory for each row and segment.
const MOST_SPLIT_ROWS: usize = 16;

/// What attention reads.
pub struct Inputs<'a> {
    pub attention: &'a Attention,
    pub offsets: &'a Offsets,
    pub source: Source<'a>,
    pub batch: &'a Batch,
    /// The rows of the batch to compute.
    pub attending: &'a Range<usize>,
    /// Whether only the output rows are read afterwards, as in a last layer. Others may then be left as they are.
    pub is_for_outputs: bool,
    pub queries: &'a [f32],
}

/// Memory that lasts from call to call.
#[derive(Default)]
pub struct Workspace {
    spans: Vec<Span>,
    /// Each segment's result, if contexts are split.
    parts: Vec<Line>,
}

/// Rows of one sequence that a task takes together.
struct Span {
    sequence: usize,
    rows: Range<usize>,
    /// Those that any of the rows sees.
    segments: Range<usize>,
    /// How many segments the earlier spans have.
    segments_before: usize,
}

pub fn attend<S: Simd>(
    simd: S,
    pool: &mut Pool,
    space: &mut Workspace,
    inputs: &Inputs,
    out: &mut [f32],
) -> Result<()> {
    let Workspace { spans, parts } = space;
    inputs.cut_spans(spans);
    let (heads, out) = (inputs.attention.kv_heads, Disjoint::new(out));
    let segments = spans.last().map_or(0, |last| last.segments_before + last.segments.len());
    let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
    let task = |index: usize| inputs.task(index / spans.len(), &spans[index % spans.len()]);

    if pool.is_kept_busy_by(heads * spans.len()) || segments == spans.len() || rows > MOST_SPLIT_ROWS {
        pool.run(heads * spans.len(), &|index, scratch| {
            let task = task(index);
            let (mut queries, [mut whole, mut part]) = task.start(scratch);
            whole.clear();
            for segment in task.span.segments.clone() {
                queries.attend(simd, &task.history, segment, &mut part);
                whole.merge(simd, &part);
            }
            task.finish(&whole, &out);
        });
        return Ok(());
    }

    let most_rows = spans.iter().map(|span| span.rows.len()).max().unwrap_or(0);
    let part_lines = Weighted::lines(inputs.attention, most_rows);
    let parts = Disjoint::new(grown(parts, heads * segments * part_lines)?);
    pool.run(heads * segments, &|index, scratch| {
        let span = &spans[spans.partition_point(|span| span.segments_before <= index % segments) - 1];
        let task = inputs.task(index / segments, span);
        // SAFETY: each index comes once.
        let lines = unsafe { parts.slice(index * part_lines..(index + 1) * part_lines) };
        let segment = span.segments.start + index % segments - span.segments_before;
        task.start(scratch).0.attend(simd, &task.history, segment, &mut task.weighted(lines));
    });
    pool.run(heads * spans.len(), &|index, scratch| {
        let task = task(index);
        let mut whole = task.weighted(scratch.lines(part_lines));
        whole.clear();
        let first = task.history.head * segments + task.span.segments_before;
        for part in first..first + task.span.segments.len() {
            // SAFETY: a part belongs to one head and span, and so to one task.
            whole.merge(simd, &task.weighted(unsafe { parts.slice(part * part_lines..(part + 1) * part_lines) }));
        }
        task.finish(&whole, &out);
    });
    Ok(())
}

impl<'a> Inputs<'a> {
    fn cut_spans(&self, spans: &mut Vec<Span>) {
        let (attention, types) = (self.attention, self.source.types());
        // It takes more to pay for expanding quantized pages.
        let queries = if types.keys.is_quantized() || types.values.is_quantized() { 2 } else { 1 } * TASK_QUERIES;
        let span_len = queries.div_ceil(attention.heads / attention.kv_heads);
        let mut segments_before = 0;
        spans.clear();
        for (index, sequence) in self.batch.sequences().iter().enumerate() {
            let end = sequence.rows.end.min(self.attending.end);
            for start in (sequence.rows.start.max(self.attending.start)..end).step_by(span_len) {
                let rows = start..end.min(start + span_len);
                if self.is_for_outputs && !self.has_output(&rows) {
                    continue;
                }
                let [first, last] = [start, rows.end - 1].map(|row| self.batch.visible(attention, sequence, row));
                let segments = first.start / SEGMENT_LEN..last.end.div_ceil(SEGMENT_LEN);
                spans.push(Span { sequence: index, rows, segments: segments.clone(), segments_before });
                segments_before += segments.len();
            }
        }
    }

    fn has_output(&self, rows: &Range<usize>) -> bool {
        let outputs = self.batch.picks(Rows::Outputs);
        outputs.get(outputs.partition_point(|&row| row < rows.start)).is_some_and(|row| rows.contains(row))
    }

    fn task(&self, head: usize, span: &'a Span) -> Task<'a> {
        let history = History::new(self, span.sequence, head);
        Task { history, span, queries: self.queries }
    }
}

/// One key head's work for a span.
struct Task<'a> {
    history: History<'a>,
    span: &'a Span,
    queries: &'a [f32],
}

impl Task<'_> {
    /// The queries, and room for two results.
    fn start<'s>(&self, scratch: &'s mut Scratch) -> (Queries<'s>, [Weighted<'s>; 2]) {
        let (attention, rows) = (self.history.attention, self.span.rows.clone());
        let (result_lines, query_lines) =
            (Weighted::lines(attention, rows.len()), Queries::lines(attention, rows.len()));
        let (results, rest) = scratch.lines(2 * result_lines + query_lines).split_at_mut(2 * result_lines);
        let (first, second) = results.split_at_mut(result_lines);
        let given = self.heads().map(|head| &self.queries[head * attention.key_len..][..attention.key_len]);
        (Queries::new(&self.history, rows, given, rest), [self.weighted(first), self.weighted(second)])
    }

    fn weighted<'s>(&self, lines: &'s mut [Line]) -> Weighted<'s> {
        Weighted::new(self.history.attention, self.span.rows.len(), lines)
    }

    fn finish(&self, whole: &Weighted, out: &Disjoint<f32>) {
        let (len, value_type) = (self.history.attention.value_len, self.history.types().values);
        let sinks = self.history.offsets.sinks.as_ref();
        for (query, head) in self.heads().enumerate() {
            // SAFETY: these rows and heads belong to this task alone.
            let out = unsafe { out.slice(head * len..(head + 1) * len) };
            whole.write_mean(query, sinks.map(|sinks| sinks[head % sinks.len()]), out);
            // The values were stored turned.
            value_type.rotate(out);
        }
    }

    /// Where each query is among all heads of all rows.
    fn heads(&self) -> impl Iterator<Item = usize> {
        let Attention { heads, kv_heads, .. } = *self.history.attention;
        let (group, first) = (heads / kv_heads, self.history.head * (heads / kv_heads));
        self.span.rows.clone().flat_map(move |row| row * heads + first..row * heads + first + group)
    }
}
