//! Times the kernels through graphs of one op. An element is one multiply-add, but for one row it is a byte of weights.
//!
//! `CHASKI_CPU` chooses the instruction set.

use chaski_cpu::{Isa, Options};
use chaski_gguf::BlockType;
use chaski_graph::cases::Random;
use chaski_graph::{Attention, Backend, Batch, Builder, Linear, Output, PAGE_LEN, Reach, Share, Token, Value};
use criterion::{Criterion, Throughput};

const THREADS: usize = 2;
const WIDTH: usize = 2048;
const MOST_ROWS: usize = 512;

/// A back end for `layers` layers over one input, of which only the last is read out.
fn load(layers: usize, mut layer: impl FnMut(&Builder, &mut Random, Value) -> Value) -> Box<dyn Backend> {
    let (g, random) = (Builder::default(), &mut Random::new(0));
    let x = g.embed(random.matrix(BlockType::F32, 1, WIDTH));
    let results = Vec::from_iter((0..layers).map(|_| layer(&g, random, x)));
    let logits = g.gather_wanting(g.gather_outputs(results[layers - 1]), Output::Logits);
    let options = Options::with_threads(THREADS).expect("threads can be started");
    Isa::from_env().and_then(|isa| isa.load(&g.finish([logits]), options)).expect("the graph loads")
}

fn batch(past: usize, rows: usize) -> Batch {
    let (tokens, pages) = (vec![0 as Token; rows], Vec::from_iter(0..(past + rows).div_ceil(PAGE_LEN)));
    let mut batch = Batch::default();
    batch.push(Share { tokens: &tokens, past, pages: &pages, outputs: rows - 1..rows, ..Share::default() });
    batch
}

/// With few rows the weights must come from memory, so there are more of them than a cache holds.
fn projections(criterion: &mut Criterion) {
    for (rows, layers, outputs) in [(1, 3, 32768), (2, 3, 32768), (8, 3, 32768), (MOST_ROWS, 1, 4096)] {
        let mut group = criterion.benchmark_group(format!("linear/{rows}"));
        for block_type in BlockType::ALL {
            let (weights, batch, mut backend) = (layers * outputs * WIDTH, batch(0, rows), None);
            group.throughput(match rows {
                1 => Throughput::BytesDecimal(block_type.bytes_for(weights) as u64),
                _ => Throughput::Elements((rows * weights) as u64),
            });
            group.bench_function(block_type.to_string(), |bencher| {
                let backend = backend.get_or_insert_with(|| {
                    load(layers, |g, random, x| {
                        g.linear(x, Linear { weight: random.matrix(block_type, outputs, WIDTH), bias: None })
                    })
                });
                bencher.iter(|| backend.submit(&batch).expect("the step runs"));
            });
        }
    }
}

/// With the heads of a 1B Llama.
fn attention(criterion: &mut Criterion) {
    let causal = Attention::causal(32, 8, 64, 64);
    let two_way = Attention { reach: Reach::Sequence, ..Attention::causal(32, 32, 64, 64) };
    let mut group = criterion.benchmark_group("attention");
    for (name, attention, layers, past, rows) in [
        ("prefill", causal, 1, 0, MOST_ROWS),
        ("prefill at 4096", causal, 1, 4096, MOST_ROWS),
        ("decode at 4096", causal, 16, 4096, 1),
        ("two-way", two_way, 1, 0, 1024),
    ] {
        let seen = if attention.reach.is_cached() { past + rows.div_ceil(2) } else { rows };
        let (timed, mut backend) = (batch(past, rows), None);
        group.throughput(Throughput::Elements((layers * rows * seen * 2 * WIDTH) as u64));
        group.bench_function(name, |bencher| {
            let backend = backend.get_or_insert_with(|| {
                let mut backend = load(layers, |g, random, x| {
                    let shared = g.embed(random.matrix(BlockType::F32, 1, attention.kv_heads * attention.key_len));
                    // Rows that nothing reads would not be computed.
                    g.add(x, g.attention(x, shared, shared, attention))
                });
                (0..past).step_by(MOST_ROWS).for_each(|past| backend.submit(&batch(past, MOST_ROWS)).expect("it runs"));
                backend
            });
            bencher.iter(|| backend.submit(&timed).expect("the step runs"));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    projections(&mut criterion);
    attention(&mut criterion);
    criterion.final_summary();
}
