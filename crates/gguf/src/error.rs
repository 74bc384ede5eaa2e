//! What can be wrong with a GGUF file. The caller adds the file's name.

use crate::BlockType;

/// The result of reading or writing GGUF.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a GGUF file, worded for the person who has to mend it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a GGUF file (it starts with \"{}\"); give a .gguf file or a Hugging Face model folder", .0.escape_ascii())]
    NotGguf(Vec<u8>),
    #[error("GGUF version {0} is not supported; use a little-endian file of version 2 or 3")]
    Version(u32),
    #[error("{what} goes past the end of the file ({size} bytes); it is truncated or damaged, so download it again")]
    PastEnd { what: String, size: u64 },
    #[error("{0}; the file is damaged, so download or convert it again")]
    Damaged(String),
    #[error("out of memory: tensor {0:?} is too large for 32-bit addresses; choose a smaller model")]
    TooLarge(String),
    #[error("tensor {tensor:?} has the unsupported type {name}; use a file made of {}", BlockType::names())]
    UnsupportedType { tensor: String, name: String },
    #[error("metadata key {0:?} is missing; convert the model again")]
    MissingKey(String),
    #[error("metadata key {key:?} should be {expected} but is {found}; convert the model again")]
    WrongType { key: String, expected: &'static str, found: String },
    #[error("{0}; keep all parts of a split model in one folder, under their original names")]
    Split(String),
    #[error("part {name}: {cause}")]
    InPart { name: String, cause: Box<Error> },
}
