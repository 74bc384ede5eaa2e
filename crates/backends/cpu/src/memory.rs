//! Memory in cache lines, and allocation that fails with an error.

use std::io;

use bytemuck::{Pod, Zeroable};
use chaski_graph::{Error, Result};

/// One aligned cache line, which is also one vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

impl Line {
    /// The line as an array of smaller things.
    #[inline(always)]
    pub fn view<T: Pod>(&self) -> &T {
        bytemuck::cast_ref(self)
    }

    #[inline(always)]
    pub fn view_mut<T: Pod>(&mut self) -> &mut T {
        bytemuck::cast_mut(self)
    }
}

/// The first `len` items of `buffer`, which grows if it must and never shrinks, so that most steps allocate nothing.
pub fn grown<T: Zeroable + Clone>(buffer: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    if buffer.len() < len {
        buffer.try_reserve_exact(len - buffer.len()).map_err(|_| out_of_memory::<T>(len))?;
        buffer.resize(len, T::zeroed());
    }
    Ok(&mut buffer[..len])
}

fn out_of_memory<T>(len: usize) -> Error {
    Error::OutOfMemory(len.saturating_mul(size_of::<T>()))
}

/// The zeroed block that holds all weights. Huge pages make filling it about three times as fast.
#[cfg(unix)]
pub struct Arena(memmap2::MmapMut);

#[cfg(unix)]
impl Arena {
    pub fn new(lines: usize) -> Result<Self> {
        let map = memmap2::MmapMut::map_anon(lines * size_of::<Line>()).map_err(|_| out_of_memory::<Line>(lines))?;
        // Only advice: without huge pages everything still works.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }

    /// Keeps the block from being swapped out.
    pub fn lock(&self) -> io::Result<()> {
        self.0.lock()
    }
}

/// The zeroed block that holds all weights.
#[cfg(not(unix))]
pub struct Arena(Vec<Line>);

#[cfg(not(unix))]
impl Arena {
    pub fn new(lines: usize) -> Result<Self> {
        let mut arena = Vec::new();
        grown(&mut arena, lines)?;
        Ok(Self(arena))
    }

    pub fn lock(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Arena {
    pub fn lines(&self) -> &[Line] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn lines_mut(&mut self) -> &mut [Line] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
