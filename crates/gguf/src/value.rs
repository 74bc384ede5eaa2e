//! Metadata values, and their encoding.

use std::fmt;

use crate::read::Cursor;
use crate::{Error, Result};

const ARRAY_TAG: u32 = 9;
/// Real files do not nest arrays at all; the limit keeps a damaged one from exhausting the stack.
const MAX_NESTING: usize = 8;

/// A value that has a place in a GGUF header.
pub(crate) trait Encoded: Sized {
    /// The fewest bytes that one value takes.
    const MIN_BYTES: u64;
    fn decode(cursor: &mut Cursor) -> Result<Self>;
    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! encoded_numbers {
    ($($number:ty)*) => {$(
        impl Encoded for $number {
            const MIN_BYTES: u64 = size_of::<Self>() as u64;
            fn decode(cursor: &mut Cursor) -> Result<Self> {
                cursor.array().map(Self::from_le_bytes)
            }
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
encoded_numbers!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

impl Encoded for bool {
    const MIN_BYTES: u64 = 1;
    fn decode(cursor: &mut Cursor) -> Result<Self> {
        Ok(u8::decode(cursor)? != 0)
    }
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Encoded for String {
    const MIN_BYTES: u64 = 8;
    fn decode(cursor: &mut Cursor) -> Result<Self> {
        let len = cursor.count("a string's length", 1)?;
        Ok(String::from_utf8_lossy(cursor.take(len)?).into_owned())
    }
    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u64).encode(out);
        out.extend(self.as_bytes());
    }
}

fn decode_items<T: Encoded>(cursor: &mut Cursor) -> Result<Vec<T>> {
    (0..cursor.count("an array's length", T::MIN_BYTES)?).map(|_| T::decode(cursor)).collect()
}

fn encode_items<T>(tag: u32, items: &[T], encode: fn(&T, &mut Vec<u8>), out: &mut Vec<u8>) {
    tag.encode(out);
    (items.len() as u64).encode(out);
    items.iter().for_each(|item| encode(item, out));
}

fn unknown_tag(tag: u32) -> Error {
    Error::Damaged(format!("a metadata value has the unknown type {tag}"))
}

/// Declares [`Value`] and [`Array`] from one table of tags and types.
macro_rules! values {
    ($($tag:literal $name:ident $type:ty,)*) => {
        /// One metadata value.
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "the variants are named after their types")]
        pub enum Value { $($name($type),)* Array(Array) }

        /// An array of values of one type.
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "the variants are named after their types")]
        pub enum Array { $($name(Vec<$type>),)* Nested(Vec<Array>) }

        $(
            impl From<$type> for Value {
                fn from(value: $type) -> Self { Self::$name(value) }
            }
            impl From<Vec<$type>> for Value {
                fn from(items: Vec<$type>) -> Self { Self::Array(Array::$name(items)) }
            }
        )*

        impl Encoded for Value {
            const MIN_BYTES: u64 = 5;
            fn decode(cursor: &mut Cursor) -> Result<Self> {
                match u32::decode(cursor)? {
                    $($tag => Encoded::decode(cursor).map(Self::$name),)*
                    ARRAY_TAG => Array::decode(cursor, 0).map(Self::Array),
                    tag => Err(unknown_tag(tag)),
                }
            }
            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$name(value) => { u32::encode(&$tag, out); value.encode(out) })*
                    Self::Array(array) => { ARRAY_TAG.encode(out); array.encode(out) }
                }
            }
        }

        impl Array {
            /// The number of items.
            pub fn count(&self) -> usize {
                match self { $(Self::$name(items) => items.len(),)* Self::Nested(items) => items.len() }
            }

            /// A copy of each item.
            pub fn values(&self) -> Box<dyn Iterator<Item = Value> + '_> {
                match self {
                    $(Self::$name(items) => Box::new(items.iter().cloned().map(Value::$name)),)*
                    Self::Nested(items) => Box::new(items.iter().cloned().map(Value::Array)),
                }
            }

            fn decode(cursor: &mut Cursor, depth: usize) -> Result<Self> {
                match u32::decode(cursor)? {
                    $($tag => decode_items(cursor).map(Self::$name),)*
                    ARRAY_TAG if depth < MAX_NESTING => {
                        let count = cursor.count("an array's length", 12)?;
                        (0..count).map(|_| Self::decode(cursor, depth + 1)).collect::<Result<_>>().map(Self::Nested)
                    }
                    ARRAY_TAG => Err(Error::Damaged(format!("arrays are nested more than {MAX_NESTING} deep"))),
                    tag => Err(unknown_tag(tag)),
                }
            }

            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$name(items) => encode_items($tag, items, Encoded::encode, out),)*
                    Self::Nested(items) => encode_items(ARRAY_TAG, items, Self::encode, out),
                }
            }
        }

        /// One short line: long strings and arrays are cut.
        impl fmt::Display for Value {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                const SHOWN_ITEMS: usize = 4;
                const SHOWN_CHARS: usize = 80;
                match self {
                    Self::String(text) if text.chars().nth(SHOWN_CHARS).is_some() => {
                        write!(f, "{:?}… ({} bytes)", String::from_iter(text.chars().take(SHOWN_CHARS)), text.len())
                    }
                    $(Self::$name(value) => write!(f, "{value:?}"),)*
                    Self::Array(array) => {
                        let shown: Vec<_> = array.values().take(SHOWN_ITEMS).map(|item| item.to_string()).collect();
                        match array.count() {
                            0..=SHOWN_ITEMS => write!(f, "[{}]", shown.join(", ")),
                            count => write!(f, "[{}, …] ({count} items)", shown.join(", ")),
                        }
                    }
                }
            }
        }
    };
}
values! {
    0 U8 u8, 1 I8 i8, 2 U16 u16, 3 I16 i16, 4 U32 u32, 5 I32 i32, 6 F32 f32, 7 Bool bool, 8 String String,
    10 U64 u64, 11 I64 i64, 12 F64 f64,
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl Value {
    fn integer(&self) -> Option<i128> {
        Some(match *self {
            Self::U8(n) => n.into(),
            Self::I8(n) => n.into(),
            Self::U16(n) => n.into(),
            Self::I16(n) => n.into(),
            Self::U32(n) => n.into(),
            Self::I32(n) => n.into(),
            Self::U64(n) => n.into(),
            Self::I64(n) => n.into(),
            _ => return None,
        })
    }
}

/// A Rust type that metadata can be read as. Writers differ in the width of integers, so any that fits will do.
pub trait FromValue<'a>: Sized {
    /// What to call the type in an error.
    const EXPECTED: &'static str;
    /// `None` if the value is of another kind.
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty, $expected:literal, |$value:ident| $convert:expr;)*) => {$(
        impl<'a> FromValue<'a> for $type {
            const EXPECTED: &'static str = $expected;
            fn from_value($value: &'a Value) -> Option<Self> {
                $convert
            }
        }
    )*};
}
from_value! {
    u32, "a whole number below 2^32", |value| value.integer()?.try_into().ok();
    i32, "a 32-bit integer", |value| value.integer()?.try_into().ok();
    usize, "a whole number", |value| value.integer()?.try_into().ok();
    f32, "a number", |value| match *value {
        Value::F32(x) => Some(x),
        Value::F64(x) => Some(x as f32),
        _ => value.integer().map(|n| n as f32),
    };
    bool, "true or false", |value| if let Value::Bool(flag) = value { Some(*flag) } else { None };
    &'a str, "a string", |value| if let Value::String(text) = value { Some(text) } else { None };
    &'a [String], "an array of strings", |value| {
        if let Value::Array(Array::String(items)) = value { Some(items) } else { None }
    };
}

impl<T: for<'b> FromValue<'b>> FromValue<'_> for Vec<T> {
    const EXPECTED: &'static str = "an array of numbers or flags";
    fn from_value(value: &Value) -> Option<Self> {
        let Value::Array(array) = value else { return None };
        array.values().map(|item| T::from_value(&item)).collect()
    }
}
