//! Where a graph's weights and attention layers go in the CPU's memory.

use chaski_gguf::Tensor;
use chaski_graph::plan::Placer;
use chaski_graph::{Attention, CacheTypes, Linear, Norm, Offsets, Update};

use crate::cache::{Cache, CachedLayer};
use crate::kernels::adapters;
use crate::kernels::linear::Projection;
use crate::matrix::{Matrix, Packer};

pub struct Placement {
    pub packer: Packer,
    pub cache: Cache,
}

impl Placement {
    pub fn new(cache_types: CacheTypes) -> Self {
        Self { packer: Packer::default(), cache: Cache::new(cache_types) }
    }
}

impl Placer for Placement {
    type Table = Matrix;
    type Projection = Projection;
    type Norm = Norm;
    type Layer = CachedLayer;
    type Offsets = Offsets;
    type Heads = ();
    type Routing = ();
    type Experts = ();
    type Conv = ();
    type Delta = ();

    fn offsets(&mut self, offsets: &Offsets) -> Offsets {
        offsets.clone()
    }

    fn heads(&mut self, _: &chaski_graph::Stack) {}

    fn routing(&mut self, _: &chaski_graph::Routing) {}

    fn experts(&mut self, _: &chaski_graph::Experts) {}

    fn conv(&mut self, _: &chaski_graph::Conv) {}

    fn delta(&mut self, _: &chaski_graph::Delta) {}

    fn table(&mut self, table: &Tensor) -> Matrix {
        self.packer.place(table)
    }

    fn projection(&mut self, linear: &Linear, updates: &[Update]) -> Projection {
        let matrix = self.packer.place(&linear.weight);
        let place = |&Update { adapter, ref down, ref up, factor }| adapters::Update {
            adapter,
            down: self.packer.place(down),
            up: self.packer.place(up),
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
