//! A decoder's bits do not depend on the chunks, the company or the threads, with any cache.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use chaski_cpu::{Isa, Options, page_bytes};
use chaski_gguf::BlockType;
use chaski_graph::cases::Random;
use chaski_graph::{
    Activation, Attention, Backend, Batch, Builder, CacheType, CacheTypes, Graph, Linear, Norm, Output, PAGE_LEN,
    PageId, PageKind, Pairing, Rope, Rotation, Share, Token,
};
use proptest::prelude::*;

pub const VOCAB: usize = 45;
pub const LEN: usize = 300;
const KINDS: [PageKind; 2] = [PageKind::Tokens, PageKind::Window];

/// Two layers, one with a window, that use every writable block type between them.
static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let (g, random) = (Builder::default(), &mut Random::new(1));
    let rotations = (0..32).map(|pair| Rotation { frequency: 0.8f32.powi(pair), axis: 0 }).collect();
    let rope = Arc::new(Rope { head_len: 64, pairing: Pairing::Halves, rotations, magnitude: 1.0, growth: None });
    let mut x = g.embed(random.matrix(BlockType::Q4_K, VOCAB, 256));
    let mut types = BlockType::WRITABLE.into_iter().cycle();
    let mut linear =
        |x, rows| g.linear(x, Linear { weight: random.matrix(types.next().unwrap(), rows, 256), bias: None });
    let norm = |x| g.rms_norm(x, Norm { weight: vec![0.05; 256], bias: None, epsilon: 1e-5 });
    for window in [None, Some(37)] {
        let h = norm(x);
        let (q, k, v) = (linear(h, 256), linear(h, 128), linear(h, 128));
        let attention = Attention { window, ..Attention::causal(4, 2, 64, 64) };
        let mut attended = g.attention(g.rope(q, &rope), g.rope(k, &rope), v, attention);
        if window.is_some() {
            [x, attended] = [x, attended].map(|value| g.gather_outputs(value));
        }
        x = g.add(x, linear(attended, 256));
        let h = norm(x);
        let h = g.glu(linear(h, 256), linear(h, 256), Activation::Silu);
        x = g.add(x, linear(h, 256));
    }
    let logits = linear(g.gather_wanting(norm(x), Output::Logits), VOCAB);
    g.finish([logits])
});

pub fn tokens(sequence: usize) -> Vec<Token> {
    (0..LEN).map(|index| ((index * index / 7 + 11 * sequence) % VOCAB) as Token).collect()
}

/// The bits of every row's output for two sequences, which advance by each pair of `steps` in turn.
pub fn feed(backend: &mut dyn Backend, steps: &[[usize; 2]]) -> [Vec<u32>; 2] {
    let mut outputs = [Vec::new(), Vec::new()];
    for step in steps.iter().cycle() {
        let pasts = outputs.each_ref().map(|bits| bits.len() / VOCAB);
        if pasts == [LEN; 2] {
            break;
        }
        let rows = [0, 1].map(|sequence| step[sequence].min(LEN - pasts[sequence]));
        let mut batch = Batch::default();
        for sequence in (0..2).filter(|&sequence| rows[sequence] > 0) {
            let pages = Vec::from_iter((0..LEN.div_ceil(PAGE_LEN)).map(|page| 2 * page + sequence));
            let (past, rows) = (pasts[sequence], rows[sequence]);
            let tokens = &tokens(sequence)[past..][..rows];
            batch.push(Share { tokens, past, pages: &pages, state: sequence, outputs: 0..rows, ..Share::default() });
        }
        backend.submit(&batch).unwrap();
        assert!(backend.outputs().logits.iter().all(|value| value.is_finite()));
        let mut bits = backend.outputs().logits.iter().map(|value| value.to_bits());
        outputs.iter_mut().zip(rows).for_each(|(outputs, rows)| outputs.extend(bits.by_ref().take(rows * VOCAB)));
    }
    outputs
}

fn load(isa: Isa, cache_types: CacheTypes, threads: usize) -> Box<dyn Backend> {
    isa.load(&GRAPH, Options { cache_types, ..Options::with_threads(threads).unwrap() }).unwrap()
}

/// The outputs when each sequence is fed whole and alone, on one thread.
struct Whole {
    isa: Isa,
    types: CacheTypes,
    bits: [Vec<u32>; 2],
}

/// For each instruction set, with each cache type for keys and each for values.
static WHOLE: LazyLock<Vec<Whole>> = LazyLock::new(|| {
    use CacheType::*;
    let types = [(F16, F16), (F32, Q8_0), (Q8_0, Q4_0), (Q4_0, F32)].map(|(keys, values)| CacheTypes { keys, values });
    let whole = |isa, types| Whole { isa, types, bits: feed(&mut *load(isa, types, 1), &[[LEN, 0], [0, LEN]]) };
    Isa::available().into_iter().flat_map(|isa| types.map(|types| whole(isa, types))).collect()
});

#[test]
fn token_by_token_gives_the_bits_of_a_whole_prompt() {
    for Whole { isa, types, bits } in &*WHOLE {
        assert!(feed(&mut *load(*isa, *types, 2), &[[1, 0], [0, 1]]) == *bits, "{isa}, {types:?}");
    }
}

/// Each small number of rows has its own tile, or its own mix of them.
#[test]
fn every_small_batch_gives_the_same_bits() {
    let steps = Vec::from_iter((2..=24).flat_map(|rows| [[rows, 0], [0, rows + 1]]));
    for Whole { isa, types, bits } in WHOLE.iter().filter(|whole| whole.types.keys == CacheType::F16) {
        assert!(feed(&mut *load(*isa, *types, 2), &steps) == *bits, "{isa}");
    }
}

#[test]
fn more_threads_than_tasks_give_the_same_bits() {
    let Whole { isa, types, bits } = &WHOLE[0];
    assert!(feed(&mut *load(*isa, *types, 64), &[[90, 1], [1, 3], [1, 120]]) == *bits);
}

/// The bits of the last row's output, for some tokens of the first sequence.
fn last_output(backend: &mut dyn Backend, indices: Range<usize>, pages: &[PageId]) -> Vec<u32> {
    let (mut batch, outputs) = (Batch::default(), indices.len() - 1..indices.len());
    batch.push(Share { tokens: &tokens(0)[indices.clone()], past: indices.start, pages, outputs, ..Share::default() });
    backend.submit(&batch).unwrap();
    backend.outputs().logits.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn pages_may_lie_far_apart_and_rows_may_want_nothing() {
    for Whole { isa, types, bits } in &*WHOLE {
        let (backend, expected) = (&mut *load(*isa, *types, 2), |row: usize| &bits[0][row * VOCAB..][..VOCAB]);
        assert!(last_output(backend, 0..77, &[5000, 3, 2500]) == expected(76), "{isa}, {types:?}");
        for copy in [2501, 0, 7000] {
            KINDS.into_iter().for_each(|kind| backend.copy_page(kind, 2500, copy).unwrap());
            assert!(last_output(backend, 70..99, &[5000, 3, copy, 1]) == expected(98), "{isa}, {types:?}, {copy}");
        }
    }
}

#[test]
fn exported_pages_give_another_back_end_the_same_bits() {
    for Whole { isa, types, bits } in &*WHOLE {
        let [mut first, mut second] = [1, 2].map(|threads| load(*isa, *types, threads));
        last_output(&mut *first, 0..77, &[2, 0, 1]);
        for kind in KINDS {
            let mut bytes = vec![0; first.page_bytes(kind).unwrap()];
            for (from, to) in [(2, 6000), (0, 4), (1, 0)] {
                first.export_page(kind, from, &mut bytes).unwrap();
                second.import_page(kind, to, &bytes).unwrap();
            }
        }
        assert!(
            last_output(&mut *second, 77..99, &[6000, 4, 0, 1]) == bits[0][98 * VOCAB..][..VOCAB],
            "{isa}, {types:?}"
        );
    }
}

#[test]
fn a_cache_is_as_small_as_its_blocks() {
    let per_token = |types| page_bytes(&GRAPH, types).iter().sum::<usize>() / PAGE_LEN;
    // Two layers of 128 keys and 128 values, in blocks of 32 that take this much in GGUF.
    for (name, block_bytes) in [("f32", 128), ("F16", 64), ("q8_0", 34), ("q4_0", 18)] {
        let types = CacheTypes { keys: name.parse().unwrap(), values: CacheType::F16 };
        assert_eq!(per_token(types), 2 * 4 * (block_bytes + 64));
        assert_eq!(per_token(CacheTypes { values: types.keys, ..types }), 2 * 8 * block_bytes);
    }
    let error = "q5_1".parse::<CacheType>().unwrap_err().to_string();
    assert!(error.contains("q5_1") && error.contains("q8_0"), "{error}");
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn any_chunks_and_threads_give_the_same_bits(
        steps in prop::collection::vec([1..130usize, 1..12usize], 1..6),
        threads in 1..5usize,
    ) {
        for Whole { isa, types, bits } in &*WHOLE {
            prop_assert!(feed(&mut *load(*isa, *types, threads), &steps) == *bits, "{isa}, {types:?}");
        }
    }
}
