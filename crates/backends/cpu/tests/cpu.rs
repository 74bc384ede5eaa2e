//! Every instruction set that this processor has, against the scalar interpreter and against itself.

use std::sync::{Arc, LazyLock};

use chaski_cpu::{Isa, Options};
use chaski_gguf::BlockType;
use chaski_graph::cases::{self, Random};
use chaski_graph::{
    Activation, Attention, Backend, Batch, Builder, Graph, Linear, Norm, Output, PAGE_LEN, Pairing, Rope, Rotation,
    Share, Token,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn every_op_matches_the_interpreter() {
    let mut failures = Vec::new();
    for case in cases::all() {
        let expected = case.expected().unwrap();
        for isa in Isa::available() {
            let found = case
                .run(
                    &mut *isa
                        .load(&case.graph, Options { cache_types: case.cache_types, ..Options::with_threads(2) })
                        .unwrap(),
                )
                .unwrap();
            failures.extend(case.mismatch(&expected, &found).map(|mismatch| format!("{isa}: {mismatch}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn an_instruction_set_is_chosen_by_name() {
    for isa in Isa::available() {
        assert_eq!(isa.to_string().to_uppercase().parse::<Isa>().unwrap().to_string(), isa.to_string());
    }
    let error = "sse9".parse::<Isa>().unwrap_err().to_string();
    assert!(error.contains("sse9") && error.contains("portable"), "{error}");
}

const VOCAB: usize = 45;
const LEN: usize = 300;

/// Two layers, one with a window, that use every block type between them.
static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let (g, random) = (Builder::default(), &mut Random::new(1));
    let rotations = (0..32).map(|pair| Rotation { frequency: 0.8f32.powi(pair), axis: 0 }).collect();
    let rope = Arc::new(Rope { head_len: 64, pairing: Pairing::Halves, rotations, magnitude: 1.0 });
    let mut x = g.embed(random.matrix(BlockType::Q4_K, VOCAB, 256));
    let mut types = BlockType::ALL.into_iter().cycle();
    let mut linear =
        |x, rows| g.linear(x, Linear { weight: random.matrix(types.next().unwrap(), rows, 256), bias: None });
    let norm = |x| g.rms_norm(x, Norm { weight: vec![0.05; 256], bias: None, epsilon: 1e-5 });
    for window in [None, Some(37)] {
        let h = norm(x);
        let (q, k, v) = (linear(h, 256), linear(h, 128), linear(h, 128));
        let attention = Attention { window, ..Attention::causal(4, 2, 64, 64) };
        x = g.add(x, linear(g.attention(g.rope(q, &rope), g.rope(k, &rope), v, attention), 256));
        let h = norm(x);
        let h = g.glu(linear(h, 256), linear(h, 256), Activation::Silu);
        x = g.add(x, linear(h, 256));
    }
    let logits = linear(g.gather_wanting(g.gather_outputs(norm(x)), Output::Logits), VOCAB);
    g.finish([logits])
});

fn tokens(sequence: usize) -> Vec<Token> {
    (0..LEN).map(|index| ((index * index / 7 + 11 * sequence) % VOCAB) as Token).collect()
}

/// The bits of every row's output for two sequences, which advance by each pair of `steps` in turn.
fn feed(backend: &mut dyn Backend, steps: &[[usize; 2]]) -> [Vec<u32>; 2] {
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
            batch.push(Share { tokens, past, pages: &pages, outputs: 0..rows, ..Share::default() });
        }
        backend.submit(&batch).unwrap();
        assert!(backend.outputs().logits.iter().all(|value| value.is_finite()));
        let mut bits = backend.outputs().logits.iter().map(|value| value.to_bits());
        outputs.iter_mut().zip(rows).for_each(|(outputs, rows)| outputs.extend(bits.by_ref().take(rows * VOCAB)));
    }
    outputs
}

/// For each instruction set, the outputs when each sequence is fed whole and alone, on one thread.
static WHOLE: LazyLock<Vec<(Isa, [Vec<u32>; 2])>> = LazyLock::new(|| {
    let whole =
        |isa: Isa| (isa, feed(&mut *isa.load(&GRAPH, Options::with_threads(1)).unwrap(), &[[LEN, 0], [0, LEN]]));
    Isa::available().into_iter().map(whole).collect()
});

#[test]
fn token_by_token_gives_the_bits_of_a_whole_prompt() {
    for (isa, whole) in &*WHOLE {
        assert!(feed(&mut *isa.load(&GRAPH, Options::with_threads(2)).unwrap(), &[[1, 0], [0, 1]]) == *whole, "{isa}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_chunks_and_threads_give_the_same_bits(
        steps in prop::collection::vec([1..130usize, 1..12usize], 1..6),
        threads in 1..5usize,
    ) {
        for (isa, whole) in &*WHOLE {
            prop_assert!(feed(&mut *isa.load(&GRAPH, Options::with_threads(threads)).unwrap(), &steps) == *whole, "{isa}");
        }
    }
}
