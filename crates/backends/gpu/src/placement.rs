//! Gives a graph's weights and pages their buffers.

use std::collections::HashMap;
use std::ops::Range;

use chaski_gguf::Tensor;
use chaski_graph::plan::Placer;
use chaski_graph::{
    Attention, Conv, Delta, Experts, Linear, Norm, Offsets, PAGE_LEN, PageKind, Reach, Routing, Stack, Update,
};

use crate::cache::{Layer, Record};
use crate::placed::{
    PlacedConv, PlacedDelta, PlacedExperts, PlacedNorm, PlacedOffsets, PlacedRouting, PlacedStack, PlacedUpdate,
    Projection,
};
use crate::pool::{Pool, head_runs};
use crate::record::Scratch;
use crate::tape::row_bytes;
use crate::weights::{Matrix, RUN_LEN, RowFormat};
use crate::{BufferId, Info, Kernel, Options};

/// More rows of one matrix would need more work-groups than an axis has.
const MAX_PIECE_ROWS: usize = 1 << 18;

/// Some rows of a tensor, and the buffer that they are to fill.
pub struct Piece {
    pub buffer: BufferId,
    pub tensor: Tensor,
    pub rows: Range<usize>,
    pub format: RowFormat,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        self.format.table_bytes as u64 + self.rows.len() as u64 * self.format.bytes() as u64
    }
}

pub struct Placement {
    options: Options,
    max_binding: u64,
    pub next_buffer: BufferId,
    pub pieces: Vec<Piece>,
    /// By [`PageKind`].
    pub pools: [Pool; 3],
    /// By name and number of matrices.
    by_name: HashMap<(String, usize), Matrix>,
    /// The buffers that the updates of one adapter and rank share.
    pub update_buffers: Vec<((usize, usize), [BufferId; 2])>,
    /// The latest layer, unless it holds a memory or lends its place to one.
    lender: Option<Layer>,
}

impl Placement {
    pub fn new(info: &Info, options: Options) -> Self {
        Self {
            options,
            max_binding: info.max_binding,
            next_buffer: Scratch::END,
            pieces: vec![],
            pools: PageKind::ALL.map(|kind| Pool { pages: options.pages(kind), ..Pool::default() }),
            by_name: HashMap::new(),
            update_buffers: vec![],
            lender: None,
        }
    }

    /// The most tokens that the cache can have, since all pages of a head share a binding.
    pub fn max_cache_len(&self) -> usize {
        let follows =
            |kind| kind == PageKind::Tokens || kind == PageKind::Window && self.options.pools.window_pages.is_none();
        let pools = PageKind::ALL.into_iter().zip(&self.pools).filter(|&(kind, _)| follows(kind));
        pools.fold(usize::MAX, |most, (_, pool)| most.min(pool.max_pages(self.max_binding).saturating_mul(PAGE_LEN)))
    }

    /// Makes room in each page of a kind for `heads` parts of `head_bytes`. Each buffer comes with the heads that it has.
    fn paged(&mut self, kind: PageKind, heads: usize, head_bytes: u64) -> Vec<(BufferId, Range<usize>)> {
        let runs = head_runs(heads, head_bytes.saturating_mul(self.options.pages(kind) as u64), self.max_binding);
        let buffers = Vec::from_iter(runs.map(|heads| (self.buffer(), heads)));
        let pool = &mut self.pools[kind as usize];
        pool.head_bytes = pool.head_bytes.max(head_bytes);
        pool.buffers.extend(buffers.iter().map(|(buffer, heads)| (*buffer, heads.len() as u64 * head_bytes)));
        buffers
    }

    fn buffer(&mut self) -> BufferId {
        self.next_buffer.0 += 1;
        BufferId(self.next_buffer.0 - 1)
    }

    /// The rows of `tensor` are `count` equal runs, and a piece has whole ones if it can.
    fn matrix(&mut self, tensor: &Tensor, count: usize) -> Matrix {
        let (format, rows) = (RowFormat::new(tensor.block_type(), tensor.width()), tensor.rows());
        let room = self.max_binding.saturating_sub(format.table_bytes as u64);
        let (run, fitting) = ((rows / count).max(1), (room / format.bytes() as u64).min(rows as u64) as usize);
        let most = fitting.clamp(1, MAX_PIECE_ROWS);
        let at_once = if run <= most { fitting.max(1) / run * run } else { most };
        let (mut pieces, mut first) = (Vec::new(), 0);
        while first < rows {
            let end = rows.min(first + at_once).min((first + 1).next_multiple_of(run.max(at_once)));
            let buffer = self.buffer();
            self.pieces.push(Piece { buffer, tensor: tensor.clone(), rows: first..end, format });
            pieces.push((buffer, first..end));
            first = end;
        }
        Matrix { format, rows, pieces }
    }

    /// A tensor that is used twice, as tied embeddings are, is held once.
    fn shared(&mut self, tensor: &Tensor, count: usize) -> Matrix {
        let key = (tensor.name().to_owned(), count);
        self.by_name.get(&key).cloned().unwrap_or_else(|| {
            let matrix = self.matrix(tensor, count);
            self.by_name.insert(key, matrix.clone());
            matrix
        })
    }

    fn vector(&mut self, values: &[f32]) -> BufferId {
        self.matrix(&Tensor::of_values("", &[values.len()], values), 1).pieces[0].0
    }

    fn single(&mut self, weight: &Tensor, bias: Option<&[f32]>) -> PlacedStack {
        let (matrix, bias) = (self.shared(weight, 1), bias.map(|bias| self.vector(bias)));
        PlacedStack { matrix, count: 1, rows: 0..weight.rows(), bias, scales: None }
    }

    fn update(&mut self, &Update { adapter, ref down, ref up, factor }: &Update) -> PlacedUpdate {
        let key = (adapter, down.rows());
        let known = self.update_buffers.iter().find(|(other, _)| *other == key).map(|&(_, buffers)| buffers);
        let [scales, lowered] = known.unwrap_or_else(|| {
            let buffers = [self.buffer(), self.buffer()];
            self.update_buffers.push((key, buffers));
            buffers
        });
        let [down, up] = [down, up].map(|weight| self.single(weight, None));
        PlacedUpdate { adapter, down, up, factor, scales, lowered }
    }
}

impl Placer for Placement {
    type Table = Matrix;
    type Projection = Projection;
    type Norm = PlacedNorm;
    type Layer = Layer;
    type Offsets = PlacedOffsets;
    type Heads = PlacedStack;
    type Routing = PlacedRouting;
    type Experts = PlacedExperts;
    type Conv = PlacedConv;
    type Delta = PlacedDelta;

    fn table(&mut self, table: &Tensor) -> Matrix {
        self.shared(table, 1)
    }

    fn projection(&mut self, Linear { weight, bias }: &Linear, updates: &[Update]) -> Projection {
        let weights = self.single(weight, bias.as_deref());
        Projection { weights, updates: updates.iter().map(|update| self.update(update)).collect() }
    }

    fn norm(&mut self, Norm { weight, bias, epsilon }: &Norm) -> PlacedNorm {
        let bias = bias.as_ref().map(|bias| self.vector(bias));
        PlacedNorm { weight: self.vector(weight), bias, len: weight.len(), epsilon: *epsilon }
    }

    fn layer(&mut self, attention: Attention) -> Layer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return Layer { attention, ..lender };
        }
        let record = Record::new(&attention, self.options.cache_types.of(&attention));
        let buffers = self.paged(attention.page_kind(), attention.kv_heads, record.page_bytes());
        let layer = Layer { attention, record, buffers };
        self.lender = (attention.reach == Reach::Past).then(|| layer.clone());
        layer
    }

    fn offsets(&mut self, Offsets { sinks, by_distance }: &Offsets) -> PlacedOffsets {
        PlacedOffsets {
            sinks: sinks.as_ref().map(|sinks| self.vector(sinks)),
            by_distance: by_distance.as_ref().map(|bias| (self.vector(&bias.terms), 2 * bias.farthest + 1)),
        }
    }

    fn heads(&mut self, Stack { tensor, count, rows, bias }: &Stack) -> PlacedStack {
        let (matrix, bias) = (self.shared(tensor, *count), bias.as_ref().map(|bias| self.vector(bias)));
        PlacedStack { matrix, count: *count, rows: rows.clone(), bias, scales: None }
    }

    fn routing(&mut self, routing: &Routing) -> PlacedRouting {
        let bias = self.vector(routing.bias.as_ref().unwrap_or(&vec![0.0; routing.factors.len()]));
        PlacedRouting { routing: routing.clone(), bias, factors: self.vector(&routing.factors) }
    }

    fn experts(&mut self, experts: &Experts) -> PlacedExperts {
        let &Experts { ref gate, ref up, ref down, activation, limit, ref gate_scales } = experts;
        let scales = gate_scales.as_ref().map(|scales| self.vector(scales));
        let gate = PlacedStack { scales, ..self.heads(gate) };
        PlacedExperts { gate, up: self.heads(up), down: self.heads(down), activation, limit }
    }

    fn conv(&mut self, &Conv { taps, ref weights, activation }: &Conv) -> PlacedConv {
        let state = self.paged(PageKind::State, 1, (taps - 1) as u64 * row_bytes(weights.len() / taps))[0].0;
        PlacedConv { taps, weights: self.vector(weights), activation, state }
    }

    fn delta(&mut self, delta: &Delta) -> PlacedDelta {
        let threads = PlacedDelta::lanes_and_groups(delta).1 as u64 * u64::from(Kernel::Delta.threads());
        let states = self.paged(PageKind::State, delta.value_heads, threads * row_bytes(RUN_LEN));
        let terms = self.vector(&[&delta.decay_factors[..], &delta.decay_biases].concat());
        PlacedDelta { delta: delta.clone(), terms, states }
    }
}
