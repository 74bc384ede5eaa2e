//! Fills a model's inputs for a pass. Padding reads the first row of any table, and its keys are hidden from real rows.

use chaski_graph::{Attention, Error, PageKind, Reach, Result, Rope, Rows, Sequence};

use super::pass::Pass;
use super::window::Window;
use crate::runtime::Input;
use crate::translate::{Feed, Sizes};

/// Where a cache has a sequence's keys.
#[derive(Clone, Copy)]
pub enum Places<'a> {
    None,
    Window(&'a Window),
    /// In order. Padding is ahead of the past, and behind the memory.
    State,
}

/// An input's shape, and its bits unless it is a plane.
pub struct Filled<'a> {
    feed: &'a Feed,
    shape: Vec<usize>,
    words: Vec<u32>,
}

pub fn fill<'a>(
    feeds: &'a [Feed],
    pass: &Pass,
    sizes: &Sizes,
    places: Places,
    is_static: bool,
) -> Result<Vec<Filled<'a>>> {
    let filler = Filler { pass, sizes, places };
    let filled = |feed: &'a Feed| {
        let mut shape = feed.shape(sizes);
        // One row is the mask of all, where that of a large picture would take gigabytes.
        if matches!(feed, Feed::Mask { reach: Reach::Sequence, .. }) && pass.sequences.len() == 1 && !is_static {
            shape[2] = 1;
        }
        let len = if let Feed::Plane(_) = feed { 0 } else { shape.iter().product() };
        let mut words = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory(4 * len as u64))?;
        filler.fill(feed, &mut words)?;
        Ok(Filled { feed, shape, words })
    };
    feeds.iter().map(filled).collect()
}

/// All inputs, with the planes' bytes in their order.
pub fn join<'a>(filled: &'a mut [Filled], planes: impl IntoIterator<Item = &'a mut [u8]>) -> Vec<Input<'a>> {
    let mut planes = planes.into_iter();
    let input = |Filled { feed, shape, words }: &'a mut Filled| {
        let plane = matches!(feed, Feed::Plane(_)).then(|| planes.next().expect("the window has every plane"));
        Input { element: feed.element(), shape: shape.clone(), bytes: plane.unwrap_or(bytemuck::cast_slice_mut(words)) }
    };
    filled.iter_mut().map(input).collect()
}

struct Filler<'a> {
    pass: &'a Pass<'a>,
    sizes: &'a Sizes,
    places: Places<'a>,
}

impl Filler<'_> {
    /// `words` are zeros.
    fn fill(&self, feed: &Feed, words: &mut [u32]) -> Result<()> {
        let (pass, batch, rows) = (self.pass, self.pass.batch, self.pass.range(Rows::All));
        match *feed {
            Feed::Lookups { by, len } => {
                for (word, row) in words.iter_mut().zip(rows) {
                    *word = batch.look_up(by, row, len)? as u32;
                }
            }
            Feed::Given { width } => {
                let given = bytemuck::cast_slice_mut(words).chunks_mut(width).zip(pass.range(Rows::Given));
                given.for_each(|(values, row)| values.copy_from_slice(&batch.given(row)[..width]));
            }
            Feed::Sources { has_rest } => {
                let (first_given, first_row) = (pass.range(Rows::Given).start, rows.start);
                for (word, row) in words.iter_mut().zip(rows) {
                    let rest = self.sizes.given + if has_rest { row - first_row } else { 0 };
                    *word = batch.given_row(row).map_or(rest, |given| given - first_given) as u32;
                }
            }
            Feed::Picks(picked) => {
                let first = picked.parent().map_or(0, |parent| pass.range(parent).start);
                let picks = &batch.picks(picked)[pass.range(picked)];
                words.iter_mut().zip(picks).for_each(|(word, pick)| *word = (pick - first) as u32);
            }
            Feed::Scales { rows, adapter } => {
                let scales = batch.scales(rows, adapter).take(pass.range(rows).end).skip(pass.range(rows).start);
                words.iter_mut().zip(scales).for_each(|(word, scale)| *word = scale.to_bits());
            }
            Feed::Cosines(ref rope) => self.factors(rope, words, 1.0, |cosine, _| [cosine; 2]),
            Feed::Sines(ref rope) => self.factors(rope, words, 0.0, |_, sine| [-sine, sine]),
            Feed::Mask { reach, window, .. } => {
                self.mask(&Attention { reach, window, ..Attention::causal(1, 1, 1, 1) }, words)
            }
            Feed::Distances { reach, farthest } => self.distances(reach, farthest, words),
            Feed::Places(reach) => {
                pass.entries(reach)
                    .for_each(|(row, sequence, index)| words[row] = self.column(reach, sequence, index) as u32);
            }
            Feed::Plane(_) | Feed::Beam => {}
        }
        Ok(())
    }

    /// Values that are in no pair get `unpaired`.
    fn factors(&self, rope: &Rope, words: &mut [u32], unpaired: f32, of_pair: fn(f32, f32) -> [f32; 2]) {
        let (pairs, positions) = (rope.rotations.len(), &self.pass.batch.positions()[self.pass.range(Rows::All)]);
        let mut angles = vec![0.0; 2 * pairs];
        for (factors, position) in bytemuck::cast_slice_mut(words).chunks_mut(rope.head_len).zip(positions) {
            rope.angles(position, &mut angles);
            factors.fill(unpaired);
            for (pair, [first, second]) in rope.pairs().enumerate() {
                [factors[first], factors[second]] = of_pair(angles[pair], angles[pairs + pair]);
            }
        }
    }

    /// Rows of padding see every key, so that their sums are not zero.
    fn mask(&self, attention: &Attention, words: &mut [u32]) {
        let (columns, rows) = (self.sizes.columns(attention.reach), self.pass.range(Rows::All));
        let (first, repeats) = words.split_at_mut(words.len().min(self.sizes.rows * columns));
        for (mask, row) in bytemuck::cast_slice_mut(first).chunks_mut(columns).zip(rows) {
            let sequence = self.pass.sequence_of(row);
            mask.fill(f32::NEG_INFINITY);
            for index in self.pass.batch.visible(attention, sequence, row) {
                mask[self.column(attention.reach, sequence, index)] = 0.0;
            }
        }
        repeats.chunks_mut(first.len()).for_each(|repeat| repeat.copy_from_slice(first));
    }

    fn distances(&self, reach: Reach, farthest: usize, words: &mut [u32]) {
        let attention = Attention { reach, ..Attention::causal(1, 1, 1, 1) };
        for (terms, row) in words.chunks_mut(self.sizes.columns(reach)).zip(self.pass.range(Rows::All)) {
            let sequence = self.pass.sequence_of(row);
            for index in self.pass.batch.visible(&attention, sequence, row) {
                let term = (index + farthest).saturating_sub(sequence.index_of(row)).min(2 * farthest);
                terms[self.column(reach, sequence, index)] = term as u32;
            }
        }
    }

    /// Which of attention's keys is the one at `index` in a sequence.
    fn column(&self, reach: Reach, sequence: &Sequence, index: usize) -> usize {
        match (self.places, reach) {
            (Places::Window(window), Reach::Past | Reach::Memory) => {
                window.place(self.pass.batch.pages(sequence, PageKind::Tokens), index)
            }
            (Places::State, Reach::Past) => self.sizes.past - (sequence.index_of(sequence.rows.end) - index),
            (Places::State, Reach::Memory) => index,
            _ => sequence.rows.start + index,
        }
    }
}
