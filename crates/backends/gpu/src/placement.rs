//! Gives a graph's weights and cache their buffers, and says how much memory that takes.

use std::collections::HashMap;
use std::ops::Range;

use chaski_gguf::Tensor;
use chaski_graph::plan::{Placer, Plan};
use chaski_graph::{Attention, CacheTypes, Graph, Linear, Norm, PAGE_LEN, PageKind, Reach, Rows, Update};

use crate::cache::{Layer, Record};
use crate::pool::{Pool, head_runs};
use crate::record::Scratch;
use crate::tape::row_bytes;
use crate::weights::{Matrix, RowFormat};
use crate::{BufferId, Info, Options, Pools};

/// More would need more work-groups than an axis has.
const MAX_PIECE_ROWS: usize = 1 << 18;

pub struct Projection {
    pub matrix: Matrix,
    pub bias: Option<BufferId>,
    pub updates: Vec<PlacedUpdate>,
}

pub struct PlacedUpdate {
    pub adapter: usize,
    pub down: Matrix,
    pub up: Matrix,
    pub factor: f32,
    /// For the rows' scales.
    pub scales: BufferId,
    /// For the rows at the update's rank. Scratch space would not keep the zeros behind them.
    pub lowered: BufferId,
}

pub struct PlacedNorm {
    pub weight: BufferId,
    pub bias: Option<BufferId>,
    pub len: usize,
    pub epsilon: f32,
}

/// Some rows of a tensor, and the buffer that they are to fill.
pub struct Piece {
    pub buffer: BufferId,
    pub tensor: Tensor,
    pub rows: Range<usize>,
    pub format: RowFormat,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        self.rows.len() as u64 * self.format.bytes() as u64
    }
}

pub struct Placement {
    options: Options,
    max_binding: u64,
    pub next_buffer: BufferId,
    pub pieces: Vec<Piece>,
    /// By [`PageKind`].
    pub pools: [Pool; 3],
    by_name: HashMap<String, Matrix>,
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

    fn matrix(&mut self, tensor: &Tensor) -> Matrix {
        let (format, rows) = (RowFormat::new(tensor.block_type(), tensor.width()), tensor.rows());
        let at_once = (self.max_binding / format.bytes() as u64).clamp(1, MAX_PIECE_ROWS as u64) as usize;
        let piece = |first: usize| {
            let (buffer, rows) = (self.buffer(), first..rows.min(first + at_once));
            self.pieces.push(Piece { buffer, tensor: tensor.clone(), rows: rows.clone(), format });
            (buffer, rows)
        };
        Matrix { format, rows, pieces: (0..rows).step_by(at_once).map(piece).collect() }
    }

    fn vector(&mut self, values: &[f32]) -> BufferId {
        self.matrix(&Tensor::of_values("", &[values.len()], values)).pieces[0].0
    }

    fn update(&mut self, &Update { adapter, ref down, ref up, factor }: &Update) -> PlacedUpdate {
        let key = (adapter, down.rows());
        let known = self.update_buffers.iter().find(|(other, _)| *other == key).map(|&(_, buffers)| buffers);
        let [scales, lowered] = known.unwrap_or_else(|| {
            let buffers = [self.buffer(), self.buffer()];
            self.update_buffers.push((key, buffers));
            buffers
        });
        PlacedUpdate { adapter, down: self.table(down), up: self.table(up), factor, scales, lowered }
    }
}

impl Placer for Placement {
    type Table = Matrix;
    type Projection = Projection;
    type Norm = PlacedNorm;
    type Layer = Layer;
    type Offsets = ();
    type Heads = ();
    type Routing = ();
    type Experts = ();
    type Conv = ();
    type Delta = ();

    fn offsets(&mut self, _: &chaski_graph::Offsets) {}

    fn heads(&mut self, _: &chaski_graph::Stack) {}

    fn routing(&mut self, _: &chaski_graph::Routing) {}

    fn experts(&mut self, _: &chaski_graph::Experts) {}

    fn conv(&mut self, _: &chaski_graph::Conv) {}

    fn delta(&mut self, _: &chaski_graph::Delta) {}

    /// A tensor that is used twice, as tied embeddings are, is held once.
    fn table(&mut self, table: &Tensor) -> Matrix {
        self.by_name.get(table.name()).cloned().unwrap_or_else(|| {
            let matrix = self.matrix(table);
            self.by_name.insert(table.name().to_owned(), matrix.clone());
            matrix
        })
    }

    fn projection(&mut self, Linear { weight, bias }: &Linear, updates: &[Update]) -> Projection {
        let (matrix, bias) = (self.table(weight), bias.as_ref().map(|bias| self.vector(bias)));
        Projection { matrix, bias, updates: updates.iter().map(|update| self.update(update)).collect() }
    }

    fn norm(&mut self, Norm { weight, bias, epsilon }: &Norm) -> PlacedNorm {
        let bias = bias.as_ref().map(|bias| self.vector(bias));
        PlacedNorm { weight: self.vector(weight), bias, len: weight.len(), epsilon: *epsilon }
    }

    fn layer(&mut self, attention: Attention) -> Layer {
        if let Some(lender) = self.lender.take().filter(|lender| attention.can_share_cache(&lender.attention)) {
            return Layer { attention, ..lender };
        }
        let record = Record::new(&attention, self.options.cache_types);
        let buffers = self.paged(attention.page_kind(), attention.kv_heads, record.page_bytes());
        let layer = Layer { attention, record, buffers };
        self.lender = (attention.reach == Reach::Past).then(|| layer.clone());
        layer
    }
}

/// The memory that a graph's own nodes take on a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The number of weights.
    pub weight_count: u64,
    /// Their size.
    pub weight_bytes: u64,
    /// The cache, for each token.
    pub token_bytes: u64,
    /// The [`Pools`] whose sizes do not follow the cache's.
    pub pool_bytes: u64,
    /// The activations, for each row of a batch.
    pub row_bytes: u64,
    /// The most tokens that the cache can have, whatever the memory.
    pub max_cache_len: usize,
}

impl Footprint {
    /// It asks nothing of the device, and reads no weights.
    pub fn of(graph: &Graph, info: &Info, cache_types: CacheTypes, pools: Pools) -> Self {
        let mut placement = Placement::new(info, Options { cache_types, pools, ..Options::default() });
        let plan = Plan::new(graph, &mut placement);
        let per_row = plan.buffers.iter().filter(|slot| matches!(slot.rows, Rows::All | Rows::Given));
        let sizes = per_row.map(|slot| row_bytes(slot.width));
        // A gate goes through scratch space, and so do two sums of updates.
        let scratch_sheets = if placement.update_buffers.is_empty() { 1 } else { 3 };
        let rank_bytes: u64 = placement.update_buffers.iter().map(|&((_, rank), _)| 2 * row_bytes(rank)).sum();
        let [tokens, window, state] = placement.pools.each_ref().map(Pool::page_bytes);
        Self {
            weight_count: placement
                .pieces
                .iter()
                .map(|piece| piece.rows.len() as u64 * piece.tensor.width() as u64)
                .sum(),
            weight_bytes: placement.pieces.iter().map(Piece::bytes).sum(),
            token_bytes: (tokens + if pools.window_pages.is_none() { window } else { 0 }) / PAGE_LEN as u64,
            pool_bytes: pools.window_pages.unwrap_or(0) as u64 * window + pools.state_pages as u64 * state,
            row_bytes: sizes.clone().sum::<u64>() + scratch_sheets * sizes.max().unwrap_or(0) + rank_bytes,
            max_cache_len: placement.max_cache_len(),
        }
    }
}
