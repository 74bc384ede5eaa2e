//! GLUE's bytes: a header, and then each field as a tag and a payload, all little-endian and unpadded.

const MAGIC: [u8; 4] = *b"GLUE";
const VERSION: u32 = 1;
const NULL_TAG: u32 = 0;

/// Why some bytes are no message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum DecodeError {
    #[error("the message has only {0} bytes; even its header takes 16")]
    NoHeader(usize),
    #[error("the message starts with \"{}\"; it must start with \"GLUE\"", .0.escape_ascii())]
    Magic([u8; 4]),
    #[error("GLUE version {0} is not supported; send version {VERSION}")]
    Version(u32),
    #[error("the message id \"{}\" is unknown; send the messages of wllama 3.5", .0.escape_ascii())]
    Id([u8; 8]),
    #[error("{id}.{field}: {cause}")]
    Field { id: &'static str, field: &'static str, cause: FieldError },
    #[error("{id} has {count} bytes after its last field; send the fields of wllama 3.5")]
    Trailing { id: &'static str, count: usize },
}

/// What is wrong with one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum FieldError {
    #[error("it goes past the end of the message; send the whole message")]
    PastEnd,
    #[error("it is null, but may not be; give it a value")]
    Null,
    #[error("its tag is {found}; it must be {}, for {}", .expected.tag, .expected.name)]
    Tag { found: u32, expected: Kind },
    #[error("it is not valid UTF-8; encode text as UTF-8")]
    Utf8,
}

/// A type of field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// What comes before the payload.
    pub tag: u32,
    /// Such as `arr_str`.
    pub name: &'static str,
}

/// Starts a message.
pub fn header(id: &str) -> Vec<u8> {
    [&MAGIC, &VERSION.to_le_bytes(), id.as_bytes()].concat()
}

/// The bytes that are not read yet.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Checks the header, and gives the message's id.
    pub fn start(bytes: &'a [u8]) -> Result<([u8; 8], Self), DecodeError> {
        let mut reader = Self(bytes);
        match (reader.array(), reader.word(), reader.array()) {
            (Ok(magic), ..) if magic != MAGIC => Err(DecodeError::Magic(magic)),
            (_, Ok(version), _) if version != VERSION => Err(DecodeError::Version(version)),
            (.., Ok(id)) => Ok((id, reader)),
            _ => Err(DecodeError::NoHeader(bytes.len())),
        }
    }

    pub fn field<T: Field>(&mut self, id: &'static str, field: &'static str) -> Result<T, DecodeError> {
        let value = self.word().and_then(|tag| T::read_after(tag, self));
        value.map_err(|cause| DecodeError::Field { id, field, cause })
    }

    pub fn end(self, id: &'static str) -> Result<(), DecodeError> {
        if self.0.is_empty() { Ok(()) } else { Err(DecodeError::Trailing { id, count: self.0.len() }) }
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], FieldError> {
        self.0.split_off(..len).ok_or(FieldError::PastEnd)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], FieldError> {
        self.take(N).map(|bytes| bytes.try_into().expect("the length is N"))
    }

    fn word(&mut self) -> Result<u32, FieldError> {
        self.array().map(u32::from_le_bytes)
    }
}

/// What follows a tag, or is an element of an array. It takes at least four bytes.
trait Payload: Sized {
    fn read(reader: &mut Reader) -> Result<Self, FieldError>;
    fn write(&self, out: &mut Vec<u8>);
}

fn write_len(len: usize, out: &mut Vec<u8>) {
    out.extend(u32::try_from(len).expect("a field is shorter than 4 GiB").to_le_bytes());
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_len(bytes.len(), out);
    out.extend_from_slice(bytes);
}

impl Payload for bool {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        reader.word().map(|word| word != 0)
    }

    fn write(&self, out: &mut Vec<u8>) {
        i32::from(*self).write(out);
    }
}

impl Payload for i32 {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        reader.array().map(Self::from_le_bytes)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
}

impl Payload for f32 {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        reader.array().map(Self::from_le_bytes)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
}

impl Payload for Vec<u8> {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        let len = reader.word()?;
        reader.take(len as usize).map(Self::from)
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_bytes(self, out);
    }
}

impl Payload for String {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        Self::from_utf8(Payload::read(reader)?).map_err(|_| FieldError::Utf8)
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_bytes(self.as_bytes(), out);
    }
}

impl<T: Payload> Payload for Vec<T> {
    fn read(reader: &mut Reader) -> Result<Self, FieldError> {
        match reader.word()? as usize {
            count if count > reader.0.len() / 4 => Err(FieldError::PastEnd),
            count => (0..count).map(|_| T::read(reader)).collect(),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_len(self.len(), out);
        self.iter().for_each(|element| element.write(out));
    }
}

/// The Rust type of a field.
pub trait Field: Sized {
    const KIND: Kind;
    const IS_NULLABLE: bool = false;

    fn read_after(tag: u32, reader: &mut Reader) -> Result<Self, FieldError>;
    fn write_tagged(&self, out: &mut Vec<u8>);
}

macro_rules! kinds {
    ($($tag:literal $name:literal $type:ty,)*) => {$(
        impl Field for $type {
            const KIND: Kind = Kind { tag: $tag, name: $name };

            fn read_after(tag: u32, reader: &mut Reader) -> Result<Self, FieldError> {
                match tag {
                    $tag => Payload::read(reader),
                    NULL_TAG => Err(FieldError::Null),
                    found => Err(FieldError::Tag { found, expected: Self::KIND }),
                }
            }

            fn write_tagged(&self, out: &mut Vec<u8>) {
                out.extend(Self::KIND.tag.to_le_bytes());
                self.write(out);
            }
        }
    )*};
}

kinds! {
    1 "bool" bool,
    2 "int" i32,
    3 "float" f32,
    4 "str" String,
    5 "raw" Vec<u8>,
    6 "arr_bool" Vec<bool>,
    7 "arr_int" Vec<i32>,
    8 "arr_float" Vec<f32>,
    9 "arr_str" Vec<String>,
    10 "arr_raw" Vec<Vec<u8>>,
}

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;
    const IS_NULLABLE: bool = true;

    fn read_after(tag: u32, reader: &mut Reader) -> Result<Self, FieldError> {
        (tag != NULL_TAG).then(|| T::read_after(tag, reader)).transpose()
    }

    fn write_tagged(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write_tagged(out),
            None => out.extend(NULL_TAG.to_le_bytes()),
        }
    }
}
