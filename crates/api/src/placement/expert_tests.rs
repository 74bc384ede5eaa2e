//! Where the experts of a model go.

use chaski_gguf::BlockType::F32;
use chaski_graph::cases::Random;
use chaski_graph::{Activation, Attention, Batch, Builder, Experts, Linear, Routing, Share, Stack};
use pollster::block_on;

use super::mock::Mock;
use super::tests::alone;
use super::*;

const MIB: u64 = 1 << 20;
const WIDTH: usize = 512;

/// Four layers, each with 1 MiB of attention and 6 MiB of experts.
fn mixture() -> Graph {
    let (g, mut random) = (Builder::default(), Random::new(1));
    let x = (0..4).fold(g.embed(random.matrix(F32, 2, WIDTH)), |x, _| {
        let h = g.linear(x, Linear { weight: random.matrix(F32, WIDTH, WIDTH), bias: None });
        let x = g.add(x, g.attention(h, h, h, Attention::causal(4, 4, 128, 128)));
        let logits = g.linear(x, Linear { weight: random.matrix(F32, 8, WIDTH), bias: None });
        let [gate, up, down] = [(128, WIDTH), (128, WIDTH), (WIDTH, 128)]
            .map(|(outputs, inputs)| Stack::new(random.matrix(F32, 8 * outputs, inputs), 8));
        let experts = Experts { gate, up, down, activation: Activation::Silu, limit: None, gate_scales: None };
        g.add(x, g.experts(x, g.route(logits, Routing::softmax(8, 2)), experts))
    });
    g.finish([x])
}

/// What the device is called, the MiB that it holds, and the submissions of a step.
fn outcome(mock: Mock, layers: Layers, cpu_expert_layers: usize) -> (String, u64, usize) {
    let limits = Limits { vocab_size: 2, context_len: 32, batch_len: 1, parallel: 1, ..Limits::default() };
    let model = &mixture();
    let graphs = Graphs { weight_bytes: 28 * MIB, ..alone(model, limits) };
    let offload = Offload { layers: Some(layers), cpu_expert_layers, ..Offload::default() };
    let options = LoadOptions { offload, threads: 1, cache_memory: CacheMemory::OneContext, ..LoadOptions::default() };
    let Placed { mut backend, device, .. } =
        block_on(Placer::new(graphs, &options).unwrap().place(Some((&mock.gpu(), offload)))).unwrap();

    let (mut batch, loaded) = (Batch::default(), mock.counts());
    batch.push(Share { tokens: &[1], pages: &[0], ..Share::default() });
    backend.submit(&batch).unwrap();
    block_on(std::future::poll_fn(|context| backend.poll_done(context))).unwrap();
    let submissions = mock.counts().submissions - loaded.submissions;
    (device.replace("webgpu:0 (Mock)", ""), loaded.held_bytes / MIB, submissions)
}

fn without(layers: usize) -> String {
    format!(", without the experts of {layers} of its layers")
}

#[test]
fn the_experts_of_the_first_layers_stay_on_the_cpu_if_that_is_asked() {
    let ample = || Mock::new(None);
    assert_eq!(outcome(ample(), Layers::Fitting, 0), (String::new(), 28, 1));
    assert_eq!(outcome(ample(), Layers::Fitting, 1), (without(1), 22, 2));
    assert_eq!(outcome(ample(), Layers::Count(99), usize::MAX), (without(4), 4, 5));
    assert_eq!(outcome(ample(), Layers::Count(2), 3), (format!(" for 2 of 4 layers{}", without(1)), 8, 2));
}

#[test]
fn on_the_cpu_weights_give_way_only_to_a_cache_that_is_asked_for() {
    let limits = Limits { vocab_size: 2, context_len: 384, batch_len: 1, parallel: 1, ..Limits::default() };
    let model = &mixture();
    let reserved = |cache_memory, is_context_chosen| {
        let graphs = Graphs { is_context_chosen, ..alone(model, limits) };
        let options = LoadOptions { threads: 1, cache_memory, ..LoadOptions::default() };
        Placer::new(graphs, &options).unwrap().reserved_bytes()
    };
    // The context takes 3 MiB, and a cache gets three quarters of what is free.
    assert_eq!([true, false].map(|is_chosen| reserved(CacheMemory::Within(1 << 30), is_chosen)), [4 * MIB, 0]);
    assert_eq!([CacheMemory::Bytes(5), CacheMemory::OneContext].map(|memory| reserved(memory, true)), [5, 0]);
}

#[test]
fn experts_leave_a_full_gpu_before_layers_do() {
    let having = |mebibytes: u64| Mock::new(Some((256 + mebibytes) * MIB));
    assert_eq!(outcome(having(29), Layers::Fitting, 0), (String::new(), 28, 1));
    assert_eq!(outcome(having(20), Layers::Fitting, 1), (without(2), 16, 3));
    assert_eq!(outcome(having(3), Layers::Fitting, 0), (format!(" for 2 of 4 layers{}", without(2)), 2, 3));
    let overstated = Mock { capacity: 20 * MIB, ..Mock::new(None) };
    assert_eq!(outcome(overstated, Layers::Fitting, 0), (without(2), 16, 3));
}
