//! What a driver provides.

use std::fmt;
use std::task::{Context, Poll};

use chaski_graph::Result;

use crate::{BufferId, Command, Kernel};

/// What sort of hardware a device is, the most welcome first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the system's memory.
    Integrated,
    /// A CPU that acts as a GPU, which is slower than the CPU back end.
    Software,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Software => "software",
        })
    }
}

/// Facts about a device.
#[derive(Clone, Debug)]
pub struct Info {
    /// What its maker calls it.
    pub name: String,
    /// The driver and its version.
    pub driver: String,
    /// What sort it is.
    pub kind: Kind,
    /// The bytes that it has for buffers, if the driver tells.
    pub memory: Option<u64>,
    /// The largest buffer.
    pub max_buffer: u64,
    /// The most of a buffer that a kernel can see.
    pub max_binding: u64,
    /// Whether its kernels use subgroup operations.
    pub has_subgroups: bool,
}

/// Whether devices that have subgroups may use them. `CHASKI_NO_SUBGROUPS` is a way around a driver that gets them wrong.
pub fn uses_subgroups() -> bool {
    std::env::var_os("CHASKI_NO_SUBGROUPS").is_none_or(|value| value.is_empty() || value == "0")
}

/// A GPU. Its queues share the kernels that have been built.
pub trait Device: Send + Sync {
    /// Its name and limits.
    fn info(&self) -> &Info;

    /// A queue without buffers.
    fn queue(&self) -> Result<Box<dyn Queue>>;
}

/// Holds one back end's buffers, and does what it is given in order. A failure may show only at the next poll.
pub trait Queue: Send {
    /// Makes a kernel ready, unless it is.
    fn build(&mut self, kernel: Kernel) -> Result<()>;

    /// Makes a buffer of zeros, in place of any that has this id. The size is a multiple of 16.
    fn allocate(&mut self, buffer: BufferId, bytes: u64) -> Result<()>;

    /// Writes whole words.
    fn write(&mut self, to: BufferId, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Starts commands whose kernels are built, and then reads the start of [`BufferId::READBACK`].
    fn submit(&mut self, commands: &[Command], read_bytes: u64) -> Result<()>;

    /// Once the submission has ended, gives `take` what it has read. Where a thread may block, this waits.
    fn poll(&mut self, context: &mut Context<'_>, take: &mut dyn FnMut(&[f32])) -> Poll<Result<()>>;
}
