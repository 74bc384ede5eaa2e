//! The GPU back ends on real drivers. `chaski test-backend-ops` runs the plain op cases; these go beyond them.

mod large;
mod overflow;
mod pages;
mod top_k;

use std::sync::Arc;

use chaski_cpu::Isa;
use chaski_devices::{Api, Gpu, Info, Options};
use chaski_gpu::{Device, Queue};
use chaski_graph::cases::{self, Case};
use chaski_graph::{
    Backend, Batch, CacheTypes, Error, Graph, OpKind, Outputs, PageId, PageKind, Part, Relay, Result, Side,
};
use chaski_openvino::{Mode, Settings, Target};
use pollster::block_on;

/// Declares a test for each API, which gets its best device.
macro_rules! on_each_api {
    ($($test:ident),*) => {
        mod opencl {$(
            #[test]
            #[ignore = "needs an OpenCL driver, such as PoCL"]
            fn $test() {
                super::$test(&$crate::Api::OpenCl.gpus().unwrap()[0]);
            }
        )*}

        mod webgpu {$(
            #[test]
            #[ignore = "needs a Vulkan, Metal or DX12 driver, such as lavapipe"]
            fn $test() {
                super::$test(&$crate::Api::WebGpu.gpus().unwrap()[0]);
            }
        )*}
    };
}
use on_each_api;

on_each_api!(ops_pass_when_cut_to_small_bindings, ops_pass_when_shared_with_the_cpu, a_step_in_parts_is_a_whole_one);

#[track_caller]
fn assert_pass(cases: &[Case], device: cases::Device) {
    let mut table = String::new();
    let tally = block_on(cases::report(cases, &[device], |line| table.extend([line, "\n"])));
    assert_eq!(tally.passed, cases.len(), "{table}");
}

/// A device whose back ends `load` makes, with room for the pages of each case.
fn loaded_by(gpu: &Gpu, load: impl Fn(Graph, Options) -> Result<Box<dyn Backend>> + 'static) -> cases::Device {
    cases::Device::gpu(gpu.to_string(), move |graph, case| std::future::ready(load(graph, Options::for_case(case))))
}

fn under_test(gpu: &'static Gpu) -> cases::Device {
    loaded_by(gpu, |graph, options| block_on(gpu.load(&graph, options)))
}

fn on_cpu(graph: &Graph, cache_types: CacheTypes) -> Box<dyn Backend> {
    let options = chaski_cpu::Options { cache_types, ..chaski_cpu::Options::with_threads(1).unwrap() };
    Isa::available()[0].load(graph, options).unwrap()
}

fn on_openvino(mode: Mode, graph: &Graph, cache_types: CacheTypes, context_len: usize) -> Box<dyn Backend> {
    let settings = Settings { mode: Some(mode), ..Settings::default() };
    let options = chaski_openvino::Options { settings, cache_types, context_len, threads: 1, is_test: true };
    chaski_openvino::load(&Target::default().device().unwrap(), graph, options).unwrap()
}

/// Its logits and then its embeddings.
fn step(backend: &mut dyn Backend, batch: &Batch) -> Vec<f32> {
    backend.submit(batch).unwrap();
    block_on(std::future::poll_fn(|context| backend.poll_done(context))).unwrap();
    let Outputs { logits, embeddings } = backend.outputs();
    [logits, embeddings].map(|values| &*values).concat()
}

/// A device that claims smaller bindings than it has.
struct Narrowed(Arc<dyn Device>, Info);

impl Device for Narrowed {
    fn info(&self) -> &Info {
        &self.1
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        self.0.queue()
    }
}

/// Each case gets the smallest binding that it is not refused with, so weights, rows and heads are all cut.
fn ops_pass_when_cut_to_small_bindings(gpu: &'static Gpu) {
    for case in cases::all() {
        let options = Options::for_case(&case);
        let narrowed =
            |power: u32| Narrowed(gpu.device.clone(), Info { max_binding: 1 << power, ..gpu.info().clone() });
        let runs = |device: &Narrowed| {
            let outcome =
                block_on(async { case.run(&mut *chaski_gpu::load(device, &case.graph, options).await?).await });
            !matches!(outcome, Err(Error::Device(_) | Error::OutOfMemory(_)))
        };
        let device = (12..32).map(narrowed).find(runs).unwrap();
        assert_pass(
            &[case],
            loaded_by(gpu, move |graph, options| block_on(chaski_gpu::load(&device, &graph, options))),
        );
    }
}

/// The sides change after every second node. Neighbouring cases are much alike, and start on opposite sides.
fn ops_pass_when_shared_with_the_cpu(gpu: &'static Gpu) {
    for first in [0, 1] {
        let load = move |graph: Graph, options: Options| {
            let sides = [Side::Host, Side::Device];
            let division = graph.divide(|value, _| sides[(first + value.index() / 2) % 2]);
            let host = on_cpu(&division.graphs[0], options.cache_types);
            let device = block_on(gpu.load(&division.graphs[1], options))?;
            Ok(Box::new(Relay::new([host, device], division.turns)) as _)
        };
        let cases = cases::all().into_iter().filter(|case| case.op != OpKind::TopK).skip(first).step_by(2);
        assert_pass(&Vec::from_iter(cases), loaded_by(gpu, load));
    }
}

/// Does each part that it is given in the smallest parts there are.
struct InParts(Box<dyn Backend>, Graph);

impl Backend for InParts {
    fn submit_part(&mut self, batch: &Batch, _: &Part) -> Result<()> {
        let mut part = Part::START;
        while !part.is_last(&self.1, batch) {
            part = part.next(&self.1, batch, 1);
            self.0.submit_part(batch, &part)?;
            block_on(std::future::poll_fn(|context| self.0.poll_done(context)))?;
        }
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        self.0.outputs()
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.0.copy_page(kind, from, to)
    }
}

/// Only encoders are run in parts, and they have no cache.
fn a_step_in_parts_is_a_whole_one(gpu: &'static Gpu) {
    let cases =
        cases::all().into_iter().filter(|case| case.graph.nodes().all(|(_, node)| node.op.page_kind().is_none()));
    let load = |graph: Graph, options| Ok(Box::new(InParts(block_on(gpu.load(&graph, options))?, graph)) as _);
    assert_pass(&Vec::from_iter(cases), loaded_by(gpu, load));
}
