//! Parses a GGUF header. Every count is checked against the file's size before anything is allocated for it.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::value::Encoded;
use crate::{BlockType, Error, MAGIC, Metadata, Result, Source, Tensor, TensorInfo, Value};

/// A model file's metadata and tensors. Tensor data is read on demand.
#[derive(Clone, Debug, Default)]
pub struct Gguf {
    /// The keys and values.
    pub metadata: Metadata,
    tensors: IndexMap<String, Tensor>,
}

impl Gguf {
    /// Reads the header of one file.
    pub fn read(source: Arc<dyn Source>) -> Result<Self> {
        let size = source.size();
        let start = source.read(0, size.min(16) as usize)?;
        if !start.starts_with(&MAGIC) {
            return Err(Error::NotGguf(start.into_owned()));
        }
        let cursor = &mut Cursor { source: &*source, position: 4, buffer: Cow::Borrowed(&[]), used: 0 };
        let version = u32::decode(cursor)?;
        if !matches!(version, 2 | 3) {
            return Err(Error::Version(version));
        }
        let tensor_count = cursor.count("the tensor count", Entry::MIN_BYTES)?;
        let key_count = cursor.count("the metadata count", String::MIN_BYTES + Value::MIN_BYTES)?;

        let mut gguf = Self::default();
        for _ in 0..key_count {
            let key = String::decode(cursor)?;
            if gguf.metadata.value(&key).is_some() {
                return Err(Error::Damaged(format!("metadata key {key:?} appears twice")));
            }
            gguf.metadata.set(key, Value::decode(cursor)?);
        }
        let entries = (0..tensor_count).map(|_| Entry::decode(cursor)).collect::<Result<Vec<_>>>()?;
        let data_start = cursor.position.next_multiple_of(gguf.metadata.alignment()?);
        for Entry { info, offset } in entries {
            gguf.add(Tensor::new(info, source.clone(), data_start.saturating_add(offset))?)?;
        }
        source.release(0, cursor.position as usize);
        Ok(gguf)
    }

    /// Makes one model of its parts, given in order. A file that is not split is its own only part.
    pub fn join(parts: Vec<Self>) -> Result<Self> {
        let given = parts.len();
        let mut whole = Self::default();
        for (index, part) in parts.into_iter().enumerate() {
            let count = part.metadata.optional("split.count")?.unwrap_or(1usize).max(1);
            let number = part.metadata.optional("split.no")?.unwrap_or(0u32) as usize;
            if count > given {
                return Err(Error::Split(format!("only {given} of the model's {count} parts can be found")));
            }
            if (number, count) != (index, given) {
                let (number, index) = (number.saturating_add(1), index + 1);
                return Err(Error::Split(format!("part {number} of {count} was given as part {index} of {given}")));
            }
            part.tensors.into_values().try_for_each(|tensor| whole.add(tensor))?;
            if index == 0 {
                whole.metadata = part.metadata;
            }
        }
        let found = whole.tensors.len();
        if let Some(expected) = whole.metadata.optional("split.tensors.count")?.filter(|&n: &usize| n != found) {
            return Err(Error::Split(format!("the parts hold {found} tensors instead of {expected}")));
        }
        for key in ["split.no", "split.count", "split.tensors.count"] {
            whole.metadata.remove(key);
        }
        Ok(whole)
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    /// All tensors, in the file's order.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.tensors.values()
    }

    /// The number of weights, and their bytes.
    pub fn size(&self) -> (u64, u64) {
        let total = |measure: fn(&TensorInfo) -> usize| self.tensors().map(|tensor| measure(tensor) as u64).sum();
        (total(TensorInfo::elements), total(TensorInfo::bytes))
    }

    fn add(&mut self, tensor: Tensor) -> Result<()> {
        match self.tensors.insert(tensor.name().to_owned(), tensor) {
            Some(twin) => Err(Error::Damaged(format!("tensor {:?} appears twice", twin.name()))),
            None => Ok(()),
        }
    }
}

/// The names of all parts, in order, if `name` ends like `-00002-of-00003.gguf`.
pub fn split_names(name: &str) -> Option<Vec<String>> {
    let number = |digits: &str| digits.parse::<u16>().ok().filter(|_| digits.len() == 5);
    let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, index) = rest.rsplit_once('-')?;
    let parts = 1..=number(count)?;
    parts.contains(&number(index)?).then(|| parts.map(|part| format!("{stem}-{part:05}-of-{count}.gguf")).collect())
}

/// A row of the header's table of tensors.
pub(crate) struct Entry {
    pub info: TensorInfo,
    /// From the start of the data section.
    pub offset: u64,
}

impl Encoded for Entry {
    const MIN_BYTES: u64 = 24;

    fn decode(cursor: &mut Cursor) -> Result<Self> {
        let name = String::decode(cursor)?;
        let dimensions = u32::decode(cursor)?;
        if dimensions as usize > TensorInfo::MAX_DIMENSIONS {
            return Err(Error::Damaged(format!("tensor {name:?} has {dimensions} dimensions")));
        }
        let shape = (0..dimensions).map(|_| Ok(u64::decode(cursor)?.try_into().unwrap_or(usize::MAX)));
        let shape = shape.collect::<Result<_>>()?;
        let block_type = BlockType::from_id(u32::decode(cursor)?)
            .map_err(|type_name| Error::UnsupportedType { tensor: name.clone(), name: type_name })?;
        Ok(Self { info: TensorInfo::new(name, shape, block_type)?, offset: u64::decode(cursor)? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.info.name().to_owned().encode(out);
        (self.info.shape().len() as u32).encode(out);
        self.info.shape().iter().for_each(|&len| (len as u64).encode(out));
        (self.info.block_type() as u32).encode(out);
        self.offset.encode(out);
    }
}

/// Reads a source from front to back, in few large reads.
pub(crate) struct Cursor<'a> {
    source: &'a dyn Source,
    position: u64,
    buffer: Cow<'a, [u8]>,
    used: usize,
}

impl Cursor<'_> {
    const READ_AHEAD: u64 = 1 << 20;

    pub fn take(&mut self, len: usize) -> Result<&[u8]> {
        if len > self.buffer.len() - self.used {
            if len as u64 > self.remaining() {
                return Err(self.past_end("the header".to_owned()));
            }
            self.buffer = self.source.read(self.position, len.max(self.remaining().min(Self::READ_AHEAD) as usize))?;
            self.used = 0;
        }
        self.position += len as u64;
        self.used += len;
        Ok(&self.buffer[self.used - len..self.used])
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("take gives the length asked for"))
    }

    /// Reads the number of items that follow, and checks that the file has room for them.
    pub fn count(&mut self, what: &str, item_bytes: u64) -> Result<usize> {
        let count = u64::decode(self)?;
        let fitting = usize::try_from(count).ok().filter(|_| count <= self.remaining() / item_bytes);
        fitting.ok_or_else(|| self.past_end(format!("{what} ({count})")))
    }

    fn remaining(&self) -> u64 {
        self.source.size() - self.position
    }

    fn past_end(&self, what: String) -> Error {
        Error::PastEnd { what, size: self.source.size() }
    }
}
