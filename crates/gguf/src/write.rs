//! Writes GGUF version 3 as a stream, so that no tensor has to be whole in memory.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use crate::read::Entry;
use crate::value::Encoded;
use crate::{MAGIC, Metadata, Result, TensorInfo};

const VERSION: u32 = 3;

/// Takes the data of each tensor in turn, in pieces of any size, and adds the padding between tensors.
pub struct Writer<W> {
    out: W,
    alignment: u64,
    position: u64,
    /// The bytes that each unfinished tensor still lacks.
    lacking: VecDeque<usize>,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(out: W, metadata: &Metadata, tensors: &[TensorInfo]) -> Result<Self> {
        let alignment = metadata.alignment()?;
        let mut header = MAGIC.to_vec();
        VERSION.encode(&mut header);
        (tensors.len() as u64).encode(&mut header);
        (metadata.iter().len() as u64).encode(&mut header);
        for (key, value) in metadata.iter() {
            key.to_owned().encode(&mut header);
            value.encode(&mut header);
        }
        let mut offset = 0;
        for info in tensors {
            Entry { info: info.clone(), offset }.encode(&mut header);
            offset += (info.bytes() as u64).next_multiple_of(alignment);
        }
        let lacking = tensors.iter().map(TensorInfo::bytes).filter(|&bytes| bytes > 0).collect();
        let mut writer = Self { out, alignment, position: 0, lacking };
        writer.put(&header)?;
        writer.pad()?;
        Ok(writer)
    }

    /// Appends tensor data.
    pub fn write(&mut self, mut data: &[u8]) -> Result<()> {
        while !data.is_empty() {
            let lacking =
                self.lacking.pop_front().ok_or_else(|| io::Error::other("more data than the tensors hold"))?;
            let (piece, rest) = data.split_at(lacking.min(data.len()));
            self.put(piece)?;
            match lacking - piece.len() {
                0 => self.pad()?,
                still_lacking => self.lacking.push_front(still_lacking),
            }
            data = rest;
        }
        Ok(())
    }

    /// Checks that every tensor was written, and flushes.
    pub fn finish(mut self) -> Result<W> {
        if !self.lacking.is_empty() {
            return Err(io::Error::other("less data than the tensors hold").into());
        }
        self.out.flush()?;
        Ok(self.out)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn pad(&mut self) -> io::Result<()> {
        let padding = self.position.next_multiple_of(self.alignment) - self.position;
        self.position += io::copy(&mut io::repeat(0).take(padding), &mut self.out)?;
        Ok(())
    }
}
