//! The cases leave nothing out, and the report tells right back ends from wrong ones.

use std::task::{Context, Poll};

use chaski_gguf::BlockType;
use pollster::block_on;

use super::*;
use crate::{
    Activation, Attention, CacheType, Conv, Error, Linear, Lookup, NormKind, Op, Pairing, Reach, Routing, Scoring,
    Unary,
};

/// Fails to compile unless the patterns are exhaustive, and fails to pass unless each matches one of the items.
macro_rules! assert_covered {
    ($items:expr, $($pattern:pat),* $(,)?) => {
        $items.iter().for_each(|item| match item { $($pattern => ()),* });
        $(assert!($items.iter().any(|item| matches!(item, $pattern)), "no case has {}", stringify!($pattern));)*
    };
}

/// The ops that a case is there for, without those that only feed them.
fn tested(case: &Case) -> impl Iterator<Item = &Op> {
    case.graph.nodes().map(|(_, node)| &node.op).filter(|op| op.kind() == case.op)
}

#[test]
fn every_variant_of_every_op_has_a_case() {
    let cases = all();
    let ops = Vec::from_iter(cases.iter().flat_map(tested));
    assert_covered!(
        ops,
        Op::Embed { by: Lookup::Token, .. },
        Op::Embed { by: Lookup::Position, .. },
        Op::Embed { by: Lookup::TokenType, .. },
        Op::Input { first: 0 },
        Op::Input { first: 1.. },
        Op::ScatterRows { rest: None, .. },
        Op::ScatterRows { rest: Some(_), .. },
        Op::Regroup { .. },
        Op::Pool { .. },
        Op::Slice { heads: 1, .. },
        Op::Slice { heads: 0 | 2.., .. },
        Op::Concat { heads: 1, .. },
        Op::Concat { heads: 0 | 2.., .. },
        Op::HeadLinear { .. },
        Op::Mul { .. },
        Op::Route { routing: Routing { scoring: Scoring::Softmax, .. }, .. },
        Op::Route { routing: Routing { scoring: Scoring::Sigmoid, .. }, .. },
        Op::Experts { .. },
        Op::CausalConv { conv: Conv { activation: None, .. }, .. },
        Op::CausalConv { conv: Conv { activation: Some(_), .. }, .. },
        Op::GatedDelta { .. },
        Op::Unary { function: Unary::Sigmoid, .. },
        Op::GatherRows { .. },
        Op::Linear { linear: Linear { bias: None, .. }, .. },
        Op::Linear { linear: Linear { bias: Some(_), .. }, .. },
        Op::Norm { kind: NormKind::Rms, .. },
        Op::Norm { kind: NormKind::Layer, .. },
        Op::Unary { function: Unary::Scale(_), .. },
        Op::Unary { function: Unary::SoftCap(_), .. },
        Op::Unary { function: Unary::ExactGelu, .. },
        Op::Unary { function: Unary::Relu, .. },
        Op::Unary { function: Unary::Activation(Activation::Silu), .. },
        Op::Unary { function: Unary::Activation(Activation::Gelu), .. },
        Op::Unary { function: Unary::Activation(Activation::QuickGelu), .. },
        Op::Add { .. },
        Op::Glu { activation: Activation::Silu, .. },
        Op::Glu { activation: Activation::Gelu, .. },
        Op::Glu { activation: Activation::QuickGelu, .. },
        Op::Rope { .. },
        Op::Attention { attention: Attention { reach: Reach::Past, window: None, .. }, .. },
        Op::Attention { attention: Attention { reach: Reach::Past, window: Some(_), .. }, .. },
        Op::Attention { attention: Attention { reach: Reach::Memory, .. }, .. },
        Op::Attention { attention: Attention { reach: Reach::Sequence, .. }, .. },
        Op::Attention { attention: Attention { reach: Reach::Span, .. }, .. },
    );
    let pairing = |op: &&Op| if let Op::Rope { rope, .. } = op { Some(rope.pairing) } else { None };
    let pairings = Vec::from_iter(ops.iter().filter_map(pairing));
    assert_covered!(pairings, Pairing::Adjacent, Pairing::Halves);
}

#[test]
fn every_block_type_and_cache_type_has_a_case() {
    let cases = all();
    let ops = Vec::from_iter(cases.iter().flat_map(tested));
    for wanted in BlockType::ALL {
        assert!(ops.iter().any(|op| matches!(op, Op::Embed { table, .. } if table.block_type() == wanted)));
        assert!(ops.iter().any(|op| matches!(op, Op::Linear { linear, .. } if linear.weight.block_type() == wanted)));
    }
    let caches = |case: &&Case| {
        tested(case).any(|op| matches!(op, Op::Attention { attention, .. } if attention.reach.is_cached()))
    };
    let found = Vec::from_iter(cases.iter().filter(caches).map(|case| case.cache_types));
    for &keys in CacheType::ALL {
        for &values in CacheType::ALL {
            assert!(found.contains(&CacheTypes { keys, values }), "{keys} and {values}");
        }
    }
}

#[test]
fn no_two_cases_have_one_name() {
    let mut names = std::collections::HashSet::new();
    for Case { op, name, .. } in all() {
        assert!(names.insert(format!("{op} {name}")), "{op} {name}");
    }
}

type Tamper = fn(Outputs) -> Outputs;

/// The interpreter as a device that takes its time, with something done to its outputs. It copies the wrong pages.
struct Tampered {
    interpreter: Interpreter,
    tamper: Tamper,
    is_busy: bool,
}

impl Backend for Tampered {
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        self.is_busy = true;
        self.interpreter.submit_part(batch, part)
    }

    fn poll_done(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        context.waker().wake_by_ref();
        if std::mem::take(&mut self.is_busy) { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn outputs(&mut self) -> Outputs<'_> {
        assert!(!self.is_busy);
        (self.tamper)(self.interpreter.outputs())
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.interpreter.copy_page(kind, from + 2, to)
    }
}

fn tampered(tamper: Tamper) -> Device {
    Device::new("mock".to_owned(), move |graph, cache_types| {
        Ok(Box::new(Tampered { interpreter: Interpreter::new(graph.clone(), cache_types), tamper, is_busy: false }))
    })
}

/// A case whose outputs are two rows: 1, 2 and then 0, 0.
fn known_case() -> Case {
    let table = Random::new(0).table(2, &[1.0, 2.0, 0.0, 0.0]);
    Case::new(OpKind::Embed, "known".to_owned(), &[2], |g| g.gather_outputs(g.embed(table)))
}

fn lines_of(case: Case, devices: &[Device]) -> (Tally, Vec<String>) {
    let mut lines = Vec::new();
    (block_on(report(&[case], devices, |line| lines.push(line.to_owned()))), lines)
}

fn with_logit(outputs: Outputs, index: usize, value: f32) -> Outputs {
    outputs.logits[index] = value;
    outputs
}

#[test]
fn a_wrong_back_end_is_caught() {
    let broken = Device::new("mock".to_owned(), |_, _| Err(Error::Device("it is lost".to_owned())));
    for (device, error, cause) in [
        (tampered(|outputs| with_logit(outputs, 0, 1.0001)), "5.0e-5", "[0, 0] is 1.0001 instead of 1.0"),
        (tampered(|outputs| with_logit(outputs, 1, -f32::NAN)), "NaN", "[0, 1] is NaN instead of 2.0"),
        (tampered(|outputs| with_logit(outputs, 1, f32::INFINITY)), "inf", "[0, 1] is inf instead of 2.0"),
        (tampered(|outputs| with_logit(outputs, 3, 1e-20)), "8.5e17", "[1, 1] is 1e-20 instead of 0.0"),
        (tampered(|_| Outputs::default()), "inf", "0 values instead of 4"),
        (broken, "inf", "it is lost"),
    ] {
        let (tally, lines) = lines_of(known_case(), &[device]);
        assert_eq!(tally, Tally { passed: 0, failed: 1, unsupported: 0 }, "{cause}");
        assert_eq!(Vec::from_iter(lines[1].split_whitespace()), ["mock", "embed", "known", error, "2.0e-5", "FAILED"]);
        assert_eq!(lines[3..5], ["Failed:", &format!("  mock, embed, known: {cause}")]);
    }
}

#[test]
fn a_back_end_that_copies_the_wrong_page_is_caught() {
    let case = all().into_iter().find(|case| !case.page_copies.is_empty()).unwrap();
    assert_eq!(lines_of(case, &[tampered(|outputs| outputs)]).0.failed, 1);
}

#[test]
fn what_is_unsupported_is_listed_apart_from_what_passed() {
    let lacking = Device::new("lacking".to_owned(), |_, _| Err(Error::Unsupported("it has no tables".to_owned())));
    let (tally, lines) = lines_of(known_case(), &[lacking, tampered(|outputs| with_logit(outputs, 0, 1.00002))]);
    assert_eq!(tally, Tally { passed: 1, failed: 0, unsupported: 1 });
    let expected = [
        "device   op     case     error    bound  verdict",
        "mock     embed  known   1.0e-5   2.0e-5  ok",
        "",
        "Unsupported:",
        "  lacking, embed, known: it has no tables",
        "",
        "1 passed, 0 failed, 1 unsupported",
    ];
    assert_eq!(lines, expected);
}
