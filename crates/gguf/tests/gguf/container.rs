use chaski_gguf::{Array, BlockType, Gguf, Metadata, TensorInfo, Value, Writer};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{data, read, seeded, write};

fn values() -> impl Strategy<Value = Value> {
    macro_rules! alone_or_in_arrays {
        ($($item:expr),*) => {
            prop_oneof![$($item.prop_map(Value::from), vec($item, 0..4).prop_map(Value::from)),*]
        };
    }
    let flat = alone_or_in_arrays! {
        any::<u8>(), any::<i8>(), any::<u16>(), any::<i16>(), any::<u32>(), any::<i32>(), any::<u64>(), any::<i64>(),
        -1e9f32..1e9, -1e99f64..1e99, any::<bool>(), any::<String>()
    };
    let nested = vec(vec(any::<u16>(), 0..3).prop_map(Array::U16), 0..3);
    prop_oneof![9 => flat, 1 => nested.prop_map(|arrays| Value::Array(Array::Nested(arrays)))]
}

fn shapes() -> impl Strategy<Value = (BlockType, Vec<usize>)> {
    (prop::sample::select(&BlockType::ALL[..]), vec(0..4usize, 1..=4)).prop_map(|(block_type, mut shape)| {
        shape[0] *= block_type.block_len();
        (block_type, shape)
    })
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn what_is_written_is_read_back(
        entries in vec((any::<String>(), values()), 0..8),
        shapes in vec(shapes(), 0..5),
        alignment in prop::option::of(0..10u32),
        piece_len in 1..500usize,
    ) {
        let mut metadata = Metadata::default();
        entries.into_iter().for_each(|(key, value)| metadata.set(key, value));
        alignment.into_iter().for_each(|power| metadata.set("general.alignment", 1u32 << power));
        let info = |(index, (block_type, shape))| TensorInfo::new(format!("t{index}"), shape, block_type).unwrap();
        let infos: Vec<_> = shapes.into_iter().enumerate().map(info).collect();
        let bytes: Vec<_> = (0..infos.iter().map(TensorInfo::bytes).sum()).map(|i: usize| (i % 251) as u8).collect();

        let gguf = read(&write(&metadata, &infos, &bytes, piece_len)).unwrap();
        prop_assert!(gguf.metadata.iter().eq(metadata.iter()));
        prop_assert!(gguf.tensors().map(|tensor| &**tensor).eq(&infos));
        let stored: Vec<_> = gguf.tensors().map(|tensor| tensor.read_rows(0..tensor.rows()).unwrap()).collect();
        prop_assert_eq!(stored.concat(), bytes);
    }
}

#[test]
fn the_writer_lays_out_a_file_as_python_does() {
    let original = std::fs::read(data("blocks.gguf")).unwrap();
    let gguf = read(&original).unwrap();
    assert_eq!(gguf.metadata.get::<u32>("general.alignment").unwrap(), 64);
    let infos: Vec<_> = gguf.tensors().map(|tensor| (**tensor).clone()).collect();
    let stored: Vec<_> = gguf.tensors().map(|tensor| tensor.read_rows(0..tensor.rows()).unwrap()).collect();
    assert!(write(&gguf.metadata, &infos, &stored.concat(), 1000) == original);
}

#[test]
fn version_2_reads_as_version_3() {
    let mut bytes = std::fs::read(data("blocks.gguf")).unwrap();
    let weights = |bytes: &[u8]| read(bytes).unwrap().tensor("weights").unwrap().dequantize().unwrap();
    let expected = weights(&bytes);
    bytes[4] = 2;
    assert_eq!(weights(&bytes), expected);
}

#[test]
fn a_header_may_be_longer_than_one_read() {
    let mut metadata = Metadata::default();
    metadata.set("tokens", (0..200_000).map(|id| id.to_string()).collect::<Vec<_>>());
    metadata.set("long", "x".repeat(3 << 20));
    assert!(read(&write(&metadata, &[], &[], 1)).unwrap().metadata == metadata);
}

#[test]
fn values_are_read_as_any_type_that_holds_them() {
    let metadata = Gguf::open(&data("split-00001-of-00003.gguf")).unwrap().metadata;
    assert_eq!(metadata.get::<i32>("small").unwrap(), -3);
    assert_eq!(metadata.get::<f32>("large").unwrap(), 2f32.powi(40));
    assert_eq!(metadata.get::<f32>("fraction").unwrap(), 0.25);
    assert!(metadata.get::<bool>("flag").unwrap());
    assert_eq!(metadata.get::<&[String]>("words").unwrap(), ["", "ñandú"]);
    assert_eq!(metadata.get::<Vec<usize>>("numbers").unwrap(), [1, 2, 3]);
    assert_eq!(metadata.optional::<u32>("absent").unwrap(), None);
    for (key, expected) in [("small", "but is -3"), ("large", "below 2^32"), ("absent", "\"absent\" is missing")] {
        let message = metadata.get::<u32>(key).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_writer_insists_on_the_right_amount_of_data() {
    let infos = [TensorInfo::new("t", vec![2], BlockType::F32).unwrap()];
    let writer = || Writer::new(Vec::new(), &Metadata::default(), &infos).unwrap();
    assert!(writer().write(&[0; 9]).is_err());
    let mut short = writer();
    short.write(&[0; 7]).unwrap();
    assert!(short.finish().is_err());
}
