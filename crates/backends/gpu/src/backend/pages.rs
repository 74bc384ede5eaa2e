//! Moves pages of the cache between the device and the host. That waits for the device, which a browser cannot do.

use std::task::{Context, Poll, Waker};

use chaski_graph::{PageId, PageKind, Result};

use super::Gpu;
use crate::{Binding, BufferId, Command};

impl Gpu {
    /// A page is its part of each of its pool's buffers, in their order.
    pub(super) fn read_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> Result<()> {
        self.start_tape();
        let mut to = Binding::from(BufferId::READBACK);
        for (from, bytes) in self.pools[kind as usize].parts(page) {
            self.tape.commands.push(Command::Copy { from, to, bytes });
            to.offset += bytes;
        }
        self.tape.need(BufferId::READBACK, to.offset);
        self.run_tape(bytes)
    }

    pub(super) fn write_page(&mut self, kind: PageKind, page: PageId, mut bytes: &[u8]) -> Result<()> {
        // A copy that was asked for earlier may be from this page or to it. And a driver holds on to earlier writes until
        // something is submitted.
        self.start_tape();
        self.run_tape(&mut [])?;
        self.pools[kind as usize].parts(page).try_for_each(|(Binding { buffer, offset }, len)| {
            self.queue.write(buffer, offset, bytes.split_off(..len as usize).expect("it is a whole page"))
        })
    }

    /// Waits for the tape's commands, and fills `read` from [`BufferId::READBACK`].
    fn run_tape(&mut self, read: &mut [u8]) -> Result<()> {
        self.provide()?;
        self.queue.submit(&self.tape.commands, read.len() as u64)?;
        let mut take = |floats: &[f32]| read.copy_from_slice(&bytemuck::cast_slice(floats)[..read.len()]);
        let Poll::Ready(outcome) = self.queue.poll(&mut Context::from_waker(Waker::noop()), &mut take) else {
            unreachable!("a native queue waits")
        };
        self.conclude(outcome)
    }
}
