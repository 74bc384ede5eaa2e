//! The GGUF container (reading, writing, split files) and its block types.
//!
//! Internal to chaski: this API may change in any release.

mod block;
mod block_type;
mod code_books;
mod coding;
mod error;
#[cfg(not(target_family = "wasm"))]
mod file;
mod metadata;
mod quantize;
mod read;
mod source;
mod tabled;
mod tensor;
mod value;
mod write;

pub use block::Block;
pub use block_type::BlockType;
pub use coding::{Coding, Scaling};
pub use error::{Error, Result};
#[cfg(not(target_family = "wasm"))]
pub use file::MappedFile;
pub use metadata::Metadata;
pub use read::{Gguf, split_names};
pub use source::Source;
pub use tensor::{Tensor, TensorInfo};
pub use value::{Array, FromValue, Value};
pub use write::Writer;

const MAGIC: [u8; 4] = *b"GGUF";
