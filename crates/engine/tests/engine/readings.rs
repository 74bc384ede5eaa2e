//! Embeddings and scores.

use chaski_engine::{Limits, Readout, Task};

use crate::hashing::*;

#[test]
fn each_readout_takes_its_rows_of_a_text_in_chunks() {
    let (mut rig, tokens) = (Rig::new(Limits { batch_len: 16, ..LIMITS }), text(70, 0));
    let rows = Vec::from_iter((1..=70).map(|len| output_after::<WIDTH>(&tokens[..len])));
    let mut vector = |readout| rig.run(reading(&tokens, readout)).vector.unwrap();
    assert_eq!(vector(Readout::Last), rows[69]);
    assert_eq!(vector(Readout::First), rows[0]);
    assert_eq!(vector(Readout::Each), rows.concat());
    let logits = output_after::<VOCAB>(&tokens);
    assert_eq!(vector(Readout::Logits(vec![5, 2])), [logits[5], logits[2]]);
    for (column, mean) in vector(Readout::Mean).into_iter().enumerate() {
        assert!((mean - rows.iter().map(|row| row[column]).sum::<f32>() / 70.0).abs() < 1e-5);
    }
}

#[test]
fn many_inputs_share_a_batch_however_few_replies_may_run() {
    for is_encoder in [false, true] {
        let mut rig = Rig::new(Limits { is_encoder, parallel: 1, batch_len: 100, ..LIMITS });
        rig.engine.add_all((0..40).map(|seed| Task::from(reading(&text(10, seed), Readout::Mean))).collect()).unwrap();
        assert_eq!(rig.finish(), 4);
    }
}

#[test]
fn an_encoder_takes_a_text_whole_even_if_it_is_longer_than_a_batch() {
    let mut rig = Rig::new(Limits { is_encoder: true, batch_len: 16, ..LIMITS });
    let texts = [5, 150, 7, 9, 16].map(|len| text(len, len));
    let ids = texts.each_ref().map(|tokens| rig.add(reading(tokens, Readout::Last)));
    assert_eq!(rig.finish(), 4);
    for (id, tokens) in ids.iter().zip(texts) {
        assert_eq!(rig.outcomes[id].vector.as_ref().unwrap(), &encoded(&tokens, tokens.len() - 1));
    }
}
