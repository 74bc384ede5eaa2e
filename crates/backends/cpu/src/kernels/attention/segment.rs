//! Some queries' attention to one segment of a sequence.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use bytemuck::cast_slice_mut;
use chaski_graph::{Attention, CacheType, DistanceBias, PAGE_LEN};
use half::f16;

use super::history::{COLUMN_LINES, History};
use super::softmax::Softmax;
use crate::kernels::Products;
use crate::kernels::floats::FloatProduct;
use crate::matrix::PANEL_ROWS;
use crate::memory::Line;
use crate::simd::Simd;

const SEGMENT_PAGES: usize = 8;
pub const SEGMENT_LEN: usize = SEGMENT_PAGES * PAGE_LEN;

fn query_count(attention: &Attention, rows: usize) -> usize {
    rows * (attention.heads / attention.kv_heads)
}

fn value_panels(attention: &Attention) -> usize {
    attention.value_len.div_ceil(PANEL_ROWS)
}

/// For each query, a sum of values and the softmax that weighted them.
pub struct Weighted<'a> {
    softmaxes: &'a mut [Softmax],
    sums: &'a mut [Products],
    panels: usize,
}

impl<'a> Weighted<'a> {
    /// The memory that it takes for the queries of some rows.
    pub fn lines(attention: &Attention, rows: usize) -> usize {
        let query_bytes = value_panels(attention) * size_of::<Products>() + size_of::<Softmax>();
        (query_count(attention, rows) * query_bytes).div_ceil(size_of::<Line>())
    }

    /// It holds whatever the lines do.
    pub fn new(attention: &Attention, rows: usize, lines: &'a mut [Line]) -> Self {
        let (count, panels) = (query_count(attention, rows), value_panels(attention));
        let (sums, rest) = lines.split_at_mut(count * panels * COLUMN_LINES);
        Self { softmaxes: &mut cast_slice_mut(rest)[..count], sums: cast_slice_mut(sums), panels }
    }

    pub fn clear(&mut self) {
        self.softmaxes.fill(Softmax::EMPTY);
        self.sums.fill([0.0; PANEL_ROWS]);
    }

    /// Takes the next segment in.
    pub fn merge<S: Simd>(&mut self, simd: S, next: &Weighted) {
        simd.vectorize(
            #[inline(always)]
            || {
                let sums = self.sums.chunks_exact_mut(self.panels).zip(next.sums.chunks_exact(self.panels));
                for ((sums, next_sums), (softmax, next)) in sums.zip(self.softmaxes.iter_mut().zip(&*next.softmaxes)) {
                    let [own_share, next_share] = softmax.merge::<S>(*next);
                    for (sum, next_sum) in sums.as_flattened_mut().iter_mut().zip(next_sums.as_flattened()) {
                        *sum = *sum * own_share + next_sum * next_share;
                    }
                }
            },
        );
    }

    /// Writes a query's weighted mean. A sink takes its share of the weight, and adds no value.
    pub fn write_mean(&self, query: usize, sink: Option<f32>, out: &mut [f32]) {
        let softmax = self.softmaxes[query];
        let inverse = (softmax.total + sink.map_or(0.0, |sink| softmax.weight_of(sink * LOG2_E))).recip();
        out.iter_mut().zip(self.sums[query * self.panels..].as_flattened()).for_each(|(out, sum)| *out = sum * inverse);
    }
}

/// The queries that some rows have for one key head, with working memory.
pub struct Queries<'a> {
    rows: Range<usize>,
    /// Scaled so that a score is an exponent to the base 2.
    vectors: &'a [f32],
    /// A segment's for each query.
    scores: &'a mut [Products],
    /// For the panels that [`History`] expands.
    space: &'a mut [Line],
}

impl<'a> Queries<'a> {
    /// The memory that it takes.
    pub fn lines(attention: &Attention, rows: usize) -> usize {
        Self::part_lines(attention, rows).iter().sum()
    }

    fn part_lines(attention: &Attention, rows: usize) -> [usize; 3] {
        let (count, len) = (query_count(attention, rows), attention.key_len);
        [(count * len).div_ceil(Line::WORDS), count * SEGMENT_PAGES * COLUMN_LINES, len.max(PAGE_LEN) * COLUMN_LINES]
    }

    pub fn new<'q>(
        history: &History,
        rows: Range<usize>,
        given: impl Iterator<Item = &'q [f32]>,
        mut lines: &'a mut [Line],
    ) -> Self {
        let attention = history.attention;
        let [vectors, scores, space] =
            Self::part_lines(attention, rows.len()).map(|len| lines.split_off_mut(..len).expect("enough lines"));
        let vectors: &mut [f32] = cast_slice_mut(vectors);
        for (query, given) in vectors.chunks_mut(attention.key_len).zip(given) {
            query.iter_mut().zip(given).for_each(|(query, given)| *query = given * (attention.scale * LOG2_E));
            // The keys were stored turned.
            history.types().keys.rotate(query);
        }
        Self { rows, vectors, scores: cast_slice_mut(scores), space }
    }

    pub fn attend<S: Simd>(&mut self, simd: S, history: &History, segment: usize, out: &mut Weighted) {
        let (start, end) = (history.visible(self.rows.start).start, history.visible(self.rows.end - 1).end);
        let tokens = start.max(segment * SEGMENT_LEN)..end.min((segment + 1) * SEGMENT_LEN);
        let pages = tokens.start / PAGE_LEN..tokens.end.div_ceil(PAGE_LEN);
        self.score(simd, history, pages.clone(), out.softmaxes.len());
        if let Some(bias) = &history.offsets.by_distance {
            self.add_bias(history, bias, pages.start * PAGE_LEN..tokens.end);
        }
        simd.vectorize(
            #[inline(always)]
            || {
                let group = query_count(history.attention, 1);
                let column = |index: usize| index.clamp(tokens.start, tokens.end) - pages.start * PAGE_LEN;
                let mut queries = out.softmaxes.iter_mut().zip(self.scores.chunks_exact_mut(SEGMENT_PAGES));
                for row in self.rows.clone() {
                    let visible = history.visible(row);
                    for (softmax, scores) in queries.by_ref().take(group) {
                        let scores = scores[..pages.len()].as_flattened_mut();
                        *softmax = Softmax::of(simd, scores, column(visible.start)..column(visible.end));
                    }
                }
            },
        );
        self.weigh(simd, history, tokens, out);
    }

    fn score<S: Simd>(&mut self, simd: S, history: &History, pages: Range<usize>, count: usize) {
        let (inputs, strides) = (self.vectors, [history.attention.key_len, SEGMENT_PAGES]);
        for (column, page) in pages.clone().enumerate() {
            let next = if page + 1 < pages.end { history.keys_at(page + 1) } else { history.values_at(pages.start, 0) };
            let panel = history.keys(simd, page, self.space);
            let product = FloatProduct { panel, next, inputs, rows: count, strides, continues: false };
            multiply(simd, product, history.types().keys, &mut self.scores[column..]);
        }
    }

    /// `keys` are the indices that the scores start with.
    fn add_bias(&mut self, history: &History, bias: &DistanceBias, keys: Range<usize>) {
        let group = query_count(history.attention, 1);
        let heads = history.head * group..(history.head + 1) * group;
        let queries = self.rows.clone().flat_map(|row| heads.clone().map(move |head| (head, history.index_of(row))));
        for ((head, index), scores) in queries.zip(self.scores.chunks_exact_mut(SEGMENT_PAGES)) {
            for (score, key) in scores.as_flattened_mut().iter_mut().zip(keys.clone()) {
                *score += bias.term(head, index, key) * LOG2_E;
            }
        }
    }

    fn weigh<S: Simd>(&mut self, simd: S, history: &History, tokens: Range<usize>, out: &mut Weighted) {
        let (pages, value_type) = (tokens.start / PAGE_LEN..tokens.end.div_ceil(PAGE_LEN), history.types().values);
        let (count, strides) = (out.softmaxes.len(), [SEGMENT_LEN, out.panels]);
        let column_lines = if value_type == CacheType::F16 { COLUMN_LINES / 2 } else { COLUMN_LINES };
        for (column, page) in pages.clone().enumerate() {
            let slots = tokens.start.saturating_sub(page * PAGE_LEN)..PAGE_LEN.min(tokens.end - page * PAGE_LEN);
            let inputs = &self.scores[column..].as_flattened()[slots.start..];
            for index in 0..out.panels {
                let next = match page + 1 < pages.end {
                    true => history.values_at(page + 1, index),
                    false => history.keys_at(pages.end).wrapping_add(index * PAGE_LEN * column_lines),
                };
                let panel = &history.values(simd, page, index, self.space)
                    [slots.start * column_lines..slots.end * column_lines];
                let product = FloatProduct { panel, next, inputs, rows: count, strides, continues: column > 0 };
                multiply(simd, product, value_type, &mut out.sums[index..]);
            }
        }
    }
}

fn multiply<S: Simd>(simd: S, product: FloatProduct, stored_as: CacheType, out: &mut [Products]) {
    if stored_as == CacheType::F16 { product.write::<S, f16>(simd, out) } else { product.write::<S, f32>(simd, out) }
}
