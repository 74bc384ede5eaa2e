//! A cache that is exported after each step, and imported into a back end that was just loaded, serves as before.

use chaski_devices::{Gpu, Options};
use chaski_graph::cases::{self, Case};
use chaski_graph::{Backend, Graph, PageKind, Relay, Side};
use chaski_openvino::Mode;
use pollster::block_on;

use crate::{on_cpu, on_each_api, on_openvino, step};

on_each_api!(pages_move_to_another_back_end, pages_move_when_layers_are_shared_with_the_cpu);

fn pages_move_to_another_back_end(gpu: &'static Gpu) {
    assert_pages_move(true, |case| load(gpu, case, &case.graph));
}

fn pages_move_when_layers_are_shared_with_the_cpu(gpu: &'static Gpu) {
    for first in [Side::Host, Side::Device] {
        assert_pages_move(true, |case| {
            let (layer, _) = case.graph.nodes().find(|(_, node)| node.op.page_kind().is_some()).unwrap();
            let other = if first == Side::Host { Side::Device } else { Side::Host };
            let division = case.graph.divide(|value, _| if value <= layer { first } else { other });
            Box::new(Relay::new(
                [on_cpu(&division.graphs[0], case.cache_types), load(gpu, case, &division.graphs[1])],
                division.turns,
            ))
        });
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn pages_move_on_openvino() {
    for mode in [Mode::Dynamic, Mode::Static] {
        assert_pages_move(false, |case| on_openvino(mode, &case.graph, case.cache_types, case.cache_len()));
    }
}

fn load(gpu: &Gpu, case: &Case, graph: &Graph) -> Box<dyn Backend> {
    block_on(gpu.load(graph, Options::for_case(case))).unwrap()
}

/// On the cases that copy pages, with each type for keys and values, and on those with an encoder's memory.
fn assert_pages_move(has_states: bool, load: impl Fn(&Case) -> Box<dyn Backend>) {
    let is_run = |&(kind, _, _): &_| has_states || kind != PageKind::State;
    let copies = |case: &Case| case.page_copies.iter().any(is_run) && case.cache_types.keys == case.cache_types.values;
    let cases = Vec::from_iter(cases::all().into_iter().filter(|case| copies(case) || case.name.contains("memory")));
    assert!(cases.len() > 4);
    for case in cases {
        let (mut backend, mut found, mut copies) = (load(&case), Vec::new(), case.page_copies.iter());
        let expected = block_on(case.run(&mut *load(&case))).unwrap();
        for batch in &case.batches {
            found.extend(step(&mut *backend, batch));
            copies.by_ref().for_each(|&(kind, from, to)| backend.copy_page(kind, from, to).unwrap());
            let mut next = load(&case);
            for kind in PageKind::ALL {
                let mut bytes = vec![0; backend.page_bytes(kind).unwrap()];
                for page in 0..case.page_count(kind) {
                    backend.export_page(kind, page, &mut bytes).unwrap();
                    next.import_page(kind, page, &bytes).unwrap();
                }
            }
            backend = next;
        }
        assert!(!found.is_empty() && found == expected, "{}", case.name);
    }
}
