//! The definition of every op, in the plainest code and in f64. It is far too slow for real models.

use std::collections::HashMap;

use chaski_gguf::Tensor;
use half::f16;

use crate::{
    Activation, Attention, Backend, Batch, CacheType, CacheTypes, Graph, Norm, NormKind, Op, Output, Outputs, PAGE_LEN,
    PageId, Pairing, Part, Position, Result, Rope, Rows, Unary, Update, Value,
};

type Row = Vec<f64>;
/// A token's key and value for each attention node and slot.
type Page = HashMap<(Value, usize), [Row; 2]>;

/// The reference back end.
pub struct Interpreter {
    graph: Graph,
    cache_types: CacheTypes,
    pages: HashMap<PageId, Page>,
    /// The rows of each node that has run in this step.
    values: Vec<Vec<Row>>,
    logits: Vec<f32>,
    embeddings: Vec<f32>,
}

impl Interpreter {
    /// A back end for `graph`, with an empty cache.
    pub fn new(graph: Graph, cache_types: CacheTypes) -> Self {
        Self { graph, cache_types, pages: HashMap::new(), values: vec![], logits: vec![], embeddings: vec![] }
    }
}

impl Backend for Interpreter {
    fn submit_part(&mut self, batch: &Batch, Part { nodes, .. }: &Part) -> Result<()> {
        let values = &mut self.values;
        values.truncate(nodes.start);
        for (value, node) in self.graph.nodes().take(nodes.end).skip(nodes.start) {
            let rows = |value: &Value| &values[value.index()];
            let runs = |x| {
                let Rows::Merged(count) = node.rows else { unreachable!("the op merges rows") };
                rows(x).chunks_exact(count)
            };
            let pairwise = |a, b, function: &dyn Fn(f64, f64) -> f64| {
                let row = |(a, b): (&Row, &Row)| a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect();
                rows(a).iter().zip(rows(b)).map(row).collect()
            };
            let result = match &node.op {
                Op::Embed { table, by } => {
                    let row = |row| {
                        let index = batch.look_up(*by, row, table.rows())?;
                        Ok(widen(&table.dequantize_rows(index..index + 1)?))
                    };
                    (0..batch.count(Rows::All)).map(row).collect::<Result<_>>()?
                }
                Op::Input { first } => {
                    (0..batch.count(Rows::Given)).map(|row| widen(&batch.given(row)[*first..][..node.width])).collect()
                }
                Op::ScatterRows { x, rest } => {
                    let row = |row| match (batch.given_row(row), rest) {
                        (Some(given), _) => rows(x)[given].clone(),
                        (None, Some(rest)) => rows(rest)[row].clone(),
                        (None, None) => vec![0.0; node.width],
                    };
                    (0..batch.count(Rows::All)).map(row).collect()
                }
                Op::Regroup { x } => runs(x).map(<[Row]>::concat).collect(),
                Op::Pool { x } => runs(x).map(mean).collect(),
                Op::Concat { a, b } => rows(a).iter().zip(rows(b)).map(|(a, b)| [&a[..], b].concat()).collect(),
                Op::GatherRows { x } => batch.picks(node.rows).iter().map(|&row| rows(x)[row].clone()).collect(),
                Op::Linear { x, linear, updates } => {
                    let mut result = project(rows(x), &linear.weight, linear.bias.as_deref())?;
                    for update in updates {
                        adapt(&mut result, rows(x), update, batch.scales(node.rows, update.adapter))?;
                    }
                    result
                }
                Op::Norm { x, kind, norm } => rows(x).iter().map(|row| normalize(row, *kind, norm)).collect(),
                Op::Unary { x, function } => pairwise(x, x, &|x, _| apply(*function, x)),
                Op::Add { a, b } => pairwise(a, b, &|a, b| a + b),
                Op::Glu { gate, up, activation } => pairwise(gate, up, &|gate, up| activate(*activation, gate) * up),
                Op::Rope { x, rope } => {
                    rows(x).iter().zip(batch.positions()).map(|(row, position)| rotate(row, rope, position)).collect()
                }
                Op::Attention { q, k, v, attention } if attention.reach.is_cached() => {
                    let mut result = Vec::new();
                    for sequence in batch.sequences() {
                        let page = |index: usize| batch.pages(sequence)[index / PAGE_LEN];
                        for (row, index) in sequence.entries(attention.reach) {
                            let entry = [
                                as_cached(&rows(k)[row], attention.key_len, self.cache_types.keys),
                                as_cached(&rows(v)[row], attention.value_len, self.cache_types.values),
                            ];
                            self.pages.entry(page(index)).or_default().insert((value, index % PAGE_LEN), entry);
                        }
                        for row in sequence.rows.clone() {
                            let seen = batch.visible(attention, sequence, row);
                            let seen = Vec::from_iter(seen.map(|i| &self.pages[&page(i)][&(value, i % PAGE_LEN)]));
                            result.push(attend(&rows(q)[row], &seen, attention));
                        }
                    }
                    result
                }
                Op::Attention { q, k, v, attention } => {
                    let entries = Vec::from_iter(rows(k).iter().zip(rows(v)).map(|(k, v)| [k.clone(), v.clone()]));
                    let mut result = Vec::new();
                    for sequence in batch.sequences() {
                        for row in sequence.rows.clone() {
                            let seen = &entries[sequence.rows.start..][batch.visible(attention, sequence, row)];
                            result.push(attend(&rows(q)[row], &Vec::from_iter(seen), attention));
                        }
                    }
                    result
                }
            };
            values.push(result);
        }
        [self.logits, self.embeddings] = [Output::Logits, Output::Embeddings].map(|output| {
            let rows = self.graph.output(output).and_then(|value| values.get(value.index()));
            rows.into_iter().flatten().flatten().map(|&x| x as f32).collect()
        });
        if let Some(logits) = self.graph.output(Output::Logits) {
            let rows = self.logits.chunks_mut(self.graph[logits].width).zip(batch.best());
            rows.for_each(|(row, best)| keep_best(row, best.unwrap_or(usize::MAX)));
        }
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        Outputs { logits: &mut self.logits, embeddings: &mut self.embeddings }
    }

    fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        self.pages.insert(to, self.pages[&from].clone());
        Ok(())
    }
}

fn widen(values: &[f32]) -> Row {
    values.iter().map(|&x| x.into()).collect()
}

fn keep_best(logits: &mut [f32], count: usize) {
    let rank = |index: usize| Some(logits[index]).filter(|logit| !logit.is_nan());
    let mut order = Vec::from_iter(0..logits.len());
    order.sort_by(|&a, &b| rank(b).partial_cmp(&rank(a)).expect("neither is NaN"));
    order.into_iter().skip(count).for_each(|index| logits[index] = f32::NEG_INFINITY);
}

/// What comes back when a row of heads is stored in the cache.
fn as_cached(row: &Row, head_len: usize, cache_type: CacheType) -> Row {
    let block_type = cache_type.block_type();
    let limit = if cache_type == CacheType::F16 { f16::MAX.into() } else { f32::INFINITY };
    let round = |head: &[f64]| {
        let mut values = Vec::from_iter(head.iter().map(|&x| (x as f32).clamp(-limit, limit)));
        cache_type.rotate(&mut values);
        values.resize(head_len.next_multiple_of(block_type.block_len()), 0.0);
        let mut bytes = vec![0; block_type.bytes_for(values.len())];
        block_type.quantize(&values, &mut bytes);
        block_type.dequantize(&bytes, &mut values);
        cache_type.rotate(&mut values[..head_len]);
        widen(&values[..head_len])
    };
    row.chunks(head_len).flat_map(round).collect()
}

fn mean(rows: &[Row]) -> Row {
    (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn project(rows: &[Row], weight: &Tensor, bias: Option<&[f32]>) -> Result<Vec<Row>> {
    let weights = widen(&weight.dequantize()?);
    let bias = |output: usize| bias.map_or(0.0, |bias| f64::from(bias[output]));
    let project = |row: &Row| weights.chunks(row.len()).enumerate().map(|(i, w)| dot(w, row) + bias(i)).collect();
    Ok(rows.iter().map(project).collect())
}

fn adapt(results: &mut [Row], rows: &[Row], update: &Update, scales: impl Iterator<Item = f32>) -> Result<()> {
    let changes = project(&project(rows, &update.down, None)?, &update.up, None)?;
    for ((result, change), scale) in results.iter_mut().zip(changes).zip(scales).filter(|(_, scale)| *scale != 0.0) {
        result.iter_mut().zip(change).for_each(|(x, change)| *x += f64::from(scale * update.factor) * change);
    }
    Ok(())
}

fn normalize(row: &Row, kind: NormKind, Norm { weight, bias, epsilon }: &Norm) -> Row {
    let len = weight.len();
    let bias = |i: usize| bias.as_ref().map_or(0.0, |bias| f64::from(bias[i]));
    let groups = row.chunks(len).flat_map(|group| {
        let mean = if kind == NormKind::Layer { group.iter().sum::<f64>() / len as f64 } else { 0.0 };
        let group: Row = group.iter().map(|x| x - mean).collect();
        let rms = (dot(&group, &group) / len as f64 + f64::from(*epsilon)).sqrt();
        (0..len).map(move |i| group[i] / rms * f64::from(weight[i]) + bias(i))
    });
    groups.collect()
}

fn apply(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Scale(factor) => x * f64::from(factor),
        Unary::SoftCap(cap) => f64::from(cap) * (x / f64::from(cap)).tanh(),
        Unary::ExactGelu => 0.5 * x * (1.0 + libm::erf(x / std::f64::consts::SQRT_2)),
        Unary::Activation(activation) => activate(activation, x),
    }
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => 0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Activation::QuickGelu => x / (1.0 + (-1.702 * x).exp()),
    }
}

fn rotate(row: &Row, rope: &Rope, position: &Position) -> Row {
    let mut row = row.clone();
    for head in row.chunks_mut(rope.head_len) {
        for (pair, rotation) in rope.rotations.iter().enumerate() {
            let (i, j) = match rope.pairing {
                Pairing::Adjacent => (2 * pair, 2 * pair + 1),
                Pairing::Halves => (pair, pair + rope.rotations.len()),
            };
            // The angle is rounded to f32, as it is when the models are trained.
            let (sin, cos) = f64::from(position[rotation.axis] as f32 * rotation.frequency).sin_cos();
            let [x, y] = [head[i], head[j]].map(|value| value * f64::from(rope.magnitude));
            (head[i], head[j]) = (x * cos - y * sin, x * sin + y * cos);
        }
    }
    row
}

fn attend(queries: &Row, seen: &[&[Row; 2]], attention: &Attention) -> Row {
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *attention;
    let mut result = Row::new();
    for (head, query) in queries.chunks(key_len).enumerate() {
        let kv_head = head / (heads / kv_heads);
        let scores: Row =
            seen.iter().map(|[keys, _]| dot(query, &keys[kv_head * key_len..]) * f64::from(scale)).collect();
        let highest = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights: Row = scores.iter().map(|score| (score - highest).exp()).collect();
        for column in kv_head * value_len..(kv_head + 1) * value_len {
            let values: Row = seen.iter().map(|[_, values]| values[column]).collect();
            result.push(dot(&weights, &values) / weights.iter().sum::<f64>());
        }
    }
    result
}
