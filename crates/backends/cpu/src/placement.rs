//! Where a graph's weights, attention layers and states go in the CPU's memory.

use chaski_gguf::Tensor;
use chaski_graph::plan::{Placer, Plan};
use chaski_graph::{
    Attention, CacheTypes, Conv, Delta, Experts, Graph, Linear, Norm, Offsets, PageKind, Routing, Stack, Update,
};

use crate::cache::{Cache, CachedLayer};
use crate::kernels::adapters;
use crate::kernels::conv::Convolution;
use crate::kernels::delta::DeltaRule;
use crate::kernels::experts::Mixture;
use crate::kernels::linear::Projection;
use crate::kernels::stacks::{Gate, Stacked};
use crate::matrix::{Matrix, Packer, Usage};

/// The bytes by which the weights of a graph's own nodes grow when they are repacked.
pub fn repacking_growth(graph: &Graph) -> u64 {
    Placement::of(graph, CacheTypes::default()).packer.growth()
}

/// The size of each kind of page, for a graph's own nodes.
pub fn page_bytes(graph: &Graph, types: CacheTypes) -> [usize; PageKind::ALL.len()] {
    let cache = Placement::of(graph, types).cache;
    PageKind::ALL.map(|kind| cache[kind].page_bytes())
}

pub struct Placement {
    pub packer: Packer,
    pub cache: Cache,
}

impl Placement {
    pub fn new(cache_types: CacheTypes) -> Self {
        Self { packer: Packer::default(), cache: Cache::new(cache_types) }
    }

    fn of(graph: &Graph, cache_types: CacheTypes) -> Self {
        let mut placement = Self::new(cache_types);
        Plan::new(graph, &mut placement);
        placement
    }

    fn matrix(&mut self, tensor: &Tensor, usage: Usage) -> Matrix {
        self.packer.place(&Stack::new(tensor.clone(), 1), usage)
    }

    fn stack(&mut self, stack: &Stack, usage: Usage) -> Stacked {
        Stacked { first: self.packer.place(stack, usage), count: stack.count, bias: stack.bias.clone() }
    }
}

impl Placer for Placement {
    type Table = Matrix;
    type Projection = Projection;
    type Norm = Norm;
    type Layer = CachedLayer;
    type Offsets = Offsets;
    type Heads = Stacked;
    type Routing = Routing;
    type Experts = Box<Mixture>;
    type Conv = Convolution;
    type Delta = DeltaRule;

    fn offsets(&mut self, offsets: &Offsets) -> Offsets {
        offsets.clone()
    }

    fn heads(&mut self, stack: &Stack) -> Stacked {
        self.stack(stack, Usage::Whole)
    }

    fn routing(&mut self, routing: &Routing) -> Routing {
        routing.clone()
    }

    fn experts(&mut self, experts: &Experts) -> Box<Mixture> {
        let &Experts { ref gate, ref up, ref down, activation, limit, ref gate_scales } = experts;
        let [stack, up, down] = [gate, up, down].map(|stack| self.stack(stack, Usage::FewMatrices));
        Box::new(Mixture { gate: Gate { stack, activation, limit, scales: gate_scales.clone() }, up, down })
    }

    fn conv(&mut self, conv: &Conv) -> Convolution {
        Convolution::new(conv, &mut self.cache[PageKind::State])
    }

    fn delta(&mut self, delta: &Delta) -> DeltaRule {
        DeltaRule::new(delta, &mut self.cache[PageKind::State])
    }

    fn table(&mut self, table: &Tensor) -> Matrix {
        self.matrix(table, Usage::OneRow)
    }

    fn projection(&mut self, linear: &Linear, updates: &[Update]) -> Projection {
        let matrix = self.matrix(&linear.weight, Usage::Whole);
        let place = |&Update { adapter, ref down, ref up, factor }| adapters::Update {
            adapter,
            down: self.matrix(down, Usage::Whole),
            up: self.matrix(up, Usage::Whole),
            factor,
        };
        Projection { matrix, bias: linear.bias.clone(), updates: updates.iter().map(place).collect() }
    }

    fn norm(&mut self, norm: &Norm) -> Norm {
        norm.clone()
    }

    fn layer(&mut self, attention: Attention) -> CachedLayer {
        self.cache.add_layer(attention)
    }
}
