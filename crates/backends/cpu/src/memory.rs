//! Memory in cache lines, and allocation that fails with an error.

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
#[cfg(target_os = "linux")]
pub struct Arena(memmap2::MmapMut);

#[cfg(target_os = "linux")]
impl Arena {
    pub fn new(lines: usize) -> Result<Self> {
        let map = memmap2::MmapMut::map_anon(lines * size_of::<Line>()).map_err(|_| out_of_memory::<Line>(lines))?;
        // Only advice: without huge pages everything still works.
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }
}

/// The zeroed block that holds all weights.
#[cfg(not(target_os = "linux"))]
pub struct Arena(Vec<Line>);

#[cfg(not(target_os = "linux"))]
impl Arena {
    pub fn new(lines: usize) -> Result<Self> {
        let mut arena = Vec::new();
        grown(&mut arena, lines)?;
        Ok(Self(arena))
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
