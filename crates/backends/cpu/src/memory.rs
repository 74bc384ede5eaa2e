//! Memory in cache lines, and allocation that fails with an error.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};
use chaski_graph::{Error, Result};

/// One aligned cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

impl Line {
    /// How many numbers of 32 bits it holds.
    pub const WORDS: usize = 16;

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
        buffer.try_reserve_exact(len - buffer.len()).map_err(|_| Error::OutOfMemory(bytes_of::<T>(len)))?;
        buffer.resize(len, T::zeroed());
    }
    Ok(&mut buffer[..len])
}

/// Floats from the start of a line, so that no vector straddles two and no two tasks write to one.
#[derive(Clone, Default)]
pub struct Buffer(Vec<Line>);

impl Buffer {
    /// As [`grown`].
    pub fn grown(&mut self, len: usize) -> Result<&mut [f32]> {
        grown(&mut self.0, len.div_ceil(Line::WORDS))?;
        Ok(&mut self[..len])
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Space that a thread keeps from task to task.
#[derive(Default)]
pub struct Scratch(Vec<Line>);

impl Scratch {
    /// `len` lines, holding whatever an earlier task left.
    pub fn lines(&mut self, len: usize) -> &mut [Line] {
        self.0.resize(self.0.len().max(len), Line::zeroed());
        &mut self.0[..len]
    }

    /// The same, as floats.
    pub fn floats(&mut self, len: usize) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(self.lines(len.div_ceil(Line::WORDS)))[..len]
    }

    /// The same, as one value that fills whole lines, and so many further lines.
    pub fn view<T: Pod>(&mut self, more: usize) -> (&mut T, &mut [Line]) {
        let len = size_of::<T>() / size_of::<Line>();
        let (value, lines) = self.lines(len + more).split_at_mut(len);
        (&mut bytemuck::cast_slice_mut(value)[0], lines)
    }
}

fn bytes_of<T>(len: usize) -> u64 {
    (len as u64).saturating_mul(size_of::<T>() as u64)
}

/// Zeroed memory for the weights or the cache. It comes in slabs, since on wasm32 one allocation ends at 2 GB.
#[derive(Default)]
pub struct Arena(Vec<Slab>);

impl Arena {
    /// Each slab has this many lines.
    pub fn new(slab_lines: &[usize]) -> Result<Self> {
        let slabs: Option<Vec<_>> = slab_lines.iter().map(|&lines| reserve(lines)).collect();
        let needed = || Error::OutOfMemory(slab_lines.iter().map(|&lines| bytes_of::<Line>(lines)).sum());
        let slabs = slabs.ok_or_else(needed)?.into_iter();
        // Only now that all fit, so that a refusal is quick.
        #[cfg(target_family = "wasm")]
        let slabs = slabs.zip(slab_lines).map(|(mut slab, &lines)| {
            slab.resize(lines, Line::zeroed());
            slab
        });
        Ok(Self(slabs.collect()))
    }

    /// Whether the system gives a slab its memory only as that is used.
    pub const IS_LAZY: bool = cfg!(not(target_family = "wasm"));

    /// Adds slabs of this many lines until there are `count`.
    pub fn extend_to(&mut self, count: usize, lines: usize) -> Result<()> {
        while self.0.len() < count {
            self.0.append(&mut Self::new(&[lines])?.0);
        }
        Ok(())
    }

    pub fn slabs(&self) -> usize {
        self.0.len()
    }

    pub fn slab(&self, index: usize) -> &[Line] {
        bytemuck::cast_slice(&self.0[index])
    }

    pub fn slab_mut(&mut self, index: usize) -> &mut [Line] {
        bytemuck::cast_slice_mut(&mut self.0[index])
    }

    /// Two stretches that do not overlap, each of its slab.
    pub fn pair(&mut self, [(a_slab, a), (b_slab, b)]: [(usize, Range<usize>); 2]) -> [&mut [Line]; 2] {
        if a_slab == b_slab {
            return self.slab_mut(a_slab).get_disjoint_mut([a, b]).expect("they do not overlap");
        }
        let slabs = self.0.get_disjoint_mut([a_slab, b_slab]).expect("both exist");
        let [first, second]: [&mut [Line]; 2] = slabs.map(|slab| bytemuck::cast_slice_mut(slab));
        [&mut first[a], &mut second[b]]
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|slab| size_of_val(&slab[..])).sum()
    }

    /// Keeps it from being swapped out.
    pub fn lock(&self) -> io::Result<()> {
        #[cfg(unix)]
        return self.0.iter().try_for_each(Slab::lock);
        #[cfg(not(unix))]
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(target_family = "wasm"))]
type Slab = memmap2::MmapMut;

#[cfg(not(target_family = "wasm"))]
fn reserve(lines: usize) -> Option<Slab> {
    let map = Slab::map_anon(lines.checked_mul(size_of::<Line>())?).ok()?;
    // Huge pages make filling it three times as fast, and attention a third faster, but everything works without them.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Some(map)
}

#[cfg(target_family = "wasm")]
type Slab = Vec<Line>;

#[cfg(target_family = "wasm")]
fn reserve(lines: usize) -> Option<Slab> {
    let mut slab = Vec::new();
    slab.try_reserve_exact(lines).ok().map(|()| slab)
}
