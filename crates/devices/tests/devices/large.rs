//! Sizes past the 128 MiB that is all that lavapipe, and many phones, can bind.

use std::future::poll_fn;

use chaski_devices::{Gpu, Options};
use chaski_gguf::Tensor;
use chaski_graph::{Batch, Builder, Linear, Share};
use pollster::block_on;

use crate::on_each_api;

on_each_api!(a_table_and_logits_of_over_128_mib_are_right);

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
