//! The fields that say what goes on a GPU.

use chaski_glue::LoadRequest;

use super::client::{Glue, loading};
use super::media::with_projector;
use crate::common::model;
use crate::gpus::APIS;

#[test]
#[ignore = "needs an OpenCL driver and a Vulkan, Metal or DX12 driver"]
fn layers_the_cache_and_the_projector_go_where_they_are_told() {
    let text = || loading(&model("qwen2"));
    for api in APIS {
        for (request, place) in [
            (text(), ")\""),
            (LoadRequest { n_gpu_layers: 0, ..text() }, "\"CPU ("),
            (LoadRequest { n_gpu_layers: 2, ..text() }, "for 2 of 3 layers\""),
            (LoadRequest { offload_kqv: Some(false), ..text() }, "without the cache\""),
            (LoadRequest { no_kv_offload: Some(true), ..text() }, "without the cache\""),
            (LoadRequest { mmproj_offload: Some(false), ..with_projector("qwen2vl") }, "without the projector\""),
        ] {
            let (mut glue, is_text) = (Glue::start_with(&["--device", api]), request.mmproj_path.is_none());
            let is_used = request.n_gpu_layers > 0;
            glue.load(request);
            if is_text {
                glue.assert_is("qwen2");
            }
            let (_, log) = glue.end();
            assert!(log.contains(place) && log.contains(api) == is_used, "{place}: {log}");
        }
    }
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn a_draft_model_has_its_own_layers_on_the_gpu() {
    let mut glue = Glue::start_with(&["--device", "opencl"]);
    glue.load(LoadRequest {
        spec_draft_model: Some(model("qwen2")),
        spec_draft_ngl: Some(1),
        ..loading(&model("qwen2"))
    });
    let (_, log) = glue.end();
    let is_partial = |what| log.lines().find(|line| line.contains(what)).unwrap().contains("for 1 of 3 layers");
    assert_eq!(["loaded the model", "loaded the draft model"].map(is_partial), [false, true], "{log}");
}

#[test]
#[ignore = "needs PoCL and lavapipe"]
fn a_cache_that_a_device_cannot_address_is_refused_and_the_session_goes_on() {
    for api in APIS {
        let mut glue = Glue::start_with(&["--device", api]);
        let request = LoadRequest { n_gpu_layers: 99, ..loading(&model("llama")) };
        glue.refuses(LoadRequest { n_ctx: 1_000_000_000, ..request.clone() }, &["not of 1000000000", "lower n_ctx"]);
        glue.load(request);
        glue.assert_is("llama");
    }
}
