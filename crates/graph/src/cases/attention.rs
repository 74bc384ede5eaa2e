//! Cases for attention: several sequences that grow in uneven steps, on scattered pages.

use super::{Case, Random};
use crate::{Attention, Batch, PAGE_LEN, Share, Token};

const TABLE_ROWS: usize = 101;
/// How many rows each of three sequences adds in each step. The first grows past any cut that a kernel makes.
const STEPS: [[usize; 3]; 6] = [[1, 0, 0], [70, 1, 0], [1, 31, 5], [200, 1, 1], [260, 33, 1], [1, 1, 1]];

pub fn cases(random: &mut Random) -> Vec<Case> {
    let plain = Attention::causal(4, 2, 32, 32);
    let shapes = [
        ("grouped", plain),
        ("with one head", Attention::causal(1, 1, 128, 128)),
        ("with seven heads to a group", Attention::causal(7, 1, 16, 48)),
        ("with odd head lengths", Attention::causal(3, 3, 21, 10)),
        ("with sharp scores", Attention { scale: 3.0, ..plain }),
        ("with a window of 1", Attention { window: Some(1), ..plain }),
        ("with a window of 19", Attention { window: Some(19), ..plain }),
        ("with a window of 300", Attention { window: Some(300), ..plain }),
    ];
    let mut cases = Vec::from(shapes.map(|(name, attention)| case(random, name, attention, 2.0)));
    cases.push(case(random, "with values beyond f16", plain, 1e5));
    cases
}

fn case(random: &mut Random, name: &str, attention: Attention, value_limit: f32) -> Case {
    let Attention { heads, kv_heads, key_len, value_len, .. } = attention;
    let mut case = Case::new(format!("attention {name}"), &[], |g| {
        let widths = [heads * key_len, kv_heads * key_len, kv_heads * value_len];
        let [q, k, v] = [(widths[0], 2.0), (widths[1], 2.0), (widths[2], value_limit)].map(|(width, limit)| {
            let values = random.values(TABLE_ROWS * width, limit);
            g.embed(random.table(width, &values))
        });
        g.gather_outputs(g.attention(q, k, v, attention))
    });
    let mut lengths = [0; 3];
    for step in STEPS {
        let mut batch = Batch::default();
        for (sequence, (rows, past)) in
            step.into_iter().zip(&mut lengths).enumerate().filter(|(_, (rows, _))| *rows > 0)
        {
            let tokens =
                Vec::from_iter((*past..*past + rows).map(|i| ((i * i / 3 + 7 * sequence) % TABLE_ROWS) as Token));
            let pages = Vec::from_iter((0..(*past + rows).div_ceil(PAGE_LEN)).map(|page| page * 7 % 19 * 3 + sequence));
            batch.push(Share { tokens: &tokens, past: *past, pages: &pages, outputs: 0..rows, ..Share::default() });
            *past += rows;
        }
        case.batches.push(batch);
    }
    case
}
