//! Sizes past the 128 MiB that is all that lavapipe, and many phones, can bind, and the largest heads of real models.

use std::future::poll_fn;

use chaski_devices::{Gpu, Options};
use chaski_gguf::{BlockType, Tensor};
use chaski_graph::cases::{Case, Random};
use chaski_graph::{
    Activation, Attention, Batch, Builder, CacheTypes, Experts, Linear, OpKind, Routing, Share, Stack, Value,
};
use pollster::block_on;

use crate::{assert_pass, on_each_api, under_test};

on_each_api!(a_table_and_logits_of_over_128_mib_are_right, experts_of_over_128_mib_and_the_largest_heads_are_right);

fn a_table_and_logits_of_over_128_mib_are_right(gpu: &'static Gpu) {
    // Row `i` of the table is zero but for the value `i` in column `i % WIDTH`, so each product is one of two numbers.
    const WIDTH: usize = 32;
    let (vocab, rows) = (1_100_003, 33);
    let mut values = vec![0.0; vocab * WIDTH];
    (0..vocab).for_each(|row| values[row * WIDTH + row % WIDTH] = row as f32);
    let (g, table) = (Builder::default(), Tensor::of_values("table", &[WIDTH, vocab], &values));
    let logits = g.linear(g.embed(table.clone()), Linear { weight: table, bias: None });
    let options = Options::default();
    let mut backend = block_on(gpu.load(&g.finish([logits]), options)).unwrap();

    let (mut batch, tokens) =
        (Batch::default(), Vec::from_iter((0..rows).map(|row| (vocab - 1 - row * 33_333) as u32)));
    batch.push(Share { tokens: &tokens, ..Share::default() });
    backend.submit(&batch).unwrap();
    block_on(poll_fn(|context| backend.poll_done(context))).unwrap();
    let found = backend.outputs().embeddings;
    assert_eq!(found.len(), rows * vocab);
    for (token, row) in tokens.iter().map(|&token| token as usize).zip(found.chunks(vocab)) {
        let expected = |other: usize| if other % WIDTH == token % WIDTH { other as f32 * token as f32 } else { 0.0 };
        assert_eq!((0..vocab).find(|&other| row[other] != expected(other)), None, "token {token}");
    }
}

fn experts_of_over_128_mib_and_the_largest_heads_are_right(gpu: &'static Gpu) {
    // The first step has enough rows to be sorted by expert.
    let experts = case(OpKind::Experts, [36, 1], |g, random| {
        let stack = Stack::new(random.matrix(BlockType::F32, 130 * 512, 512), 130);
        let [gate, up, down] = [(); 3].map(|()| stack.clone());
        let route = g.route(input(g, random, 130), Routing::softmax(130, 8));
        g.experts(
            input(g, random, 512),
            route,
            Experts { gate, up, down, activation: Activation::Silu, limit: None, gate_scales: None },
        )
    });
    let latent = case(OpKind::Attention, [9, 1], |g, random| {
        let [q, k] = [128 * 576, 576].map(|width| input(g, random, width));
        g.attention(q, k, k, Attention { is_latent: true, ..Attention::causal(128, 1, 576, 512) })
    });
    let wide = case(OpKind::Attention, [36, 1], |g, random| {
        let [q, k, v] = [16, 2, 2].map(|heads| input(g, random, heads * 512));
        g.attention(q, k, v, Attention::causal(16, 2, 512, 512))
    });
    assert_pass(&[experts, latent, wide], under_test(gpu));
}

/// A value for each token of a [`case`].
fn input(g: &Builder, random: &mut Random, width: usize) -> Value {
    g.embed(random.matrix(BlockType::F32, 37, width))
}

/// One sequence, in two steps of these lengths.
fn case(op: OpKind, [first, second]: [usize; 2], build: impl FnOnce(&Builder, &mut Random) -> Value) -> Case {
    let g = Builder::default();
    let result = build(&g, &mut Random::new(7));
    let batches = [0..first, first..first + second].map(|indices| {
        let (mut batch, tokens) = (Batch::default(), &Vec::from_iter(indices.clone().map(|index| index as u32)));
        batch.push(Share { tokens, past: indices.start, pages: &[1, 0], ..Share::default() });
        batch
    });
    let (name, graph, cache_types) = (format!("{first} rows"), g.finish([result]), CacheTypes::default());
    Case { op, name, graph, cache_types, batches: batches.into(), page_copies: vec![], tolerance: 2e-5 }
}
