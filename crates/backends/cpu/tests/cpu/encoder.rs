//! An encoder's bits for a text do not depend on what shares its batch.

use std::sync::LazyLock;

use chaski_cpu::{Isa, Options, page_bytes};
use chaski_gguf::BlockType;
use chaski_graph::cases::Random;
use chaski_graph::{
    Attention, Backend, Batch, Builder, CacheTypes, Graph, Linear, Lookup, Norm, Output, Reach, Share, Token, Unary,
};
use proptest::prelude::*;

const WIDTH: usize = 96;
const POSITIONS: usize = 300;

/// Two layers of BERT's shape, which only embed.
static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let (g, random) = (Builder::default(), &mut Random::new(2));
    let [tokens, types, positions] = [(Lookup::Token, 45), (Lookup::TokenType, 2), (Lookup::Position, POSITIONS)]
        .map(|(by, rows)| g.embed_by(by, random.matrix(BlockType::F16, rows, WIDTH)));
    let norm = |x| g.layer_norm(x, Norm { weight: vec![0.3; WIDTH], bias: Some(vec![0.1; WIDTH]), epsilon: 1e-12 });
    let mut x = norm(g.add(g.add(tokens, types), positions));
    for block_type in [BlockType::F16, BlockType::Q8_0] {
        let mut linear = |x| g.linear(x, Linear { weight: random.matrix(block_type, WIDTH, WIDTH), bias: None });
        let attention = Attention { reach: Reach::Sequence, ..Attention::causal(2, 2, 48, 48) };
        let attended = g.attention(linear(x), linear(x), linear(x), attention);
        x = norm(g.add(x, linear(attended)));
        let hidden = g.unary(linear(x), Unary::ExactGelu);
        x = norm(g.add(x, linear(hidden)));
    }
    let embeddings = g.gather_wanting(g.gather_outputs(x), Output::Embeddings);
    g.finish([embeddings])
});

fn embed(backend: &mut dyn Backend, texts: &[Vec<Token>]) -> chaski_graph::Result<Vec<u32>> {
    let mut batch = Batch::default();
    for tokens in texts {
        let (outputs, second_text) = (0..tokens.len(), Some(tokens.len() / 2));
        batch.push(Share { tokens, outputs, wants: Output::Embeddings, second_text, ..Share::default() });
    }
    backend.submit(&batch)?;
    let outputs = backend.outputs();
    assert!(outputs.logits.is_empty() && outputs.embeddings.iter().all(|value| value.is_finite()));
    assert_eq!(outputs.embeddings.len(), batch.tokens().len() * WIDTH);
    Ok(outputs.embeddings.iter().map(|value| value.to_bits()).collect())
}

#[test]
fn nothing_is_cached() {
    assert_eq!(page_bytes(&GRAPH, CacheTypes::default()), [0; 3]);
}

#[test]
fn a_text_past_a_table_is_an_error_that_harms_no_other() {
    let backend = &mut *Isa::available()[0].load(&GRAPH, Options::with_threads(2).unwrap()).unwrap();
    assert_eq!(GRAPH.position_limit(), Some(POSITIONS));
    let longest = embed(backend, &[vec![1; POSITIONS]]).unwrap();
    for (text, cause) in [(vec![1; POSITIONS + 1], "300 positions"), (vec![45], "no token 45")] {
        let error = embed(backend, &[text]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(embed(backend, &[vec![1; POSITIONS]]).unwrap() == longest);
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn a_text_has_the_same_bits_in_any_company(
        texts in prop::collection::vec(
            prop_oneof![prop::collection::vec(0..45u32, 1..20), prop::collection::vec(0..45u32, 20..=POSITIONS)],
            2..9,
        ),
        threads in 1..5usize,
    ) {
        for isa in Isa::available() {
            let load = |threads| isa.load(&GRAPH, Options::with_threads(threads).unwrap()).unwrap();
            let alone = Vec::from_iter(texts.chunks(1).flat_map(|text| embed(&mut *load(1), text).unwrap()));
            prop_assert!(embed(&mut *load(threads), &texts).unwrap() == alone, "{isa}");
        }
    }
}
