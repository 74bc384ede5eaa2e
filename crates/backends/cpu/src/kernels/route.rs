//! Chooses each row's experts. It is little work, so it is compiled once for all instruction sets.

use chaski_graph::{Groups, Routing, Scoring};

use super::math::{exp, sigmoid};
use crate::disjoint::Disjoint;
use crate::memory::{Line, Scratch};
use crate::pool::Pool;
use crate::simd::Portable;

/// The fewest logits that are worth a task.
const TASK_LEN: usize = 1 << 11;

pub fn route(pool: &mut Pool, routing: &Routing, logits: &[f32], out: &mut [f32]) {
    let (count, width, out) = (routing.factors.len(), 2 * routing.chosen, Disjoint::new(out));
    let task_rows = TASK_LEN.div_ceil(count);
    pool.run((logits.len() / count).div_ceil(task_rows), &|task, scratch| {
        let first = task * task_rows;
        for (row, logits) in (first..first + task_rows).zip(logits[first * count..].chunks_exact(count)) {
            // SAFETY: these rows belong to this task alone.
            route_row(routing, logits, scratch, unsafe { out.slice(row * width..(row + 1) * width) });
        }
    });
}

fn route_row(routing: &Routing, logits: &[f32], scratch: &mut Scratch, out: &mut [f32]) {
    let count = logits.len();
    let score_lines = count.div_ceil(Line::WORDS);
    let (scores, places) = scratch.lines(5 * score_lines).split_at_mut(score_lines);
    let scores: &mut [f32] = &mut bytemuck::cast_slice_mut(scores)[..count];
    let (group_places, places) = bytemuck::cast_slice_mut(places).split_at_mut(count);
    score(routing.scoring, logits, scores);

    let merit = |expert: usize| scores[expert] + routing.bias.as_ref().map_or(0.0, |bias| bias[expert]);
    let mut chosen = Ranking::new(&mut places[..routing.chosen]);
    match routing.groups {
        None => (0..count).for_each(|expert| chosen.offer(expert, merit(expert))),
        Some(Groups { count: groups, chosen: open, judged_by }) => {
            let members = |group: usize| group * (count / groups)..(group + 1) * (count / groups);
            let (mut open, mut judges) = (Ranking::new(&mut group_places[..open]), [0; 2]);
            for group in 0..groups {
                let mut best = Ranking::new(&mut judges[..judged_by]);
                members(group).for_each(|expert| best.offer(expert, merit(expert)));
                open.offer(group, best.indices().map(merit).sum());
            }
            open.indices().flat_map(members).for_each(|expert| chosen.offer(expert, merit(expert)));
        }
    }

    let sum = chosen.indices().map(|expert| scores[expert]).sum::<f32>() + Routing::LEAST_SUM;
    let divisor = if routing.normalizes { sum } else { 1.0 };
    for (rank, expert) in chosen.indices().enumerate() {
        (out[rank], out[routing.chosen + rank]) = (expert as f32, scores[expert] / divisor * routing.factors[expert]);
    }
}

fn score(scoring: Scoring, logits: &[f32], scores: &mut [f32]) {
    if scoring == Scoring::Sigmoid {
        return scores.iter_mut().zip(logits).for_each(|(score, &logit)| *score = sigmoid::<Portable>(logit));
    }
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().zip(logits).for_each(|(score, logit)| *score = exp::<Portable>(logit - highest));
    let sum: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}

/// The best so far, in order. A place holds a merit above an inverted index, so that places order as integers.
struct Ranking<'a>(&'a mut [u64]);

impl<'a> Ranking<'a> {
    /// Any offer beats an empty place, so as many offers as there are places fill them all, whatever their merits.
    fn new(places: &'a mut [u64]) -> Self {
        places.fill(0);
        Self(places)
    }

    #[inline]
    fn offer(&mut self, index: usize, merit: f32) {
        // Adding zero turns -0 into 0.
        let bits = (merit + 0.0).to_bits();
        let order = match merit {
            _ if merit.is_nan() => 0,
            ..0.0 => !bits,
            _ => bits | 1 << 31,
        };
        let mut offered = u64::from(order) << 32 | u64::from(!(index as u32));
        if self.0.last().is_some_and(|&worst| offered > worst) {
            self.0.iter_mut().for_each(|place| (*place, offered) = (offered.max(*place), offered.min(*place)));
        }
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&place| !(place as u32) as usize)
    }
}
