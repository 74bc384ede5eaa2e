//! Cases for rows that need only their best logits.

use super::{Case, Random};
use crate::{Batch, OpKind, Share, Token};

pub fn cases(random: &mut Random) -> Vec<Case> {
    let shapes: [(usize, &[usize]); 5] = [
        (1, &[1]),
        (7, &[1, 3, 7]),
        (1029, &[1, 40, 1028, 1029]),
        (49_152, &[1, 40, 256, 257]),
        (151_943, &[1, 64, 100_000]),
    ];
    let case = |(len, counts): (usize, &[usize])| {
        let mut special = random.values(len, 1.0);
        let values = [0.0, f32::NAN, -0.0, f32::INFINITY, f32::NEG_INFINITY, -f32::NAN];
        special.iter_mut().step_by(3).zip(values.iter().cycle()).for_each(|(slot, value)| *slot = *value);
        let tied = Vec::from_iter(random.values(len, 3.0).into_iter().map(f32::round));
        let rows = [random.values(len, 20.0), special, tied, vec![-1.5; len], (0..len).map(|i| i as f32).collect()];
        Case::selecting(format!("of {len}, for k in {counts:?}"), random, &rows, counts)
    };
    shapes.map(case).into()
}

impl Case {
    /// For each count, steps in which `rows` are the logits and so many of each are needed: all rows at once, and then
    /// each beside a row that is needed whole.
    pub fn selecting(name: String, random: &mut Random, rows: &[Vec<f32>], counts: &[usize]) -> Self {
        let table = random.table(rows[0].len(), &rows.concat());
        let mut case = Self::new(OpKind::TopK, name, &[], |g| g.gather_outputs(g.embed(table)));
        let tokens = Vec::from_iter(0..rows.len() as Token);
        let share = |tokens, best| Share { tokens, outputs: 0..tokens.len(), best, ..Share::default() };
        for &count in counts {
            let pairs = tokens.chunks(1).map(|token| vec![share(&tokens[..1], None), share(token, Some(count))]);
            for shares in pairs.chain([vec![share(&tokens, Some(count))]]) {
                let mut batch = Batch::default();
                shares.into_iter().for_each(|share| batch.push(share));
                case.batches.push(batch);
            }
        }
        Self { tolerance: 0.0, ..case }
    }
}
