//! The ops with a state, a row at a time.

use super::{Pages, Row, activate, dot, sigmoid};
use crate::{Batch, Conv, Delta, PageKind, Value};

/// Takes each sequence's state, or `start`, through a `step` for each of its rows.
pub fn scan(
    batch: &Batch,
    pages: &mut Pages,
    node: Value,
    start: Vec<Row>,
    step: impl Fn(&mut Vec<Row>, usize) -> Row,
) -> Vec<Row> {
    let mut result = Vec::new();
    for sequence in batch.sequences() {
        let held = || &pages[&(PageKind::State, sequence.state)][&(node, 0)];
        let mut state = if sequence.past == 0 { &start } else { held() }.clone();
        let mut store =
            |page, state: &[Row]| pages.entry((PageKind::State, page)).or_default().insert((node, 0), state.to_vec());
        for row in sequence.rows.clone() {
            result.push(step(&mut state, row));
            if let Some(snapshot) =
                batch.snapshots(sequence).iter().find(|snapshot| snapshot.len == sequence.index_of(row) + 1)
            {
                store(snapshot.page, &state);
            }
        }
        store(sequence.state, &state);
    }
    result
}

/// The state is the rows before `x`.
pub fn convolve(conv: &Conv, state: &mut Vec<Row>, x: &Row) -> Row {
    state.push(x.clone());
    let column = |(column, kernel): (usize, &[f32])| {
        let sum = state.iter().zip(kernel).map(|(row, &weight)| row[column] * f64::from(weight)).sum();
        conv.activation.map_or(sum, |activation| activate(activation, sum))
    };
    let result = conv.weights.chunks(conv.taps).enumerate().map(column).collect();
    state.remove(0);
    result
}

/// The state has a row as long as a key for each value.
pub fn correct(delta: &Delta, state: &mut [Row], [qkv, decays, rates]: [&Row; 3]) -> Row {
    let Delta { key_heads, key_len, value_len, epsilon, .. } = *delta;
    let unit = |head: usize| {
        let head = &qkv[head * key_len..][..key_len];
        let length = (dot(head, head) + f64::from(epsilon)).sqrt();
        Row::from_iter(head.iter().map(|x| x / length))
    };
    let mut result = Row::new();
    for (head, matrix) in state.chunks_mut(value_len).enumerate() {
        let (query, key) = (unit(head % key_heads), unit(key_heads + head % key_heads));
        let decay = decays[head] + f64::from(delta.decay_biases[head]);
        let softplus = decay.max(0.0) + (-decay.abs()).exp().ln_1p();
        let kept = (f64::from(delta.decay_factors[head]) * softplus).exp();
        for (memory, value) in matrix.iter_mut().zip(&qkv[2 * key_heads * key_len + head * value_len..]) {
            let correction = sigmoid(rates[head]) * (value - kept * dot(memory, &key));
            memory.iter_mut().zip(&key).for_each(|(x, key)| *x = kept * *x + key * correction);
            result.push(dot(memory, &query) / (key_len as f64).sqrt());
        }
    }
    result
}
