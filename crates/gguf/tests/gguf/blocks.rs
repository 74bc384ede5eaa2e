use chaski_gguf::{Block, BlockType, Gguf, Tensor};
use proptest::prelude::*;

use crate::{data, seeded};

/// A prime that an f32 holds exactly.
const CHECKSUM_MODULUS: i64 = 16_777_213;

fn vector(name: &str) -> Tensor {
    Gguf::open(&data("blocks.gguf")).unwrap().tensor(name).unwrap().clone()
}

fn stored(tensor: &Tensor) -> Vec<u8> {
    tensor.read_rows(0..tensor.rows()).unwrap().into_owned()
}

fn quantize(block_type: BlockType, values: &[f32]) -> Vec<u8> {
    let mut bytes = vec![0xAA; block_type.bytes_for(values.len())];
    block_type.quantize(values, &mut bytes);
    bytes
}

fn round_trip(block_type: BlockType, values: &[f32]) -> Vec<f32> {
    let mut back = vec![f32::NAN; values.len()];
    block_type.dequantize(&quantize(block_type, values), &mut back);
    back
}

fn rms_error(a: &[f32], b: &[f32]) -> f32 {
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / a.len() as f32).sqrt()
}

fn quantized_types() -> impl Iterator<Item = BlockType> {
    BlockType::WRITABLE.into_iter().filter(|block_type| block_type.coding().is_some())
}

#[test]
fn random_blocks_dequantize_as_in_python() {
    let bits = |tensor: Tensor| -> Vec<_> {
        tensor.dequantize().unwrap().into_iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect()
    };
    for block_type in BlockType::ALL {
        let random = vector(&format!("{block_type}.random"));
        assert_eq!(random.block_type(), block_type);
        assert_eq!(bits(random), bits(vector(&format!("{block_type}.values"))), "{block_type}");
    }
}

/// Random blocks reach only some of a book's entries.
#[test]
fn code_books_are_pythons() {
    for block_type in BlockType::ALL.into_iter().filter(|block_type| !block_type.code_book().is_empty()) {
        let coding = block_type.coding().unwrap();
        let (len, bits) = if coding.bits == 4 { (4, 4) } else { (8, 2) };
        let codes = block_type.code_book().iter().flat_map(|entry| (0..len).map(move |i| entry >> (i * bits)));
        let levels = codes.map(|code| coding.level(code as u8 % (1 << bits)));
        let checksum = levels.fold(0, |sum, level| (sum * 31 + i64::from(level)).rem_euclid(CHECKSUM_MODULUS));
        assert_eq!(vector(&format!("{block_type}.book")).dequantize().unwrap(), [checksum as f32], "{block_type}");
    }
}

#[test]
fn types_with_a_rounding_rule_give_pythons_bytes() {
    let weights = vector("weights").dequantize().unwrap();
    for block_type in BlockType::WRITABLE.into_iter().filter(|block_type| block_type.block_len() <= 32) {
        assert!(quantize(block_type, &weights) == stored(&vector(&format!("{block_type}.quantized"))), "{block_type}");
    }
}

#[test]
fn k_types_err_no_more_than_llama_cpps() {
    let weights = vector("weights").dequantize().unwrap();
    for block_type in BlockType::WRITABLE.into_iter().filter(|block_type| block_type.block_len() == 256) {
        let ours = rms_error(&round_trip(block_type, &weights), &weights);
        let theirs = rms_error(&vector(&format!("{block_type}.quantized")).dequantize().unwrap(), &weights);
        assert!(ours <= theirs, "{block_type}: {ours} against {theirs}");
    }
}

#[test]
fn zeros_stay_zeros_and_constants_stay_close() {
    for block_type in BlockType::WRITABLE {
        assert_eq!(round_trip(block_type, &[0.0; 256]), [0.0; 256], "{block_type}");
        for constant in [-3.0, 0.25] {
            let error = rms_error(&round_trip(block_type, &[constant; 256]), &[constant; 256]);
            assert!(error <= constant.abs() / 500.0, "{block_type} of {constant}: {error}");
        }
    }
}

#[test]
fn a_nan_is_quantized_as_zero() {
    let mut weights = vector("weights").dequantize().unwrap();
    for block_type in quantized_types() {
        weights[0] = 0.0;
        let expected = quantize(block_type, &weights);
        weights[0] = f32::NAN;
        assert!(quantize(block_type, &weights) == expected, "{block_type}");
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn encode_undoes_decode(bytes in prop::collection::vec(any::<u8>(), 210)) {
        for block_type in quantized_types() {
            let (mut block, mut again) = (Block::default(), vec![0xAA; block_type.block_bytes()]);
            block.decode(block_type, &bytes);
            block.encode(block_type, &mut again);
            prop_assert_eq!(&again, &bytes[..again.len()], "{}", block_type);
        }
    }

    /// Rounding to levels a step apart errs by step / √12 on average, and never by more than half a step.
    #[test]
    fn the_error_is_within_half_a_step(
        unit in prop::collection::vec(-1f32..1.0, 512),
        exponent in -8..12,
        centre in prop::sample::select(vec![-1f32, 0.0, 1.0]),
    ) {
        let scale = 2f32.powi(exponent);
        let values: Vec<_> = unit.iter().map(|x| (x + centre) * scale).collect();
        for block_type in quantized_types() {
            let coding = block_type.coding().unwrap();
            let span = 2.0 * scale * if coding.has_min { 1.0 } else { 1.0 + centre.abs() };
            let step = span / ((1 << coding.bits) - 1) as f32;
            let error = rms_error(&round_trip(block_type, &values), &values);
            prop_assert!(error <= step / 2.0, "{}: {} with a step of {}", block_type, error, step);
        }
    }

    #[test]
    fn any_values_give_finite_blocks(
        palette in prop::collection::vec(prop::num::f32::ANY, 1..5),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 256),
    ) {
        let values: Vec<_> = picks.iter().map(|pick| *pick.get(&palette)).collect();
        for block_type in quantized_types() {
            prop_assert!(round_trip(block_type, &values).iter().all(|x| x.is_finite()), "{}", block_type);
        }
    }

    #[test]
    fn tiny_values_stay_tiny(unit in prop::collection::vec(-1f32..1.0, 256), exponent in -149..-20) {
        let scale = 2f64.powi(exponent) as f32;
        let values: Vec<_> = unit.iter().map(|x| x * scale).collect();
        for block_type in quantized_types() {
            prop_assert!(round_trip(block_type, &values).iter().all(|x| x.abs() <= 4.0 * scale), "{}", block_type);
        }
    }
}
