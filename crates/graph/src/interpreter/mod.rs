//! The definition of every op, in the plainest code and in f64. It is far too slow for real models.

mod attention;
mod experts;
mod recurrent;

use std::collections::HashMap;

use chaski_gguf::Tensor;

use crate::{
    Activation, Backend, Batch, CacheTypes, Graph, Norm, NormKind, Op, Output, Outputs, PageId, PageKind, Pairing,
    Part, Position, Result, Rope, Rows, Unary, Update, Value,
};

type Row = Vec<f64>;
/// For each page, node and slot: a token's key and value, or the rows of a state.
type Pages = HashMap<(PageKind, PageId), HashMap<(Value, usize), Vec<Row>>>;

/// The reference back end.
pub struct Interpreter {
    graph: Graph,
    cache_types: CacheTypes,
    pages: Pages,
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
                let row =
                    |(a, b): (&Row, &Row)| a.iter().zip(b.iter().cycle()).map(|(&a, &b)| function(a, b)).collect();
                rows(a).iter().zip(rows(b)).map(row).collect()
            };
            let pages = &mut self.pages;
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
                Op::Slice { x, heads, first } => {
                    let slice = |head: &[f64]| head[*first..][..node.width / heads].to_vec();
                    rows(x).iter().map(|row| split(row, *heads).flat_map(slice).collect()).collect()
                }
                Op::Concat { a, b, heads } => {
                    let join = |(a, b): (&Row, &Row)| {
                        split(a, *heads).zip(split(b, *heads)).flat_map(|(a, b)| [a, b].concat()).collect()
                    };
                    rows(a).iter().zip(rows(b)).map(join).collect()
                }
                Op::HeadLinear { x, stack } => experts::project_heads(rows(x), stack)?,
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
                Op::Mul { a, b } => pairwise(a, b, &|a, b| a * b),
                Op::Glu { gate, up, activation } => pairwise(gate, up, &|gate, up| activate(*activation, gate) * up),
                Op::Rope { x, rope } => {
                    rows(x).iter().zip(batch.positions()).map(|(row, position)| rotate(row, rope, position)).collect()
                }
                Op::Attention { q, k, v, attention, offsets } => {
                    let layer =
                        attention::Layer { node: value, attention, offsets, types: self.cache_types.of(attention) };
                    layer.run(batch, pages, [q, k, v].map(|value| &rows(value)[..]))
                }
                Op::Route { logits, routing } => rows(logits).iter().map(|row| experts::route(row, routing)).collect(),
                Op::Experts { x, route, experts } => experts::mix(rows(x), rows(route), experts)?,
                Op::CausalConv { x, conv } => {
                    let start = vec![vec![0.0; node.width]; conv.taps - 1];
                    recurrent::scan(batch, pages, value, start, |state, row| {
                        recurrent::convolve(conv, state, &rows(x)[row])
                    })
                }
                Op::GatedDelta { qkv, decay, rate, delta } => {
                    let start = vec![vec![0.0; delta.key_len]; node.width];
                    recurrent::scan(batch, pages, value, start, |state, row| {
                        recurrent::correct(delta, state, [qkv, decay, rate].map(|value| &rows(value)[row]))
                    })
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

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.pages.insert((kind, to), self.pages.get(&(kind, from)).cloned().unwrap_or_default());
        Ok(())
    }
}

fn widen(values: &[f32]) -> Row {
    values.iter().map(|&x| x.into()).collect()
}

fn split(row: &[f64], heads: usize) -> impl Iterator<Item = &[f64]> {
    row.chunks(row.len() / heads)
}

/// The indices of the values, from the highest down. Ties go to the lower index, and NaN is last.
fn ranking<T: Copy + Into<f64>>(values: &[T]) -> Vec<usize> {
    let rank = |index: usize| Some(values[index].into()).filter(|value| !value.is_nan());
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| rank(b).partial_cmp(&rank(a)).expect("neither is NaN"));
    order
}

fn keep_best(logits: &mut [f32], count: usize) {
    ranking(logits).into_iter().skip(count).for_each(|index| logits[index] = f32::NEG_INFINITY);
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
        Unary::Sigmoid => sigmoid(x),
        Unary::ExactGelu => 0.5 * x * (1.0 + libm::erf(x / std::f64::consts::SQRT_2)),
        Unary::Relu => x.clamp(0.0, f64::INFINITY),
        Unary::Activation(activation) => activate(activation, x),
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softmax(scores: &[f64]) -> Row {
    let highest = scores.iter().copied().fold(f64::MIN, f64::max);
    let powers = scores.iter().map(|score| (score - highest).exp());
    let sum: f64 = powers.clone().sum();
    powers.map(|power| power / sum).collect()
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
            let [x, y] = [head[i], head[j]].map(|value| value * f64::from(rope.magnitude_at(position)));
            (head[i], head[j]) = (x * cos - y * sin, x * sin + y * cos);
        }
    }
    row
}
