//! The buffer is read back by OpenVINO's rules, and held against the GGUF dequantizer.

use chaski_gguf::{BlockType, Coding, Scaling, Tensor};
use chaski_graph::cases::Random;
use chaski_graph::{Builder, CacheTypes, Linear};
use half::{bf16, f16};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{Codes, Element, Form, Policy, Region, Weights};
use crate::runtime::{Core, Input};
use crate::translate::{Recipe, Sizes, translate};
use crate::{Plugin, Requant, Settings, Target, ZeroPoints};

const FLOATS: [Element; 2] = [Element::F32, Element::F16];
/// The spacing of f16's subnormal numbers.
const TINY: f32 = f16::MIN_POSITIVE_SUBNORMAL.to_f32_const();

fn read(buffer: &[u8], region: Region, index: usize) -> f32 {
    let bytes = &buffer[region.offset..][..region.len][index * region.element.bits() / 8..];
    let nibble = bytes[0] >> (index % 2 * 4) << 4;
    match region.element {
        Element::F32 => f32::from_le_bytes(*bytes.first_chunk().unwrap()),
        Element::F16 => f16::from_le_bytes(*bytes.first_chunk().unwrap()).into(),
        Element::BF16 => bf16::from_le_bytes(*bytes.first_chunk().unwrap()).into(),
        Element::I8 => bytes[0].cast_signed().into(),
        Element::U8 => bytes[0].into(),
        Element::I4 => (nibble.cast_signed() >> 4).into(),
        Element::U4 => (nibble >> 4).into(),
        Element::I32 => unreachable!(),
    }
}

fn round_trip(tensor: &Tensor, form: Form) -> Vec<f32> {
    let mut weights = Weights::default();
    let matrix = weights.matrix(tensor, form);
    let mut buffer = vec![0; weights.len()];
    weights.fill(&mut buffer).unwrap();
    let of_group = |region: Option<Region>, index| Some(read(&buffer, region?, index / group_len(form)));
    let weight = |index| {
        let (zero, scale) = (of_group(matrix.zeros, index), of_group(matrix.scales, index));
        (read(&buffer, matrix.values, index) - zero.unwrap_or(0.0)) * scale.unwrap_or(1.0)
    };
    (0..tensor.elements()).map(weight).collect()
}

fn group_len(form: Form) -> usize {
    if let Form::Codes(Codes { group_len, .. }) = form { group_len } else { 1 }
}

fn policy(float: Element, requant: Requant, zero_points: ZeroPoints) -> Policy {
    let settings = Settings { mode: None, requant: Some(requant), zero_points: Some(zero_points) };
    Policy { plugin: Plugin::Cpu, settings, float }
}

/// No value is further off than `bound` says for the least and the greatest of its group.
#[track_caller]
fn assert_within(tensor: &Tensor, form: Form, bound: impl Fn(usize, f32, f32) -> f32) {
    let (expected, found, len) = (tensor.dequantize().unwrap(), round_trip(tensor, form), group_len(form));
    for (group, (expected, found)) in expected.chunks(len).zip(found.chunks(len)).enumerate() {
        let [min, max] = [f32::min, f32::max].map(|pick| expected.iter().copied().fold(0.0, pick));
        let bound = bound(group, min, max);
        let is_close = expected.iter().zip(found).all(|(expected, found)| (expected - found).abs() <= bound);
        assert!(is_close, "{tensor:?} as {form:?}, within {bound}: {found:?} instead of {expected:?}");
    }
}

/// Each group's step and offset, in a tensor that has blocks.
fn levels(tensor: &Tensor) -> Vec<[f32; 2]> {
    let (block_type, mut block) = (tensor.block_type(), chaski_gguf::Block::default());
    let Coding { group_len, scaling, .. } = block_type.coding().unwrap();
    let groups = block_type.block_len() / group_len;
    let of_block = |bytes| {
        block.decode(block_type, bytes);
        let (scale, min) = (block.scale.to_f32().abs(), block.min.to_f32().abs());
        let level = |group: usize| {
            [scaling.step(scale, block.group_scales[group]).abs(), min * f32::from(block.group_mins[group])]
        };
        Vec::from_iter((0..groups).map(level))
    };
    tensor.read_rows(0..tensor.rows()).unwrap().chunks(block_type.block_bytes()).flat_map(of_block).collect()
}

prop_compose! {
    /// With any codes, with the extreme ones, or with subnormal scales. Groups of the K types often have no step.
    fn any_blocks()(
        block_type in select(Vec::from_iter(BlockType::ALL.into_iter().filter(|known| known.coding().is_some()))),
        seed in any::<u64>(), rows in 1..6usize, blocks in 1..4usize, kind in 0..4,
    ) -> Tensor {
        let (mut random, width) = (Random::new(seed), blocks * block_type.block_len());
        match kind {
            0 => random.extreme_matrix(block_type, width),
            1 => random.faint_matrix(block_type, rows, width),
            _ => random.matrix(block_type, rows, width),
        }
    }
}

prop_compose! {
    /// Of any size, around zero or off it, and with a row of zeros.
    fn any_floats()(
        seed in any::<u64>(), width in select(vec![1, 7, 32, 50, 96, 128, 192, 384]), power in -20..8, shift in -2..=2,
    ) -> Tensor {
        let (mut random, size) = (Random::new(seed), 2f32.powi(power));
        let values = random.values(3 * width, size).into_iter().map(|x| x + shift as f32 * size);
        random.table(width, &Vec::from_iter(values.chain(vec![0.0; width])))
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn extraction_loses_only_the_rounding_of_scales_and_biases(tensor in any_blocks(), float in select(&FLOATS)) {
        let (levels, coding) = (levels(&tensor), tensor.block_type().coding().unwrap());
        let codes = coding.levels.map_or(1u32 << coding.bits, |levels| levels.map(i8::unsigned_abs).into_iter().max().unwrap().into()) as f32;
        // Only a whole multiple of an f16 cannot fall between the subnormal ones.
        let underflows = if coding.scaling == Scaling::Parts(1) { 0.0 } else { codes / 2.0 };
        let (epsilon, tiny) = if float == Element::F16 { (f16::EPSILON.to_f32(), TINY) } else { (f32::EPSILON, 0.0) };
        let form = policy(float, Requant::None, ZeroPoints::Bias).form(&tensor, false);
        assert_within(&tensor, form, |group, _, _| {
            let [step, offset] = levels[group];
            2.0 * epsilon * (codes * step + offset) + tiny * (step + underflows)
        });
    }

    #[test]
    fn an_integer_zero_point_costs_at_most_half_a_step(tensor in any_blocks()) {
        let (levels, form) = (levels(&tensor), policy(Element::F32, Requant::None, ZeroPoints::Integer).form(&tensor, false));
        let Form::Codes(Codes { code, zero, .. }) = form else { panic!() };
        assert_eq!(zero, tensor.block_type().coding().unwrap().has_min.then_some(code));
        // A group whose levels do not reach zero gets wider ones that do.
        assert_within(&tensor, form, |group, min, max| 0.501 * levels[group][0].max((max - min) / ((1 << code.bits()) - 1) as f32));
    }

    #[test]
    fn requantizing_costs_at_most_what_the_step_allows(
        tensor in prop_oneof![any_blocks(), any_floats()], float in select(&FLOATS), requant in select(&Requant::ALL[1..]),
    ) {
        let form = policy(float, requant, ZeroPoints::Bias).form(&tensor, false);
        assert_within(&tensor, form, |_, min, max| {
            let (steps, span, share) = match form.element() {
                Element::F16 => return (max - min) * f16::EPSILON.to_f32() / 2.0 + TINY / 2.0,
                // The side opposite the largest value has one level less.
                Element::I4 => (8.0, max.max(-min), 1.0),
                Element::I8 => (127.0, max.max(-min), 0.5),
                _ => (255.0, max - min, 0.5),
            };
            // Rounding the scale moves the outermost level by so much.
            let drift = if float == Element::F16 { span * f16::EPSILON.to_f32() + steps * TINY } else { 0.0 };
            1.001 * share * span / steps + drift
        });
    }
}

#[test]
fn floats_pass_through() {
    use BlockType::*;
    for (block_type, kept) in [(F32, F32), (F16, F16), (BF16, BF16), (F8_E4M3, F16)] {
        let tensor = Random::new(0).matrix(block_type, 3, 7);
        for plugin in Plugin::ALL.iter().copied() {
            let form = Policy { plugin, settings: Settings::default(), float: Element::F16 }.form(&tensor, false);
            assert_eq!((form, round_trip(&tensor, form)), (Form::Floats(kept), tensor.dequantize().unwrap()));
        }
    }
}

#[test]
fn each_type_has_the_bits_and_groups_of_its_name_where_they_fit() {
    use {Element::*, Requant::*};
    let shape = |policy: Policy, width, is_delicate| {
        let form = policy.form(&Random::new(0).matrix(BlockType::Q5_0, 1, width), is_delicate);
        (form.element(), group_len(form))
    };
    for (requant, width, is_delicate, expected) in [
        (None, 256, false, (I8, 32)),
        (Requant::F16, 256, true, (Element::F16, 1)),
        (Q4_0_C, 256, false, (I4, 256)),
        (Q4_0_128, 256, false, (I4, 128)),
        (Q4_0_128, 576, false, (I4, 64)),
        (Q4_0_128, 256, true, (I8, 256)),
        (Q8_0_C, 256, false, (I8, 256)),
        (Q8_0_32, 256, true, (I8, 32)),
        (Q8_1_C, 256, false, (U8, 256)),
    ] {
        assert_eq!(shape(policy(F32, requant, ZeroPoints::Bias), width, is_delicate), expected, "{requant}");
    }
    let by_default = |&plugin| shape(Policy { plugin, settings: Settings::default(), float: F32 }, 256, false);
    assert_eq!(Vec::from_iter(Plugin::ALL.iter().map(by_default)), [(I8, 32), (I8, 32), (I4, 128)]);
}

#[test]
fn tied_weights_are_held_once() {
    let (mut weights, tensor) = (Weights::default(), Random::new(0).matrix(BlockType::F16, 2, 32));
    let offsets = [BlockType::F16, BlockType::F32, BlockType::F16]
        .map(|float| weights.matrix(&tensor, Form::Floats(float)).values.offset);
    assert_eq!((offsets, weights.len()), ([0, 128, 0], 384));
}

/// This also runs the forms with f16 scales, which only GPUs and NPUs get.
#[test]
#[ignore = "needs OpenVINO"]
fn openvino_reads_every_form_as_these_tests_do() {
    const WIDTH: usize = 256;
    let (target, mut random) = (Target::default().device().unwrap().target, Random::new(0));
    let mut core = Core::new().unwrap();
    core.set_property(target, "INFERENCE_PRECISION_HINT", "f32").unwrap();
    let identity = Vec::from_iter((0..WIDTH * WIDTH).map(|index| f32::from(index % (WIDTH + 1) == 0)));
    let identity = random.table(WIDTH, &identity);

    // One type for each form, since compiling takes its time.
    let mut extractions = Vec::from_iter(
        ZeroPoints::ALL.iter().flat_map(|&zeros| BlockType::ALL.map(|known| (known, Requant::None, zeros))),
    );
    let mut forms = Vec::new();
    extractions.retain(|&(known, requant, zeros)| {
        let form = policy(Element::F32, requant, zeros).form(&random.matrix(known, 1, WIDTH), false);
        forms.push(form);
        !forms[..forms.len() - 1].contains(&form)
    });
    let requants = Requant::ALL.iter().map(|&requant| (BlockType::Q6_K, requant, ZeroPoints::Bias));
    for (block_type, requant, zero_points) in extractions.into_iter().chain(requants) {
        for policy in FLOATS.map(|float| policy(float, requant, zero_points)) {
            let (g, weight) = (Builder::default(), random.matrix(block_type, WIDTH, WIDTH));
            let columns = g.linear(
                g.embed_by(chaski_graph::Lookup::Position, identity.clone()),
                Linear { weight: weight.clone(), bias: None },
            );
            let both = g.concat(g.embed(weight.clone()), columns);
            let recipe = Recipe { policy, cache_types: CacheTypes::default(), is_stateful: false };
            let model = translate(&g.finish([both]), recipe, Sizes::default()).unwrap();
            let compiled =
                core.compile(target, &model.xml, model.weights.len(), |buffer| model.weights.fill(buffer)).unwrap();

            let (mut request, mut found) = (compiled.request().unwrap(), Vec::<f32>::new());
            let mut lookups = [(); 2].map(|()| Vec::from_iter(0..WIDTH as i32));
            let mut inputs = lookups.each_mut().map(|rows| Input {
                element: Element::I32,
                shape: vec![WIDTH],
                bytes: bytemuck::cast_slice_mut(rows),
            });
            request.run(&mut inputs).unwrap();
            request.read_result(0, |bytes| found.extend(bytemuck::cast_slice::<_, f32>(bytes))).unwrap();

            let [table, matrix] =
                [true, false].map(|is_delicate| round_trip(&weight, policy.form(&weight, is_delicate)));
            let bound = 2e-5 * table.iter().fold(0.0, |largest, x| x.abs().max(largest));
            for (row, column) in (0..WIDTH).flat_map(|row| (0..WIDTH).map(move |column| (row, column))) {
                let pairs = [(table[row * WIDTH + column], column), (matrix[column * WIDTH + row], WIDTH + column)];
                for (expected, found) in pairs.map(|(expected, at)| (expected, found[2 * row * WIDTH + at])) {
                    assert!(
                        (expected - found).abs() <= bound,
                        "{block_type}, {policy:?}: {found} instead of {expected}"
                    );
                }
            }
        }
    }
}
