//! Changes a case so that it stays JSON.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

use crate::{case, fields, fixtures, input, items, text};

/// Makes the next input of an earlier one.
pub struct Mutator {
    seeds: Vec<Vec<u8>>,
    /// Every field of the seeds, at any depth.
    fields: Vec<(String, Value)>,
    /// The short strings and the fields' names in the code under test, which make a dictionary that cannot go stale.
    words: Vec<String>,
    odd_values: Value,
}

impl Mutator {
    /// `sources` are paths in `crates/`.
    pub fn new(seeds: Vec<Vec<u8>>, sources: &[&str]) -> Self {
        let mut fields = Vec::new();
        seeds.iter().filter_map(|seed| case(seed)).for_each(|case| collect_fields(&case, &mut fields));
        let files = sources.iter().flat_map(|source| fixtures::files_under(&fixtures::path("crates").join(source)));
        let words = BTreeSet::from_iter(files.flat_map(|file| words(&fs::read_to_string(file).unwrap())));
        #[rustfmt::skip]
        let odd_values = json!([
            0, 1, 2, 3, -1, 31, 32, 33, 255, 256, 65536, i32::MAX, i32::MIN, u32::MAX, 1u64 << 32, 1u64 << 62, i64::MAX,
            i64::MIN, u64::MAX, 0.0, -0.0, 0.5, -1.5, 1e-45, 3e38, 1e300, -1e300, null, true, false, "", " ", "\r\n", "\0",
            "é", "🦙", "\u{feff}", [], [[]], [null], [""], [0], {}, {"": {}},
        ]);
        Self { seeds, fields, words: Vec::from_iter(words), odd_values }
    }

    /// As `LLVMFuzzerCustomMutator`.
    pub fn mutate(&self, buffer: &mut [u8], len: usize, max_len: usize, seed: u32) -> usize {
        let random = &mut Rng::with_seed(seed.into());
        let next = match case(&buffer[..len]) {
            _ if len < 2 || random.u8(..50) == 0 => random.choice(&self.seeds).unwrap().clone(),
            None => return fuzzer_mutate(buffer, len, max_len),
            Some(mut case) => {
                self.change(&mut case, random);
                input(case)
            }
        };
        if next.len() > max_len {
            return len.min(max_len);
        }
        buffer[..next.len()].copy_from_slice(&next);
        next.len()
    }

    fn change(&self, case: &mut Value, random: &mut Rng) {
        let other = pick(case, random).1.clone();
        if let (Some(old), 0) = (other.as_u64().filter(|&old| old > 2), random.u8(..3)) {
            // A size has to change wherever it occurs, or the first check refuses the case.
            return replace_all(case, &other, &nearby(old, random).into());
        }
        let (name, value) = pick(case, random);
        let namesakes = || Vec::from_iter(self.fields.iter().filter(|(field, _)| *field == name));
        match random.u8(..12) {
            0 | 1 => *value = self.any_value(random),
            2 => *value = other,
            3 if let Some((_, namesake)) = random.choice(namesakes()) => *value = namesake.clone(),
            4 if random.u8(..4) == 0 => *value = json!([value.take()]),
            _ => self.change_within(value, other, random),
        }
    }

    /// The value keeps its type.
    fn change_within(&self, value: &mut Value, other: Value, random: &mut Rng) {
        match value {
            Value::Null => *value = self.any_value(random),
            Value::Bool(flag) => *flag ^= true,
            Value::Number(number) => match number.as_u64() {
                Some(whole) => *value = nearby(whole, random).into(),
                None => *value = (number.as_f64().unwrap() * (random.f64() * 5.0 - 1.0)).into(),
            },
            Value::String(string) if random.bool() => {
                let mut bytes = std::mem::take(string).into_bytes();
                let len = bytes.len();
                bytes.resize(len + 32, 0);
                let len = fuzzer_mutate(&mut bytes, len, len + 32);
                *string = String::from_utf8_lossy(&bytes[..len]).into_owned();
            }
            Value::String(string) => {
                let place = string.floor_char_boundary(random.usize(..=string.len()));
                let value = self.any_value(random);
                string.insert_str(place, value.as_str().unwrap_or(text(&other)));
            }
            Value::Array(list) => match (random.usize(..=list.len()), random.u8(..5)) {
                (place, 0) if place < list.len() => _ = list.remove(place),
                (place, 1) => list.truncate(place),
                (place, 2) => list.insert(place, self.any_value(random)),
                (place, _) => list.insert(place, random.choice(&*list).cloned().unwrap_or(other)),
            },
            Value::Object(object) => match (random.choice(object.keys()).cloned(), random.u8(..5)) {
                (Some(key), 0) => _ = object.shift_remove(&key),
                (_, 1 | 2) => object.extend(random.choice(&self.fields).cloned()),
                (key, _) => {
                    // The keys of a GGUF file share their start, which the code leaves out.
                    let start = key.as_deref().and_then(|key| key.split_once('.')).filter(|_| random.bool());
                    let start = start.map(|(start, _)| format!("{start}.")).unwrap_or_default();
                    let value = if random.bool() { other } else { self.any_value(random) };
                    object.insert(start + random.choice(&self.words).unwrap(), value);
                }
            },
        }
    }

    fn any_value(&self, random: &mut Rng) -> Value {
        match random.u8(..4) {
            0 => random.choice(&self.words).unwrap().as_str().into(),
            1 if let Some((_, value)) = random.choice(&self.fields) => value.clone(),
            _ => random.choice(items(&self.odd_values)).unwrap().clone(),
        }
    }
}

/// A value inside a case, with the name of the field that it is in. A long list is no likelier than a number beside it.
fn pick<'a>(case: &'a mut Value, random: &mut Rng) -> (String, &'a mut Value) {
    let (mut name, mut value) = (String::new(), case);
    loop {
        // Flags and names beside an object would otherwise take most of the changes.
        let weight = |child: &Value| 1 + (items(child).len() + fields(child).count()).min(7);
        let children = items(value).iter().chain(fields(value).map(|(_, child)| child));
        let tickets = children.enumerate().flat_map(|(index, child)| std::iter::repeat_n(index, weight(child)));
        let Some(index) = random.choice(Vec::from_iter(tickets)) else { return (name, value) };
        value = match value {
            Value::Object(object) => {
                let (key, child) = object.iter_mut().nth(index).unwrap();
                name.clone_from(key);
                child
            }
            list => &mut list[index],
        };
        if random.u8(..4) == 0 {
            return (name, value);
        }
    }
}

fn nearby(number: u64, random: &mut Rng) -> u64 {
    match random.u8(..7) {
        0 => number.wrapping_add(1),
        1 => number.wrapping_sub(1),
        2 => number.wrapping_mul(2),
        3 => number / 2,
        4 => random.u64(..) >> random.u8(..64),
        5 => 1 << random.u8(..64),
        _ => random.u64(..20),
    }
}

fn replace_all(value: &mut Value, old: &Value, new: &Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| replace_all(item, old, new)),
        Value::Object(object) => object.values_mut().for_each(|item| replace_all(item, old, new)),
        _ if value == old => value.clone_from(new),
        _ => {}
    }
}

fn collect_fields(value: &Value, found: &mut Vec<(String, Value)>) {
    // Larger objects are tables of tokens or tensors.
    if fields(value).count() < 100 {
        found.extend(fields(value).map(|(name, child)| (name.clone(), child.clone())));
    }
    items(value).iter().chain(fields(value).map(|(_, child)| child)).for_each(|child| collect_fields(child, found));
}

fn words(source: &str) -> Vec<String> {
    let strings = source.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
    let names = source.lines().filter_map(|line| line.split_once(": Option<")?.0.rsplit([' ', '#']).next());
    let is_word = |word: &&str| (1..48).contains(&word.len()) && !word.contains(' ');
    strings.chain(names).filter(is_word).map(|word| word.replace("\\n", "\n")).collect()
}
