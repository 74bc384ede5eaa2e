//! With experts and recurrent state too, the bits do not depend on the chunks, the company, the snapshots, the threads or
//! on repacking.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::sync::LazyLock;

use chaski_cpu::{Isa, Options};
use chaski_gguf::BlockType::{self, *};
use chaski_graph::cases::Random;
use chaski_graph::{
    Activation, Backend, Batch, Builder, Conv, Delta, Experts, Graph, Groups, Linear, Norm, Output, PageId, PageKind,
    Routing, Scoring, Share, Snapshot, Stack, Value,
};
use proptest::prelude::*;

use crate::decoder::{LEN, VOCAB, feed, tokens};

const WIDTH: usize = 256;

/// A recurrent layer, a projection by heads, and two layers of experts whose groups have from one row to all.
static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let builder = Builder::default();
    let (g, random) = (&builder, &mut Random::new(2));
    let norm = |x| g.rms_norm(x, Norm { weight: vec![0.05; WIDTH], bias: None, epsilon: 1e-5 });
    let x = norm(g.embed(random.matrix(Q6_K, VOCAB, WIDTH)));

    let (decay_factors, decay_biases) = (vec![-0.01, -0.1, -1.0, -30.0], random.values(4, 1.0));
    let delta =
        Delta { key_heads: 2, value_heads: 4, key_len: 84, value_len: 48, decay_factors, decay_biases, epsilon: 1e-6 };
    let conv = Conv { taps: 4, weights: random.values(4 * delta.qkv_len(), 1.0), activation: Some(Activation::Silu) };
    let qkv = g.causal_conv(linear(g, random, x, Q4_0, delta.qkv_len()), conv);
    let [decay, rate] = [F32, F16].map(|block_type| linear(g, random, x, block_type, 4));
    let recalled = g.gated_delta(qkv, decay, rate, delta);
    let heads = g.head_linear(g.concat_heads(recalled, g.slice(x, 4, 5..21), 4), stack(random, Q8_0, [4, 64, 64]));
    let mut x = g.add(x, norm(g.mul(heads, x)));

    for (types, [count, chosen, hidden], limit) in
        [([Q4_K, Q8_0, Q6_K], [24, 2, 256], None), ([F16, Q4_0, BF16], [3, 3, 40], Some(0.5))]
    {
        let route = g.route(linear(g, random, norm(x), F32, count), Routing::softmax(count, chosen));
        let [gate, up] = [types[0], types[1]].map(|block_type| stack(random, block_type, [count, hidden, WIDTH]));
        let down =
            Stack { bias: Some(random.values(count * WIDTH, 0.1)), ..stack(random, types[2], [count, WIDTH, hidden]) };
        let experts = Experts { gate, up, down, activation: Activation::Silu, limit, gate_scales: None };
        x = g.add(x, norm(g.experts(norm(x), route, experts)));
    }
    let logits = linear(g, random, g.gather_wanting(g.gather_outputs(x), Output::Logits), F16, VOCAB);
    builder.finish([logits])
});

fn linear(g: &Builder, random: &mut Random, x: Value, block_type: BlockType, rows: usize) -> Value {
    g.linear(x, Linear { weight: random.matrix(block_type, rows, WIDTH), bias: None })
}

fn stack(random: &mut Random, block_type: BlockType, [count, rows, width]: [usize; 3]) -> Stack {
    Stack::new(random.matrix(block_type, count * rows, width), count)
}

fn load(isa: Isa, threads: usize, repacks: bool) -> Box<dyn Backend> {
    isa.load(&GRAPH, Options { repacks, ..Options::with_threads(threads).unwrap() }).unwrap()
}

/// For each instruction set, the outputs when each sequence is fed whole and alone, on one thread.
static WHOLE: LazyLock<Vec<(Isa, [Vec<u32>; 2])>> = LazyLock::new(|| {
    Isa::available().into_iter().map(|isa| (isa, feed(&mut *load(isa, 1, true), &[[LEN, 0], [0, LEN]]))).collect()
});

/// Some tokens of the first sequence, which all want their logits.
fn batch(indices: Range<usize>, state: PageId, snapshots: &[Snapshot]) -> Batch {
    let (mut batch, past, outputs) = (Batch::default(), indices.start, 0..indices.len());
    batch.push(Share { tokens: &tokens(0)[indices], past, state, snapshots, outputs, ..Share::default() });
    batch
}

/// Whether these tokens give the bits that they have in the whole sequence.
fn goes_on(backend: &mut dyn Backend, whole: &[u32], indices: Range<usize>, state: PageId, taken: &[Snapshot]) -> bool {
    backend.submit(&batch(indices.clone(), state, taken)).unwrap();
    let expected = &whole[indices.start * VOCAB..indices.end * VOCAB];
    backend.outputs().logits.iter().map(|value| value.to_bits()).eq(expected.iter().copied())
}

#[test]
fn token_by_token_gives_the_bits_of_a_whole_prompt() {
    for (isa, bits) in &*WHOLE {
        assert!(feed(&mut *load(*isa, 2, true), &[[1, 0], [0, 1]]) == *bits, "{isa}");
    }
}

#[test]
fn snapshots_copies_and_exports_go_on_with_the_same_bits() {
    for (isa, [bits, _]) in &*WHOLE {
        let [mut first, mut second] = [2, 3].map(|threads| load(*isa, threads, true));
        let snapshots = [(1, 900), (2, 1), (37, 2), (50, 3)].map(|(len, page)| Snapshot { len, page });
        assert!(goes_on(&mut *first, bits, 0..50, 0, &snapshots), "{isa}");
        let mut bytes = vec![0; first.page_bytes(PageKind::State).unwrap()];
        for Snapshot { len, page } in snapshots {
            first.copy_page(PageKind::State, page, 4).unwrap();
            first.export_page(PageKind::State, page, &mut bytes).unwrap();
            second.import_page(PageKind::State, 7, &bytes).unwrap();
            assert!([page, 4].into_iter().all(|page| goes_on(&mut *first, bits, len..len + 9, page, &[])), "{isa}");
            assert!(goes_on(&mut *second, bits, len..len + 2, 7, &[]), "{isa}, after {len}");
        }
        // A sequence without a past ignores what its page held.
        assert!(goes_on(&mut *first, bits, 50..53, 0, &[]) && goes_on(&mut *first, bits, 0..5, 0, &[]), "{isa}");
    }
}

#[test]
fn logits_that_are_no_numbers_choose_experts_that_exist() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    let logits = [[nan; 6], [nan, -inf, 1.0, nan, nan, 2.0], [-inf; 6], [0.0, inf, nan, -0.0, inf, -nan]].concat();
    let groups = Some(Groups { count: 3, chosen: 2, judged_by: 1 });
    for (scoring, groups, expected) in [
        (Scoring::Softmax, None, [[0, 1, 2]; 4]),
        (Scoring::Sigmoid, None, [[0, 1, 2], [5, 2, 1], [0, 1, 2], [1, 4, 0]]),
        (Scoring::Sigmoid, groups, [[0, 1, 2], [5, 2, 3], [0, 1, 2], [1, 4, 0]]),
    ] {
        let g = Builder::default();
        let route = g.route(g.scatter(g.input(0..6), None), Routing { scoring, groups, ..Routing::softmax(6, 3) });
        let chosen = g.slice(route, 1, 0..3);
        let mut backend = Isa::available()[0].load(&g.finish([chosen]), Options::with_threads(1).unwrap()).unwrap();
        backend.submit(&Batch::of_values(logits.clone(), &[[0; 4]; 4], &[])).unwrap();
        let chosen = Vec::from_iter(backend.outputs().embeddings.iter().map(|&expert| expert as usize));
        assert_eq!(chosen, expected.concat(), "{scoring:?}, {groups:?}");
    }
}

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_step_that_is_no_larger_than_an_earlier_one_allocates_nothing() {
    for repacks in [true, false] {
        let mut backend = load(Isa::available()[0], 1, repacks);
        let steps = [0..40, 40..41, 41..81, 81..84].map(|indices| batch(indices, 0, &[]));
        backend.submit(&steps[0]).unwrap();
        let before = ALLOCATIONS.get();
        steps[1..].iter().for_each(|step| backend.submit(step).unwrap());
        assert_eq!(ALLOCATIONS.get(), before, "{repacks}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn any_chunks_and_threads_give_the_same_bits_repacked_or_not(
        steps in prop::collection::vec([1..130usize, 1..12usize], 1..6),
        threads in 1..5usize,
        repacks: bool,
    ) {
        for (isa, bits) in &*WHOLE {
            prop_assert!(feed(&mut *load(*isa, threads, repacks), &steps) == *bits, "{isa}");
        }
    }
}
