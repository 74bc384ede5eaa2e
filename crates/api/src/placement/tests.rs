//! What goes on a GPU, and what a step then asks of it.

use chaski_devices::Kind;
use chaski_engine::{Engine, Request, Sampling};
use chaski_gguf::BlockType;
use chaski_graph::cases::Random;
use chaski_graph::{Attention, Builder, Linear, Output};
use pollster::block_on;

use super::mock::{Counts, Mock};
use super::*;
use crate::{DraftOptions, StateOptions};

const MIB: u64 = 1 << 20;
const WIDTH: usize = 512;
const VOCAB: usize = 1024;
/// What a GPU keeps free.
const RESERVE: u64 = 256 * MIB;

/// Eight layers, each with 1 MiB of weights and 2 KiB of cache for a token. The table is 2 MiB, and is the head too.
fn decoder() -> Graph {
    decoder_with(None)
}

fn decoder_with(window: Option<usize>) -> Graph {
    let (g, mut random) = (Builder::default(), Random::new(1));
    let table = random.matrix(BlockType::F32, VOCAB, WIDTH);
    let x = (0..8).fold(g.embed(table.clone()), |x, _| {
        let h = g.linear(x, Linear { weight: random.matrix(BlockType::F32, WIDTH, WIDTH), bias: None });
        g.add(x, g.attention(h, h, h, Attention { window, ..Attention::causal(4, 4, 128, 128) }))
    });
    let logits = g.linear(g.gather_wanting(g.gather_outputs(x), Output::Logits), Linear { weight: table, bias: None });
    g.finish([logits])
}

/// A model with a chosen context and nothing beside it, whose weights count for nothing.
pub(super) fn alone(model: &Graph, limits: Limits) -> Graphs<'_> {
    Graphs { model, encoders: &[], has_projector: false, weight_bytes: 0, limits, is_context_chosen: true, draft: None }
}

fn placed(mock: &Mock, context_len: usize, options: &LoadOptions) -> Result<Placed> {
    let limits = Limits { vocab_size: VOCAB, context_len, batch_len: 16, parallel: 4, ..Limits::default() };
    let (model, is_context_chosen) = (&decoder(), options.context_size > 0);
    let encoders = std::slice::from_ref(model);
    let encoders = if options.image_max_tokens > 0 { encoders } else { &[] };
    let graphs =
        Graphs { encoders, has_projector: true, weight_bytes: 10 * MIB, is_context_chosen, ..alone(model, limits) };
    let offload = Offload { layers: Some(options.offload.layers.unwrap_or_default()), ..options.offload };
    block_on(Placer::new(graphs, options)?.place(Some((&mock.gpu(), offload))))
}

fn outcome(mock: &Mock, context_len: usize, options: &LoadOptions) -> (String, usize) {
    let Placed { device, limits, .. } = placed(mock, context_len, options).unwrap();
    (device.replace(" (Mock)", ""), limits.context_len)
}

fn with(offload: Offload) -> LoadOptions {
    LoadOptions { offload, threads: 1, ..LoadOptions::default() }
}

#[test]
fn a_context_that_was_not_chosen_is_shortened_before_layers_are_left_out() {
    let having = |mebibytes: u64| Mock::new(Some(RESERVE + mebibytes * MIB + MIB / 2));
    let options = with(Offload { device: Some(DeviceChoice::Auto), ..Offload::default() });
    assert_eq!(outcome(&having(1000), 8192, &options), ("webgpu:0".to_owned(), 8192));
    // Beside 10 MiB of weights, each 16 MiB are 1024 tokens.
    assert_eq!(outcome(&having(10 + 6 * 16), 8192, &options), ("webgpu:0".to_owned(), 6 * 1024));
    // With 4096 tokens a layer takes 9 MiB.
    assert_eq!(outcome(&having(2 + 5 * 9), 8192, &options), ("webgpu:0 for 5 of 8 layers".to_owned(), 4096 + 32));
    let chosen = LoadOptions { context_size: 8192, ..options.clone() };
    assert_eq!(outcome(&having(10 + 6 * 16), 8192, &chosen), ("webgpu:0 for 6 of 8 layers".to_owned(), 8192));
    assert!(outcome(&having(5), 8192, &options).0.starts_with("CPU"));
}

#[test]
fn a_device_that_has_less_than_it_tells_gets_fewer_layers_unless_they_were_counted() {
    let mock = Mock { capacity: 40 * MIB, ..Mock::new(None) };
    assert_eq!(outcome(&mock, 8192, &with(Offload::default())), ("webgpu:0 for 4 of 8 layers".to_owned(), 4096));
    assert_eq!(mock.counts().held_bytes, 0);
    let counted = |layers| with(Offload { layers: Some(Layers::Count(layers)), ..Offload::default() });
    assert_eq!(outcome(&mock, 8192, &counted(3)), ("webgpu:0 for 3 of 8 layers".to_owned(), 4096));
    let error = placed(&mock, 8192, &counted(99)).err().unwrap().to_string();
    assert_eq!(error, "Mock is out of memory; lower -ngl, -c or -b, or use a smaller model or type");
}

#[test]
fn only_a_gpu_that_nobody_asked_for_is_given_up_for_the_cpu() {
    let mock = Mock { builds_kernels: false, ..Mock::new(None) };
    let on = |device| with(Offload { device: Some(device), ..Offload::default() });
    assert!(outcome(&mock, 64, &on(DeviceChoice::Auto)).0.starts_with("CPU"));
    let error = placed(&mock, 64, &on(mock.gpu().name)).err().unwrap().to_string();
    assert!(error.contains("does not build on Mock (no compiler)"), "{error}");
    let error = placed(&Mock::new(Some(RESERVE)), 64, &on(mock.gpu().name)).err().unwrap().to_string();
    assert!(error.starts_with("Mock is out of memory"), "{error}");
}

#[test]
fn an_integrated_gpu_gets_shorter_steps_unless_they_were_chosen() {
    let batch_len = |kind, batch_size| {
        let (mut mock, limits) = (Mock::new(None), Limits { context_len: 64, batch_len: 1 << 20, ..Limits::default() });
        mock.info.kind = kind;
        let model = &decoder();
        let graphs = Graphs { is_context_chosen: false, ..alone(model, limits) };
        let options = LoadOptions { batch_size, ..with(Offload::default()) };
        let placer = Placer::new(graphs, &options).unwrap();
        block_on(placer.place(Some((&mock.gpu(), Offload::default())))).unwrap().limits.batch_len
    };
    // 2.6 million weights do half a trillion multiplications in 190,735 rows.
    assert_eq!(batch_len(Kind::Integrated, 0), 1 << 18);
    assert_eq!([batch_len(Kind::Integrated, 1 << 20), batch_len(Kind::Discrete, 0)], [1 << 20; 2]);
}

#[test]
fn the_cache_and_the_projector_can_stay_on_the_cpu() {
    let held = |offload| {
        let mock = Mock::new(None);
        let _placed = placed(&mock, 1024, &LoadOptions { image_max_tokens: 1, ..with(offload) }).unwrap();
        mock.counts().held_bytes / MIB
    };
    assert_eq!(held(Offload::default()), 10 + 16 + 10);
    assert_eq!(held(Offload { keeps_cache: true, ..Offload::default() }), 10 + 10);
    assert_eq!(held(Offload { keeps_projector: true, ..Offload::default() }), 10 + 16);
}

/// What a reply of 40 tokens asks of the device after the load, and its number of steps.
fn reply(request: Request) -> (Counts, usize) {
    let mock = Mock::new(None);
    let Placed { backend, limits, .. } = placed(&mock, 256, &with(Offload::default())).unwrap();
    *mock.counts.lock().unwrap() = Counts { held_bytes: mock.counts().held_bytes, ..Counts::default() };
    let (mut engine, mut steps) = (Engine::new(backend, limits), 0);
    engine.add(Request { prompt: vec![1; 100], max_tokens: Some(40), ..request }).unwrap();
    while !engine.is_idle() {
        steps += block_on(engine.step(|_, _| ())).unwrap().tasks;
    }
    (mock.counts(), steps)
}

#[test]
fn a_step_is_one_submission_and_makes_no_buffer_or_kernel() {
    let (counts, steps) = reply(Request::default());
    assert_eq!((counts.submissions, counts.allocations, counts.builds), (steps, 0, 0));
}

#[test]
fn only_candidates_leave_the_device_unless_more_is_needed() {
    let per_token = |sampling, logprobs| reply(Request { sampling, logprobs, ..Request::default() }).0.read_bytes / 40;
    let top_k = Sampling { top_k: 48, ..Sampling::default() };
    assert_eq!(per_token(top_k.clone(), None), 48 * 8);
    assert_eq!(per_token(Sampling { temperature: 0.0, top_k: 0, ..top_k.clone() }, None), 16 * 8);
    assert_eq!(per_token(Sampling { logit_bias: vec![(5, f32::NEG_INFINITY)], ..top_k.clone() }, None), 64 * 8);
    for (sampling, logprobs) in [
        (top_k.clone(), Some(0)),
        (Sampling { top_k: 0, ..top_k.clone() }, None),
        (Sampling { logit_bias: vec![(5, 1.0)], ..top_k.clone() }, None),
        (Sampling { repeat_penalty: 1.1, ..top_k.clone() }, None),
    ] {
        assert_eq!(per_token(sampling, logprobs), 4 * VOCAB as u64);
    }
}

#[test]
fn windows_take_little_of_a_gpu_however_many_replies_may_run() {
    let held = |states, parallel| {
        let (mock, model) = (Mock::new(Some(RESERVE + 4096 * MIB)), &decoder_with(Some(128)));
        let limits = Limits { vocab_size: VOCAB, context_len: 1 << 16, batch_len: 16, parallel, ..Limits::default() };
        let graphs = alone(model, limits);
        let options = LoadOptions { states, ..with(Offload::default()) };
        let _placed = block_on(Placer::new(graphs, &options).unwrap().place(Some((&mock.gpu(), Offload::default()))));
        mock.counts().held_bytes / MIB
    };
    // A page is half a MiB. There are windows of five for 8 replies and 16 clusters of snapshots, and 17 for a step.
    assert_eq!([8, 512].map(|parallel| held(StateOptions::default(), parallel)), [10 + (24 * 5 + 17) / 2; 2]);
    assert_eq!(held(StateOptions { full_windows: true, ..StateOptions::default() }, 512), 10 + 1024);
}

#[test]
fn only_a_chosen_number_of_replies_gets_more_windows_than_usual() {
    let sequences = |fits_parallel| {
        let (mock, model) = (Mock::new(Some(RESERVE + 4096 * MIB)), &decoder_with(Some(128)));
        let limits =
            Limits { vocab_size: VOCAB, context_len: 1 << 16, batch_len: 16, parallel: 20, ..Limits::default() };
        let options = LoadOptions { parallel: 20, fits_parallel, ..with(Offload::default()) };
        let placer = Placer::new(alone(model, limits), &options).unwrap();
        block_on(placer.place(Some((&mock.gpu(), Offload::default())))).unwrap().limits.states.sequences
    };
    assert_eq!([false, true].map(sequences), [20, 8]);
}

#[test]
fn a_draft_model_on_the_same_gpu_gets_its_share_of_the_cache_s_room() {
    let context_len = |drafts| {
        let limits =
            Limits { vocab_size: VOCAB, context_len: 1 << 16, batch_len: 16, parallel: 1, ..Limits::default() };
        let (mock, twin) = (
            Mock::new(Some(RESERVE + (20 + 12 * 16) * MIB + MIB / 2)),
            Draft {
                model: decoder(),
                weight_bytes: 10 * MIB,
                page_bytes: PageBytes([(16 << 10) * PAGE_LEN, 0, 0]),
                limits,
            },
        );
        let (model, draft, weight_bytes) = (&twin.model, Some(&twin), twin.weight_bytes);
        let graphs = Graphs { weight_bytes, is_context_chosen: false, draft, ..alone(model, limits) };
        let options = LoadOptions { drafts, ..with(Offload::default()) };
        let placer = Placer::new(graphs, &options).unwrap();
        block_on(placer.place(Some((&mock.gpu(), Offload::default())))).unwrap().limits.context_len
    };
    // Each has 10 MiB of weights, and each 16 MiB are 1024 tokens.
    assert_eq!(context_len(DraftOptions::default()), 6 * 1024);
    assert_eq!(
        context_len(DraftOptions { layers: Some(Layers::Count(0)), ..DraftOptions::default() }),
        12 * 1024 + 640
    );
}
