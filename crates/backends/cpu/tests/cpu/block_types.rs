//! What holds for a matrix of every block type.

use chaski_cpu::{Isa, Options};
use chaski_gguf::BlockType;
use chaski_graph::cases::Random;
use chaski_graph::{Batch, Builder, Graph, Linear, Output, Share, Token, Value};

const ROWS: usize = 41;
const WIDTH: usize = 512;

fn graph(last: impl FnOnce(&Builder) -> Value) -> Graph {
    let g = Builder::default();
    let logits = g.gather_wanting(g.gather_outputs(last(&g)), Output::Logits);
    g.finish([logits])
}

/// The bits of every token's output, in steps of so many rows.
fn outputs(isa: Isa, graph: &Graph, step: usize) -> Vec<u32> {
    let (mut backend, mut bits) = (isa.load(graph, Options::with_threads(1).unwrap()).unwrap(), Vec::new());
    for tokens in Vec::from_iter(0..ROWS as Token).chunks(step) {
        let mut batch = Batch::default();
        batch.push(Share { tokens, outputs: 0..tokens.len(), ..Share::default() });
        backend.submit(&batch).unwrap();
        bits.extend(backend.outputs().logits.iter().map(|value| value.to_bits()));
    }
    bits
}

#[test]
fn repacking_loses_nothing() {
    for block_type in BlockType::ALL {
        let table = Random::new(0).matrix(block_type, ROWS, WIDTH);
        let expected = Vec::from_iter(table.dequantize().unwrap().into_iter().map(f32::to_bits));
        let graph = graph(|g| g.embed(table));
        for isa in Isa::available() {
            assert!(outputs(isa, &graph, ROWS) == expected, "{block_type} with {isa}");
        }
    }
}

#[test]
fn a_rows_products_do_not_depend_on_the_other_rows() {
    for block_type in BlockType::ALL {
        let random = &mut Random::new(0);
        let (table, weight) = (random.matrix(BlockType::F32, ROWS, WIDTH), random.matrix(block_type, 35, WIDTH));
        let graph = graph(|g| g.linear(g.embed(table), Linear { weight, bias: None }));
        for isa in Isa::available() {
            let alone = outputs(isa, &graph, 1);
            for step in [2, 7, ROWS] {
                assert!(outputs(isa, &graph, step) == alone, "{block_type} with {isa}, {step} rows");
            }
        }
    }
}
