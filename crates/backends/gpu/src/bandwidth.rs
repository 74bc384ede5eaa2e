//! Measures how fast a device's memory is, which bounds how fast it can generate.

use std::future::poll_fn;
use std::time::{Duration, Instant};

use chaski_graph::Result;

use crate::{BufferId, Command, Device};

/// Several times the largest caches.
const BUFFER_BYTES: u64 = 512 << 20;
const COPIES: usize = 8;
const ROUNDS: usize = 5;

/// The bytes that are read and written in a second while one buffer is copied to another: the best of some rounds.
pub async fn copy_bandwidth(device: &dyn Device) -> Result<f64> {
    let (mut queue, bytes) = (device.queue()?, BUFFER_BYTES.min(device.info().max_buffer / 16 * 16));
    let [a, b] = [0, 1].map(|index| BufferId(BufferId::SCRATCH.0 + index));
    [a, b].into_iter().try_for_each(|buffer| queue.allocate(buffer, bytes))?;
    let copies = [(a, b), (b, a)].map(|(from, to)| Command::Copy { from: from.into(), to: to.into(), bytes });
    let mut best = Duration::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        queue.submit(&copies.repeat(COPIES / 2), 0)?;
        poll_fn(|context| queue.poll(context, &mut |_| {})).await?;
        best = best.min(start.elapsed());
    }
    Ok((2 * COPIES as u64 * bytes) as f64 / best.as_secs_f64())
}
