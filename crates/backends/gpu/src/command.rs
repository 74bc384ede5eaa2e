//! The work that a queue is given.

use crate::{Kernel, PARAM_WORDS};

/// The most buffers that a kernel reads, besides the tables. With those, the output and the state, they are the eight
/// that WebGPU grants.
pub const MAX_INPUTS: usize = 5;

/// Names a buffer of a queue. The numbers are dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub u32);

impl BufferId {
    /// What a step's kernels look up: tokens, angles, pages. It also stands in for an input that a kernel will not read.
    pub const TABLES: Self = Self(0);
    /// Rows on their way to the device. It is only copied from.
    pub const UPLOAD: Self = Self(1);
    /// Rows on their way back. It is only copied to.
    pub const READBACK: Self = Self(2);
    /// Stands in for the state of a kernel that has none.
    pub const NO_STATE: Self = Self(3);
    /// The first of those that hold something within one step of the plan.
    pub(crate) const SCRATCH: Self = Self(4);

    /// The number, for use as an index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A buffer from an offset in bytes on. For a kernel the offset is a multiple of 1024, and of 4096 where a binding
/// has room for 32 rows. The end is the buffer's, or the furthest that the device can bind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the type's line describes its fields")]
pub struct Binding {
    pub buffer: BufferId,
    pub offset: u64,
}

impl From<BufferId> for Binding {
    fn from(buffer: BufferId) -> Self {
        Self { buffer, offset: 0 }
    }
}

/// One run of a kernel. Its arguments are the parameters, the output, the tables, the inputs, and any state.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    /// What runs.
    pub kernel: Kernel,
    /// The words of its [`Recipe::params`](crate::Recipe::params).
    pub params: [u32; PARAM_WORDS],
    /// Where its results go, which is none of the inputs.
    pub out: Binding,
    /// As many as the kernel takes.
    pub inputs: [Option<Binding>; MAX_INPUTS],
    /// The pages that a recurrent kernel both reads and writes.
    pub state: Option<BufferId>,
    /// The number of work-groups on each axis, from 1 to 65535.
    pub groups: [u32; 3],
}

/// Something that a queue does. Sizes are above zero, and sizes and offsets are multiples of 4.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
#[allow(clippy::large_enum_variant, reason = "nearly all commands are dispatches")]
pub enum Command {
    /// Runs a kernel.
    Dispatch(Dispatch),
    /// Copies from one buffer to another.
    Copy { from: Binding, to: Binding, bytes: u64 },
    /// Writes zeros.
    Clear { to: Binding, bytes: u64 },
}

impl Command {
    /// The run of a kernel, if it is one.
    pub fn as_dispatch(&self) -> Option<&Dispatch> {
        if let Self::Dispatch(dispatch) = self { Some(dispatch) } else { None }
    }
}
