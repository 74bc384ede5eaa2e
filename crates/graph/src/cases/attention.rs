//! Cases for attention: several sequences that grow in uneven steps, on scattered pages, and whole texts that share
//! a batch.

use std::ops::Range;
use std::sync::Arc;

use super::{Case, Random};
use crate::{
    Attention, Batch, Builder, CacheType, CacheTypes, DistanceBias, Offsets, OpKind, PAGE_LEN, PageKind, Reach, Share,
    Token, Value,
};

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

/// Offsets, latent keys, and layers that share a cache or have pages of both kinds.
pub fn variants(random: &mut Random) -> Vec<Case> {
    let plain = Attention::causal(4, 2, 32, 32);
    let (windowed, both_ways) =
        (Attention { window: Some(19), ..plain }, Attention { reach: Reach::Sequence, ..plain });
    let sinks = Offsets { sinks: Some(vec![-30.0, 0.0, 3.0, 9.0]), by_distance: None };
    let bias = DistanceBias { farthest: 40, terms: random.values(4 * 81, 3.0) };
    let bias = Offsets { sinks: None, by_distance: Some(Arc::new(bias)) };
    let mut cases = Vec::new();
    for (name, attention, offsets) in [
        ("with sinks", plain, &sinks),
        ("with sinks and a window", windowed, &sinks),
        ("with a bias by distance", plain, &bias),
        ("both ways, with a bias by distance", both_ways, &bias),
    ] {
        let batches = if attention.reach.is_cached() { growing(attention.window) } else { texts() };
        cases.push(with_steps(name, batches, |g| {
            g.attention_with(inputs(g, random, attention, 2.0), attention, offsets.clone())
        }));
    }
    for (heads, key_len, value_len, keys) in
        [(2, 48, 32, CacheType::F32), (5, 75, 40, CacheType::Q4_0), (2, 576, 512, CacheType::F16)]
    {
        let attention = Attention { is_latent: true, ..Attention::causal(heads, 1, key_len, value_len) };
        let case = with_steps(&format!("with {key_len} latent keys in {keys}"), growing(None), |g| {
            let [q, k] = [heads * key_len, key_len].map(|width| input(g, random, width, 2.0));
            g.attention(q, k, k, attention)
        });
        cases.push(Case { cache_types: CacheTypes { keys, values: CacheType::Q8_0 }, ..case });
    }
    let mut layers = |name: &str, batches| {
        with_steps(name, batches, |g| {
            let layers = [windowed, plain].map(|attention| (inputs(g, random, attention, 2.0), attention));
            let first = layers.map(|([q, k, v], attention)| g.attention(q, k, v, attention));
            let again = layers.map(|([_, k, v], attention)| g.attention(input(g, random, 128, 2.0), k, v, attention));
            first.into_iter().chain(again).reduce(|a, b| g.concat(a, b)).expect("there are four")
        })
    };
    cases.push(layers("in layers that share keys, with and without a window", growing(windowed.window)));
    let page_copies = vec![(PageKind::Tokens, 0, 5), (PageKind::Window, 3, 4)];
    cases.push(Case { page_copies, ..layers("after pages of both kinds are copied", fork()) });
    cases
}

pub fn tokens(sequence: usize, indices: Range<usize>) -> Vec<Token> {
    indices.map(|i| ((i * i / 3 + 7 * sequence) % TABLE_ROWS) as Token).collect()
}

/// A value for each of the [`tokens`].
pub fn input(g: &Builder, random: &mut Random, width: usize, limit: f32) -> Value {
    let values = random.values(TABLE_ROWS * width, limit);
    g.embed(random.table(width, &values))
}

fn inputs(g: &Builder, random: &mut Random, attention: Attention, value_limit: f32) -> [Value; 3] {
    let Attention { heads, kv_heads, key_len, value_len, .. } = attention;
    let shapes = [(heads * key_len, 2.0), (kv_heads * key_len, 2.0), (kv_heads * value_len, value_limit)];
    shapes.map(|(width, limit)| input(g, random, width, limit))
}

fn with_steps(name: &str, batches: Vec<Batch>, build: impl FnOnce(&Builder) -> Value) -> Case {
    Case { batches, ..Case::new(OpKind::Attention, name.to_owned(), &[], |g| g.gather_outputs(build(g))) }
}

fn one_layer(random: &mut Random, name: &str, batches: Vec<Batch>, attention: Attention, value_limit: f32) -> Case {
    with_steps(name, batches, |g| {
        g.attention_with(inputs(g, random, attention, value_limit), attention, Offsets::default())
    })
}

fn causal(random: &mut Random, name: &str, attention: Attention, value_limit: f32) -> Case {
    one_layer(random, name, growing(attention.window), attention, value_limit)
}

fn two_way(random: &mut Random, name: &str, attention: Attention) -> Case {
    let case = one_layer(
        random,
        &format!("both ways, {name}"),
        texts(),
        Attention { reach: Reach::Sequence, ..attention },
        2.0,
    );
    // Nothing is cached, so nothing may be rounded.
    Case { cache_types: CacheTypes { keys: CacheType::Q4_0, values: CacheType::Q4_0 }, ..case }
}

fn forked(random: &mut Random, cache_types: CacheTypes) -> Case {
    let name =
        format!("after a page is copied, with keys in {} and values in {}", cache_types.keys, cache_types.values);
    let case = one_layer(random, &name, fork(), Attention::causal(4, 2, 40, 32), 2.0);
    Case { cache_types, page_copies: vec![(PageKind::Tokens, 0, 5)], ..case }
}

fn texts() -> Vec<Batch> {
    let batch = |lengths: &[usize]| {
        let mut batch = Batch::default();
        for (text, &len) in lengths.iter().enumerate() {
            batch.push(Share { tokens: &tokens(text, 0..len), outputs: 0..len, ..Share::default() });
        }
        batch
    };
    TEXTS.map(batch).into()
}

/// A second sequence shares the first's whole page, and goes on from the middle of a copy of its last.
fn fork() -> Vec<Batch> {
    let (mut batches, len) = (vec![Batch::default(); 2], PAGE_LEN + 20);
    for (step, sequence, indices, pages, window_pages) in [
        (0, 0, 0..len, &[2, 0], &[1, 3]),
        (1, 0, len..len + 1, &[2, 0], &[1, 3]),
        (1, 1, len - 9..len, &[2, 5], &[1, 4]),
    ] {
        let (tokens, outputs) = (&tokens(sequence, indices.clone()), 0..indices.len());
        batches[step].push(Share { tokens, past: indices.start, pages, window_pages, outputs, ..Share::default() });
    }
    batches
}

/// The [`STEPS`]. Pages that are behind the window are another sequence's by now.
fn growing(window: Option<usize>) -> Vec<Batch> {
    let mut lengths = [0; 3];
    let batch = |step: [usize; 3]| {
        let mut batch = Batch::default();
        for (sequence, (rows, past)) in
            step.into_iter().zip(&mut lengths).enumerate().filter(|(_, (rows, _))| *rows > 0)
        {
            let (tokens, indices) = (&tokens(sequence, *past..*past + rows), 0..(*past + rows).div_ceil(PAGE_LEN));
            let pages = &Vec::from_iter(indices.clone().map(|page| page * 7 % 19 * 3 + sequence));
            let first = window.map_or(0, |window| (*past + 1).saturating_sub(window) / PAGE_LEN);
            let window_page = |page| if page < first { (sequence + 1) % 3 } else { page * 5 % 19 * 3 + sequence };
            let window_pages = &Vec::from_iter(indices.map(window_page));
            batch.push(Share { tokens, past: *past, pages, window_pages, outputs: 0..rows, ..Share::default() });
            *past += rows;
        }
        batch
    };
    STEPS.map(batch).into()
}
