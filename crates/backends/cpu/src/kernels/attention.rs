//! Fused attention over the paged cache, or over the rows of the batch.
//!
//! A sequence is cut into segments at fixed indices. Each has its own softmax, and they are merged in order, so a row
//! gets the same bits in prefill as in decode. A task takes all query heads that share a key head, for a few tokens.

use std::marker::PhantomData;
use std::ops::Range;

use chaski_graph::{Attention, Batch, CacheType, PAGE_LEN};
use half::f16;

use super::floats::{FloatProduct, Stored};
use super::history::{COLUMN_LINES, History, Source};
use super::softmax::Softmax;
use super::tiles::{self, Product, Products};
use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::pool::{Disjoint, Pool, Scratch};
use crate::simd::Simd;

const SEGMENT_PAGES: usize = 8;
const SEGMENT_LEN: usize = SEGMENT_PAGES * PAGE_LEN;

/// Rows of one sequence that a task takes together.
pub struct Span {
    sequence: usize,
    rows: Range<usize>,
}

/// What attention reads.
pub struct Inputs<'a> {
    pub attention: &'a Attention,
    pub source: Source<'a>,
    pub batch: &'a Batch,
    /// The rows of the batch to compute.
    pub attending: &'a Range<usize>,
    pub queries: &'a [f32],
}

pub fn attend<S: Simd>(simd: S, pool: &mut Pool, spans: &mut Vec<Span>, inputs: &Inputs, out: &mut [f32]) {
    let Inputs { attention, source, batch, attending, .. } = *inputs;
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *attention;
    let group = heads / kv_heads;
    // At least 16 queries share each read of the cache, in whole tiles. It takes more to pay for making panels of rows.
    let span_len = 4 * if let Source::Cache(..) = source { 4usize } else { 24 }.div_ceil(group);
    spans.clear();
    for (sequence, rows) in batch.sequences().iter().map(|sequence| sequence.rows.clone()).enumerate() {
        let rows = rows.start.max(attending.start)..rows.end.min(attending.end);
        let span = |start: usize| Span { sequence, rows: start..rows.end.min(start + span_len) };
        spans.extend(rows.clone().step_by(span_len).map(span));
    }

    let out = Disjoint::new(out);
    pool.run(kv_heads * spans.len(), &|task, scratch| {
        let (head, Span { sequence, rows }) = (task / spans.len(), &spans[task % spans.len()]);
        let sequence = &batch.sequences()[*sequence];
        let history = History { attention, source, head, batch, sequence, pages: batch.pages(sequence) };
        let mut state = State::new(scratch, attention, rows.clone());
        let first_head = |row: usize| row * heads + head * group;
        for (row, queries) in rows.clone().zip(state.queries.chunks_mut(group * key_len)) {
            let given = &inputs.queries[first_head(row) * key_len..];
            queries.iter_mut().zip(given).for_each(|(query, given)| *query = given * scale);
        }
        // Queries are turned as the keys were, and results are turned back.
        let types = source.types();
        state.queries.chunks_mut(key_len).for_each(|query| types.keys.rotate(query));
        state.attend(simd, &history);
        for (query, (softmax, sums)) in
            state.softmaxes.iter().zip(state.sums.chunks(value_panels(attention))).enumerate()
        {
            let start = (first_head(rows.start + query / group) + query % group) * value_len;
            // SAFETY: these rows and heads belong to this task alone.
            let out = unsafe { out.slice(start..start + value_len) };
            let inverse = softmax.total.recip();
            out.iter_mut().zip(sums.as_flattened()).for_each(|(out, sum)| *out = sum * inverse);
            types.values.rotate(out);
        }
    });
}

fn value_panels(attention: &Attention) -> usize {
    attention.value_len.div_ceil(PANEL_ROWS)
}

/// A task's working memory, with one entry in each array for each query.
struct State<'a> {
    /// The rows of the batch that the queries are of.
    rows: Range<usize>,
    /// For the panels that [`History`] writes out, which all queries share.
    space: &'a mut [Line],
    queries: &'a mut [f32],
    softmaxes: &'a mut [Softmax],
    scores: &'a mut [Products],
    /// The latest segment's weighted values.
    segment_sums: &'a mut [Products],
    sums: &'a mut [Products],
}

impl<'a> State<'a> {
    fn new(scratch: &'a mut Scratch, attention: &Attention, rows: Range<usize>) -> Self {
        let Attention { heads, kv_heads, key_len, .. } = *attention;
        let sums_len = value_panels(attention) * PANEL_ROWS;
        let lens = [SEGMENT_LEN, sums_len, sums_len, key_len, size_of::<Softmax>() / size_of::<f32>()];
        let lens = lens.map(|len| len * rows.len() * heads / kv_heads);
        let space_len = key_len.max(SEGMENT_LEN) * PANEL_ROWS;
        let (space, mut rest) = scratch.floats(space_len + lens.iter().sum::<usize>()).split_at_mut(space_len);
        let [scores, segment_sums, sums, queries, softmaxes] =
            lens.map(|len| rest.split_off_mut(..len).expect("the scratch space was grown"));
        let [scores, segment_sums, sums] = [scores, segment_sums, sums].map(|floats| floats.as_chunks_mut().0);
        let softmaxes = bytemuck::cast_slice_mut(softmaxes);
        sums.fill([0.0; PANEL_ROWS]);
        softmaxes.fill(Softmax::EMPTY);
        Self { rows, space: bytemuck::cast_slice_mut(space), queries, softmaxes, scores, segment_sums, sums }
    }

    fn attend<S: Simd>(&mut self, simd: S, history: &History) {
        let visible = history.visible(self.rows.start).start..history.visible(self.rows.end - 1).end;
        for segment in visible.start / SEGMENT_LEN..visible.end.div_ceil(SEGMENT_LEN) {
            let start = segment * SEGMENT_LEN;
            self.add_segment(simd, history, visible.start.max(start)..visible.end.min(start + SEGMENT_LEN));
        }
    }

    /// `tokens` is the part of one segment that any of the queries sees.
    fn add_segment<S: Simd>(&mut self, simd: S, history: &History, tokens: Range<usize>) {
        let (attention, count) = (history.attention, self.softmaxes.len());
        let (panels, types) = (value_panels(attention), history.source.types());
        let pages = tokens.start / PAGE_LEN..tokens.end.div_ceil(PAGE_LEN);
        for (column, page) in pages.clone().enumerate() {
            let (keys, len, out) =
                (history.keys(simd, page, self.space), attention.key_len, &mut self.scores[column..]);
            if types.keys == CacheType::F16 {
                tiles::multiply(simd, &FloatProduct::<f16>::new(keys, self.queries, len), count, out, SEGMENT_PAGES);
            } else {
                tiles::multiply(simd, &FloatProduct::<f32>::new(keys, self.queries, len), count, out, SEGMENT_PAGES);
            }
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let group = attention.heads / attention.kv_heads;
                let column = |index: usize| index.clamp(tokens.start, tokens.end) - pages.start * PAGE_LEN;
                for (query, scores) in self.scores.chunks_mut(SEGMENT_PAGES).enumerate() {
                    let visible = history.visible(self.rows.start + query / group);
                    let (scores, visible) =
                        (scores[..pages.len()].as_flattened_mut(), column(visible.start)..column(visible.end));
                    self.softmaxes[query].add_segment(simd, scores, visible);
                }
            },
        );
        for panel in 0..panels {
            let mut values: [&[Line]; SEGMENT_PAGES] = Default::default();
            let spaces = self.space.chunks_exact_mut(PAGE_LEN * COLUMN_LINES);
            for ((values, page), space) in values.iter_mut().zip(pages.clone()).zip(spaces) {
                *values = history.values(simd, page, panel, space);
            }
            let (values, weights, out) =
                (&values[..pages.len()], self.scores.as_flattened(), &mut self.segment_sums[panel..]);
            if types.values == CacheType::F16 {
                tiles::multiply(simd, &WeightedValues::<f16>::new(values, &tokens, weights), count, out, panels);
            } else {
                tiles::multiply(simd, &WeightedValues::<f32>::new(values, &tokens, weights), count, out, panels);
            }
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let sums = self.sums.chunks_mut(panels).zip(self.segment_sums.chunks(panels));
                for ((sums, segment_sums), Softmax { merge, .. }) in sums.zip(&*self.softmaxes) {
                    for (sum, segment_sum) in sums.as_flattened_mut().iter_mut().zip(segment_sums.as_flattened()) {
                        *sum = *sum * merge[0] + segment_sum * merge[1];
                    }
                }
            },
        );
    }
}

/// The product of a segment's weights with 32 dimensions of its values, which lie on several pages.
struct WeightedValues<'a, W> {
    /// One for each page.
    panels: &'a [&'a [Line]],
    /// Counted from the start of the first page.
    tokens: Range<usize>,
    /// For each query, from the start of the first page.
    weights: &'a [f32],
    stored: PhantomData<W>,
}

impl<'a, W> WeightedValues<'a, W> {
    fn new(panels: &'a [&'a [Line]], tokens: &Range<usize>, weights: &'a [f32]) -> Self {
        let start = tokens.start % PAGE_LEN;
        Self { panels, tokens: start..start + tokens.len(), weights, stored: PhantomData }
    }
}

impl<S: Simd, W: Stored> Product<S> for WeightedValues<'_, W> {
    #[inline(always)]
    fn tile<const VECTORS: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_lane: usize,
        first_row: usize,
    ) -> tiles::Sums<S, VECTORS, ROWS> {
        let column_lines = PANEL_ROWS * size_of::<W>() / size_of::<Line>();
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        for (page, panel) in self.panels.iter().enumerate() {
            let start = page * PAGE_LEN;
            let slots = self.tokens.start.saturating_sub(start)..PAGE_LEN.min(self.tokens.end - start);
            let weights = &self.weights[start + slots.start..];
            let values = &panel[slots.start * column_lines..slots.end * column_lines];
            FloatProduct::<W>::new(values, weights, SEGMENT_LEN).accumulate(simd, first_lane, first_row, &mut sums);
        }
        sums
    }
}
