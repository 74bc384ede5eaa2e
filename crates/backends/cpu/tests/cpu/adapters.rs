//! A row's bits depend on its own scales alone, and with all of them zero they are those of the plain model.

use chaski_cpu::{Isa, Options};
use chaski_gguf::BlockType::{BF16, F16, F32, Q4_K, Q8_0};
use chaski_graph::cases::Random;
use chaski_graph::{Activation, Backend, Batch, Builder, Graph, Linear, Output, Share, Token, Update};
use proptest::prelude::*;

const VOCAB: usize = 45;
const WIDTH: usize = 256;

/// A feed-forward layer and a head. Each of three adapters changes two projections in three.
fn graph(is_adapted: bool) -> Graph {
    let (g, random) = (Builder::default(), &mut Random::new(2));
    let x = g.gather_outputs(g.embed(random.matrix(F16, VOCAB, WIDTH)));
    let mut linear =
        |x, block_type, rows| g.linear(x, Linear { weight: random.matrix(block_type, rows, WIDTH), bias: None });
    let h = g.glu(linear(x, Q4_K, WIDTH), linear(x, F16, WIDTH), Activation::Silu);
    let x = g.add(x, linear(h, Q8_0, WIDTH));
    let logits = linear(g.gather_wanting(x, Output::Logits), Q4_K, VOCAB);
    for (index, (projection, weight)) in g.projections().into_iter().enumerate().filter(|_| is_adapted) {
        for (adapter, (down, up, rank)) in [(F32, F32, 3), (Q8_0, F16, 40), (BF16, BF16, 16)].into_iter().enumerate() {
            if adapter != index % 3 {
                let (down, up) = (random.matrix(down, rank, WIDTH), random.matrix(up, weight.rows(), rank));
                g.adapt(projection, Update { adapter, down, up, factor: 0.1 });
            }
        }
    }
    g.finish([logits])
}

fn load(isa: Isa, is_adapted: bool, threads: usize) -> Box<dyn Backend> {
    isa.load(&graph(is_adapted), Options::with_threads(threads).unwrap()).unwrap()
}

/// The bits of one step's logits. Each sequence has so many rows, and these scales.
fn bits(backend: &mut dyn Backend, sequences: &[(usize, Vec<f32>)]) -> Vec<u32> {
    let mut batch = Batch::default();
    for (rows, adapters) in sequences {
        let tokens = &Vec::from_iter((0..*rows).map(|row| (row % VOCAB) as Token));
        batch.push(Share { tokens, outputs: 0..*rows, adapters, ..Share::default() });
    }
    backend.submit(&batch).unwrap();
    assert!(backend.outputs().logits.iter().all(|value| value.is_finite()));
    backend.outputs().logits.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn scales_of_zero_give_the_bits_of_the_plain_model() {
    for isa in Isa::available() {
        let (adapted, plain) = (&mut *load(isa, true, 2), bits(&mut *load(isa, false, 1), &[(9, vec![])]));
        assert!(bits(adapted, &[(9, vec![])]) == plain, "{isa}");
        let mixed = bits(adapted, &[(9, vec![0.0, -0.0, 0.0]), (9, vec![0.0, 0.0, 1.0])]);
        assert!(mixed[..plain.len()] == plain && mixed[plain.len()..] != plain, "{isa}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn batch_mates_and_their_adapters_change_no_bit(
        sequences in prop::collection::vec(
            (prop_oneof![1..4usize, 1..100usize], prop::collection::vec(prop_oneof![Just(0f32), -2f32..2.0], 0..4)),
            2..6,
        ),
        threads in 1..4usize,
    ) {
        for isa in Isa::available() {
            let backend = &mut *load(isa, true, 1);
            let alone = Vec::from_iter(sequences.chunks(1).flat_map(|sequence| bits(backend, sequence)));
            prop_assert!(bits(&mut *load(isa, true, threads), &sequences) == alone, "{isa}");
        }
    }
}
