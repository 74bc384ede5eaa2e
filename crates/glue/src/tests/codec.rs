//! The codec against bytes that wllama wrote, and against bytes that nobody should.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Map, Value, json};

use crate::codec::{Field, Reader, header};
use crate::{CompletionRequest, Message, Schema};

fn unhex(digits: &Value) -> Vec<u8> {
    let digits = digits.as_str().unwrap();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn vectors() -> Vec<(Message, Vec<u8>)> {
    let all: Vec<Value> = serde_json::from_str(include_str!("../../../../tests/fixtures/glue/glue.json")).unwrap();
    let read = |mut vector: Value| {
        if let Some(Value::Array(files)) = vector["fields"].get_mut("files") {
            files.iter_mut().for_each(|file| *file = unhex(file).into());
        }
        let bytes = unhex(&vector["hex"]);
        (serde_json::from_value(vector).unwrap(), bytes)
    };
    all.into_iter().map(read).collect()
}

#[test]
fn every_vector_is_read_and_written_byte_for_byte() {
    let vectors = vectors();
    assert_eq!(vectors.len(), 34);
    for (message, bytes) in vectors {
        assert_eq!(message.encode(), bytes, "{message:?}");
        assert_eq!(Message::decode(&bytes), Ok(message));
    }
}

#[test]
fn the_declaration_is_wllamas() {
    let declared = Map::from_iter(Message::SCHEMAS.iter().map(|Schema { id, fields, .. }| {
        let fields = fields.iter().map(|&(name, kind, is_nullable)| {
            json!([name, format!("{}{}", kind.name, if is_nullable { "?" } else { "" })])
        });
        (id.to_string(), fields.collect())
    }));
    let listed = include_str!("../../../../tests/fixtures/glue/glue-messages.json");
    assert_eq!(Value::Object(declared), serde_json::from_str::<Value>(listed).unwrap());
}

#[test]
fn the_types_that_no_message_has_are_read_and_written_too() {
    fn check<T: Field + PartialEq + Debug>(value: T, bytes: &[u8]) {
        let mut message = header("any_kind");
        value.write_tagged(&mut message);
        assert_eq!(&message[16..], bytes);
        assert_eq!(Reader::start(&message).unwrap().1.field("", ""), Ok(value));
    }
    check(vec![7u8, 8], &[5, 0, 0, 0, 2, 0, 0, 0, 7, 8]);
    check(vec![true, false], &[6, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn each_fault_is_named() {
    let good =
        Message::from(CompletionRequest { is_chat: true, data_json: "{}".into(), files: vec![vec![1]] }).encode();
    let changed = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let cases = [
        (good[..15].to_vec(), "only 15 bytes"),
        (changed(0, b"GGUF"), "starts with \"GGUF\""),
        (changed(4, &[2]), "version 2"),
        (changed(8, b"cncl\xff"), "id \"cncl\\xffreq\" is unknown"),
        (changed(16, &[0]), "cmpl_req.is_chat: it is null"),
        (changed(16, &[11]), "cmpl_req.is_chat: its tag is 11; it must be 1, for bool"),
        (changed(28, &[0xff; 4]), "cmpl_req.data_json: it goes past the end"),
        (changed(32, &[0xc3]), "cmpl_req.data_json: it is not valid UTF-8"),
        (changed(38, &[0xff; 4]), "cmpl_req.files: it goes past the end"),
        ([&good[..], &[0; 3]].concat(), "cmpl_req has 3 bytes after"),
    ];
    for (bytes, cause) in cases {
        let error = Message::decode(&bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn no_start_of_a_message_is_a_message() {
    for (_, bytes) in vectors() {
        assert!((0..bytes.len()).all(|len| Message::decode(&bytes[..len]).is_err()));
    }
}

fn any_value(kind: &str) -> BoxedStrategy<Value> {
    match kind {
        "bool" => any::<bool>().prop_map_into().boxed(),
        "int" => any::<i32>().prop_map_into().boxed(),
        "float" => any::<f32>().prop_map_into().boxed(),
        "str" => vec(any::<char>(), 0..8).prop_map(|chars| String::from_iter(chars).into()).boxed(),
        "raw" => vec(any::<u8>(), 0..8).prop_map_into().boxed(),
        array => vec(any_value(array.strip_prefix("arr_").unwrap()), 0..4).prop_map_into().boxed(),
    }
}

fn any_message() -> impl Strategy<Value = Message> {
    select(Message::SCHEMAS).prop_flat_map(|Schema { id, fields, .. }| {
        let fields = Vec::from_iter(fields.iter().map(|&(name, kind, is_nullable)| {
            let value = any_value(kind.name);
            (Just(name.to_owned()), if is_nullable { prop_oneof![value, Just(Value::Null)].boxed() } else { value })
        }));
        fields.prop_map(move |fields| {
            serde_json::from_value(json!({"name": id, "fields": Map::from_iter(fields)})).unwrap()
        })
    })
}

/// Whatever is accepted was read to its last byte.
fn decode_any(bytes: &[u8]) {
    if let Ok(message) = Message::decode(bytes) {
        assert_eq!(message.encode().len(), bytes.len());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1024,
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_message_comes_back(message in any_message()) {
        prop_assert_eq!(Message::decode(&message.encode()), Ok(message));
    }

    #[test]
    fn no_bytes_make_it_panic(schema in select(Message::SCHEMAS), bytes in vec(any::<u8>(), 0..64)) {
        decode_any(&bytes);
        decode_any(&[header(schema.id), bytes].concat());
    }

    #[test]
    fn no_damaged_vector_makes_it_panic(
        (_, mut bytes) in select(vectors()),
        changes in vec((any::<Index>(), prop_oneof![0..12u8, any::<u8>()]), 1..6),
    ) {
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
            decode_any(&bytes);
        }
    }
}
