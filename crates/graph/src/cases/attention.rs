//! Cases for attention: several sequences that grow in uneven steps, on scattered pages, and whole texts that share
//! a batch.

use std::ops::Range;

use super::{Case, Random};
use crate::{Attention, Batch, CacheType, CacheTypes, OpKind, PAGE_LEN, Reach, Share, Token};

const TABLE_ROWS: usize = 101;
/// How many rows each of three sequences adds in each step. The first grows past any cut that a kernel makes.
const STEPS: [[usize; 3]; 6] = [[1, 0, 0], [70, 1, 0], [1, 31, 5], [200, 1, 1], [260, 33, 1], [1, 1, 1]];
/// The lengths of the texts in each step of attention that goes both ways.
const TEXTS: [&[usize]; 3] = [&[1], &[5, 32, 1, 33, 2], &[7, 270, 97]];

pub fn cases(random: &mut Random) -> Vec<Case> {
    use CacheType::*;
    let plain = Attention::causal(4, 2, 32, 32);
    let shapes = [
        ("grouped", plain),
        ("with one head", Attention::causal(1, 1, 128, 128)),
        ("with seven heads to a group", Attention::causal(7, 1, 16, 48)),
        ("with heads of 256", Attention::causal(2, 1, 256, 256)),
        ("with heads of 1", Attention::causal(8, 4, 1, 1)),
        ("with odd head lengths", Attention::causal(3, 3, 21, 10)),
        ("with sharp scores", Attention { scale: 3.0, ..plain }),
        ("with a window of 1", Attention { window: Some(1), ..plain }),
        ("with a window of 19", Attention { window: Some(19), ..plain }),
        ("with a window of 300", Attention { window: Some(300), ..plain }),
    ];
    let mut cases = Vec::from(shapes.map(|(name, attention)| causal(random, name, attention, 2.0)));
    cases.push(causal(random, "with values beyond f16", plain, 1e5));

    // Heads of whole blocks, of less than one, and of some blocks and a part.
    let lengths = [(64, 64), (21, 10), (75, 48)];
    for (keys, values) in [(F32, F32), (Q8_0, Q8_0), (Q4_0, Q4_0), (Q8_0, F16), (F16, Q4_0)] {
        for ((key_len, value_len), window) in lengths.into_iter().zip([None, Some(19), None]) {
            let name = format!("with {key_len} keys in {keys} and {value_len} values in {values}");
            let case = causal(random, &name, Attention { window, ..Attention::causal(4, 2, key_len, value_len) }, 2.0);
            cases.push(Case { cache_types: CacheTypes { keys, values }, ..case });
        }
    }
    for &keys in CacheType::ALL {
        cases.extend(CacheType::ALL.iter().map(|&values| forked(random, CacheTypes { keys, values })));
    }
    let plain_shapes = shapes.into_iter().filter(|(_, attention)| attention.window.is_none());
    cases.extend(plain_shapes.map(|(name, attention)| two_way(random, name, attention)));
    cases
}

fn tokens(sequence: usize, indices: Range<usize>) -> Vec<Token> {
    indices.map(|i| ((i * i / 3 + 7 * sequence) % TABLE_ROWS) as Token).collect()
}

fn without_steps(random: &mut Random, name: &str, attention: Attention, value_limit: f32) -> Case {
    let Attention { heads, kv_heads, key_len, value_len, .. } = attention;
    Case::new(OpKind::Attention, name.to_owned(), &[], |g| {
        let widths = [heads * key_len, kv_heads * key_len, kv_heads * value_len];
        let [q, k, v] = [(widths[0], 2.0), (widths[1], 2.0), (widths[2], value_limit)].map(|(width, limit)| {
            let values = random.values(TABLE_ROWS * width, limit);
            g.embed(random.table(width, &values))
        });
        g.gather_outputs(g.attention(q, k, v, attention))
    })
}

fn two_way(random: &mut Random, name: &str, attention: Attention) -> Case {
    let mut case =
        without_steps(random, &format!("both ways, {name}"), Attention { reach: Reach::Sequence, ..attention }, 2.0);
    // Nothing is cached, so nothing may be rounded.
    case.cache_types = CacheTypes { keys: CacheType::Q4_0, values: CacheType::Q4_0 };
    for lengths in TEXTS {
        let mut batch = Batch::default();
        for (text, &len) in lengths.iter().enumerate() {
            batch.push(Share { tokens: &tokens(text, 0..len), outputs: 0..len, ..Share::default() });
        }
        case.batches.push(batch);
    }
    case
}

/// A second sequence shares the first's whole page, and goes on from the middle of a copy of its last.
fn forked(random: &mut Random, cache_types: CacheTypes) -> Case {
    let name =
        format!("after a page is copied, with keys in {} and values in {}", cache_types.keys, cache_types.values);
    let case = without_steps(random, &name, Attention::causal(4, 2, 40, 32), 2.0);
    let (mut batches, len) = (vec![Batch::default(); 2], PAGE_LEN + 20);
    for (step, sequence, indices, pages) in
        [(0, 0, 0..len, [2, 0]), (1, 0, len..len + 1, [2, 0]), (1, 1, len - 9..len, [2, 5])]
    {
        let (tokens, outputs) = (&tokens(sequence, indices.clone()), 0..indices.len());
        batches[step].push(Share { tokens, past: indices.start, pages: &pages, outputs, ..Share::default() });
    }
    Case { batches, cache_types, page_copies: vec![(0, 5)], ..case }
}

fn causal(random: &mut Random, name: &str, attention: Attention, value_limit: f32) -> Case {
    let mut case = without_steps(random, name, attention, value_limit);
    let mut lengths = [0; 3];
    for step in STEPS {
        let mut batch = Batch::default();
        for (sequence, (rows, past)) in
            step.into_iter().zip(&mut lengths).enumerate().filter(|(_, (rows, _))| *rows > 0)
        {
            let tokens = tokens(sequence, *past..*past + rows);
            let pages = Vec::from_iter((0..(*past + rows).div_ceil(PAGE_LEN)).map(|page| page * 7 % 19 * 3 + sequence));
            batch.push(Share { tokens: &tokens, past: *past, pages: &pages, outputs: 0..rows, ..Share::default() });
            *past += rows;
        }
        case.batches.push(batch);
    }
    case
}
