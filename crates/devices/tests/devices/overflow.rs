//! A request chooses its adapters' scales, and so can make its own values overflow. That must reach no other.

use chaski_devices::{Gpu, Options};
use chaski_gguf::BlockType::F32;
use chaski_graph::cases::Random;
use chaski_graph::{Attention, Backend, Batch, Builder, CacheType, CacheTypes, Graph, Linear, PAGE_LEN, Share, Update};
use chaski_openvino::Mode;
use pollster::block_on;

use crate::{on_each_api, on_openvino, step};

const WIDTH: usize = 32;
const CACHE_LEN: usize = 3 * PAGE_LEN;

on_each_api!(an_overflow_stays_in_its_sequence);

fn an_overflow_stays_in_its_sequence(gpu: &'static Gpu) {
    assert_contained(|graph, cache_types| {
        block_on(gpu.load(graph, Options { cache_types, cache_len: CACHE_LEN, ..Options::default() })).unwrap()
    });
}

#[test]
fn an_overflow_stays_in_its_sequence_on_the_cpu() {
    assert_contained(crate::on_cpu);
}

#[test]
#[ignore = "needs OpenVINO"]
fn an_overflow_stays_in_its_sequence_on_openvino() {
    for mode in [Mode::Dynamic, Mode::Static] {
        assert_contained(|graph, cache_types| on_openvino(mode, graph, cache_types, CACHE_LEN));
    }
}

fn assert_contained(load: impl Fn(&Graph, CacheTypes) -> Box<dyn Backend>) {
    let (g, random) = (Builder::default(), &mut Random::new(4));
    let mut matrix = |rows, width| random.matrix(F32, rows, width);
    let x = g.linear(g.embed(matrix(1, WIDTH)), Linear { weight: matrix(WIDTH, WIDTH), bias: None });
    g.adapt(x, Update { adapter: 0, down: matrix(8, WIDTH), up: matrix(WIDTH, 8), factor: 100.0 });
    let x = g.gather_outputs(g.attention(x, x, x, Attention::causal(1, 1, WIDTH, WIDTH)));
    let graph = g.finish([x]);

    for &cache_type in CacheType::ALL {
        // A plain sequence beside the other, and then one in the page that the other has left.
        let plain_rows = |scale: f32| {
            let backend = &mut *load(&graph, CacheTypes { keys: cache_type, values: cache_type });
            let [mut beside, mut after] = [Batch::default(), Batch::default()];
            beside.push(Share { tokens: &[0; 3], pages: &[0], outputs: 0..3, ..Share::default() });
            beside.push(Share { tokens: &[0; PAGE_LEN], pages: &[1], adapters: &[scale], ..Share::default() });
            after.push(Share { tokens: &[0; 2], pages: &[1], outputs: 0..2, ..Share::default() });
            [beside, after].map(|batch| step(backend, &batch))
        };
        assert_eq!(plain_rows(f32::MAX), plain_rows(1.0), "{cache_type}");
    }
}
