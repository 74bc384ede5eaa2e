//! Fused attention over the paged cache.
//!
//! A sequence is cut into segments at fixed indices. Each has its own softmax, and they are merged in order, so a row
//! gets the same bits in prefill as in decode. A task takes all query heads that share a key head, for a few tokens.

use std::ops::Range;

use chaski_graph::{Attention, Batch, PAGE_LEN, PageId};
use half::f16;

use super::floats::FloatProduct;
use super::math;
use super::tiles::{self, Product, Products};
use crate::cache::{Cache, CachedLayer};
use crate::matrix::PANEL_ROWS;
use crate::pool::{Disjoint, Pool, Scratch};
use crate::simd::{Floats, LANES, Simd};

const SEGMENT_PAGES: usize = 8;
const SEGMENT_LEN: usize = SEGMENT_PAGES * PAGE_LEN;

/// Rows of one sequence that a task takes together.
pub struct Span {
    sequence: usize,
    rows: Range<usize>,
}

/// What attention reads. The batch's own keys and values are already in the cache.
pub struct Inputs<'a> {
    pub cache: &'a Cache,
    pub layer: &'a CachedLayer,
    pub batch: &'a Batch,
    pub queries: &'a [f32],
}

pub fn attend<S: Simd>(simd: S, pool: &mut Pool, spans: &mut Vec<Span>, inputs: &Inputs, out: &mut [f32]) {
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = inputs.layer.attention;
    let group = heads / kv_heads;
    // At least 16 queries share each read of the cache, in whole tiles.
    let span_len = 4 * 4usize.div_ceil(group);
    spans.clear();
    for (sequence, rows) in inputs.batch.sequences().iter().map(|sequence| sequence.rows.clone()).enumerate() {
        let span = |start: usize| Span { sequence, rows: start..rows.end.min(start + span_len) };
        spans.extend(rows.clone().step_by(span_len).map(span));
    }

    let out = Disjoint::new(out);
    pool.run(kv_heads * spans.len(), &|task, scratch| {
        let (head, Span { sequence, rows }) = (task / spans.len(), &spans[task % spans.len()]);
        let sequence = &inputs.batch.sequences()[*sequence];
        let history = History { cache: inputs.cache, layer: inputs.layer, head, pages: inputs.batch.pages(sequence) };
        let first_index = sequence.index_of(rows.start);
        let mut state = State::new(scratch, inputs.layer, first_index..first_index + rows.len());
        let first_head = |row: usize| row * heads + head * group;
        for (row, queries) in rows.clone().zip(state.queries.chunks_mut(group * key_len)) {
            let given = &inputs.queries[first_head(row) * key_len..];
            queries.iter_mut().zip(given).for_each(|(query, given)| *query = given * scale);
        }
        state.attend(simd, &history);
        for (query, (softmax, sums)) in
            state.softmaxes.iter().zip(state.sums.chunks(inputs.layer.value_panels())).enumerate()
        {
            let start = (first_head(rows.start + query / group) + query % group) * value_len;
            // SAFETY: these rows and heads belong to this task alone.
            let out = unsafe { out.slice(start..start + value_len) };
            let inverse = softmax.total.recip();
            out.iter_mut().zip(sums.as_flattened()).for_each(|(out, sum)| *out = sum * inverse);
        }
    });
}

/// One key head's part of a sequence's cache.
struct History<'a> {
    cache: &'a Cache,
    layer: &'a CachedLayer,
    head: usize,
    pages: &'a [PageId],
}

/// One query's softmax over the segments so far.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Softmax {
    highest: f32,
    total: f32,
    /// The factors that merge the latest segment: on what came before, and on the segment.
    merge: [f32; 2],
}

impl Softmax {
    const EMPTY: Self = Self { highest: f32::MIN, total: 0.0, merge: [1.0, 0.0] };

    /// Turns a segment's scores into weights, which are zero outside `visible`. The scores are whole vectors.
    #[inline(always)]
    fn add_segment<S: Simd>(&mut self, simd: S, scores: &mut [f32], visible: Range<usize>) {
        if visible.is_empty() {
            scores.fill(0.0);
            self.merge = Self::EMPTY.merge;
            return;
        }
        scores[..visible.start].fill(f32::NEG_INFINITY);
        scores[visible.end..].fill(f32::NEG_INFINITY);

        let mut highest = simd.splat(f32::MIN);
        for vector in scores.as_chunks().0 {
            highest = highest.max(simd.load(vector));
        }
        let highest = reduce(highest.to_array(), |a, b| if a > b { a } else { b });
        for score in &mut *scores {
            *score = math::exp::<S>(*score - highest);
        }
        let mut total = simd.splat(0.0);
        for vector in scores.as_chunks().0 {
            total = total + simd.load(vector);
        }

        let overall = self.highest.max(highest);
        self.merge = [math::exp::<S>(self.highest - overall), math::exp::<S>(highest - overall)];
        self.total = self.total * self.merge[0] + reduce(total.to_array(), |a, b| a + b) * self.merge[1];
        self.highest = overall;
    }
}

#[inline(always)]
fn reduce(mut lanes: [f32; LANES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

/// A task's working memory, with one entry in each array for each query.
struct State<'a> {
    /// The tokens' indices in their sequence.
    indices: Range<usize>,
    queries: &'a mut [f32],
    softmaxes: &'a mut [Softmax],
    scores: &'a mut [Products],
    /// The latest segment's weighted values.
    segment_sums: &'a mut [Products],
    sums: &'a mut [Products],
}

impl<'a> State<'a> {
    fn new(scratch: &'a mut Scratch, layer: &CachedLayer, indices: Range<usize>) -> Self {
        let Attention { heads, kv_heads, key_len, .. } = layer.attention;
        let sums_len = layer.value_panels() * PANEL_ROWS;
        let lens = [SEGMENT_LEN, sums_len, sums_len, key_len, size_of::<Softmax>() / size_of::<f32>()];
        let lens = lens.map(|len| len * indices.len() * heads / kv_heads);
        let mut rest = scratch.floats(lens.iter().sum());
        let [scores, segment_sums, sums, queries, softmaxes] =
            lens.map(|len| rest.split_off_mut(..len).expect("the scratch space was grown"));
        let [scores, segment_sums, sums] = [scores, segment_sums, sums].map(|floats| floats.as_chunks_mut().0);
        let softmaxes = bytemuck::cast_slice_mut(softmaxes);
        sums.fill([0.0; PANEL_ROWS]);
        softmaxes.fill(Softmax::EMPTY);
        Self { indices, queries, softmaxes, scores, segment_sums, sums }
    }

    fn attend<S: Simd>(&mut self, simd: S, history: &History) {
        let visible = history.layer.attention.visible(self.indices.start, self.indices.end).start..self.indices.end;
        for segment in visible.start / SEGMENT_LEN..visible.end.div_ceil(SEGMENT_LEN) {
            let start = segment * SEGMENT_LEN;
            self.add_segment(simd, history, visible.start.max(start)..visible.end.min(start + SEGMENT_LEN));
        }
    }

    /// `tokens` is the part of one segment that any of the queries sees.
    fn add_segment<S: Simd>(&mut self, simd: S, history: &History, tokens: Range<usize>) {
        let (attention, panels, count) = (&history.layer.attention, history.layer.value_panels(), self.softmaxes.len());
        let pages = tokens.start / PAGE_LEN..tokens.end.div_ceil(PAGE_LEN);
        for (column, &page) in history.pages[pages.clone()].iter().enumerate() {
            let keys = history.cache.keys(page, history.layer, history.head);
            let product = FloatProduct::<f16>::new(keys, self.queries, attention.key_len);
            tiles::multiply(simd, &product, count, &mut self.scores[column..], SEGMENT_PAGES);
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let group = attention.heads / attention.kv_heads;
                let column = |index: usize| index.clamp(tokens.start, tokens.end) - pages.start * PAGE_LEN;
                for (query, scores) in self.scores.chunks_mut(SEGMENT_PAGES).enumerate() {
                    let visible = attention.visible(self.indices.start + query / group, self.indices.end);
                    let (scores, visible) =
                        (scores[..pages.len()].as_flattened_mut(), column(visible.start)..column(visible.end));
                    self.softmaxes[query].add_segment(simd, scores, visible);
                }
            },
        );
        for panel in 0..panels {
            let product =
                WeightedValues { history, panel, tokens: tokens.clone(), weights: self.scores.as_flattened() };
            tiles::multiply(simd, &product, count, &mut self.segment_sums[panel..], panels);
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
struct WeightedValues<'a> {
    history: &'a History<'a>,
    panel: usize,
    tokens: Range<usize>,
    /// For each query, from the start of the first token's page.
    weights: &'a [f32],
}

impl<S: Simd> Product<S> for WeightedValues<'_> {
    #[inline(always)]
    fn tile<const HALVES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first_half: usize,
        first_row: usize,
    ) -> [[S::Floats; HALVES]; ROWS] {
        let History { cache, layer, head, pages } = *self.history;
        let mut sums = [[simd.splat(0.0); HALVES]; ROWS];
        for (column, page) in (self.tokens.start / PAGE_LEN..self.tokens.end.div_ceil(PAGE_LEN)).enumerate() {
            let start = page * PAGE_LEN;
            let slots = self.tokens.start.saturating_sub(start)..PAGE_LEN.min(self.tokens.end - start);
            let weights = &self.weights[column * PAGE_LEN + slots.start..];
            let values = &cache.values(pages[page], layer, head, self.panel)[slots];
            FloatProduct::<f16>::new(values, weights, SEGMENT_LEN).accumulate(simd, first_half, first_row, &mut sums);
        }
        sums
    }
}
