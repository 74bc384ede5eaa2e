//! Reads request bodies, within bounds on their size, their time, and how many large ones there are at once.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use chaski_api::{Fault, FaultKind};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

const LARGE_BYTES: usize = 256 << 10;
/// How long a client has to send a head, to send a body once it is that body's turn, or to take more of an answer.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Large bodies take turns, so that they neither fill the memory nor keep small ones waiting.
pub struct Intake(Arc<Semaphore>);

/// A whole body. If it is large, it has a turn until it is dropped.
#[derive(Default)]
pub struct Received {
    bytes: Vec<u8>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Received {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// glibc would keep what parsing has freed, and once for each thread.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
impl Drop for Received {
    fn drop(&mut self) {
        if self.turn.is_some() {
            // SAFETY: it only gives free memory back to the system, and takes the allocator's locks to do so.
            unsafe { libc::malloc_trim(0) };
        }
    }
}

impl Intake {
    pub fn new(large_at_once: usize) -> Self {
        Self(Arc::new(Semaphore::new(large_at_once)))
    }

    pub async fn read(&self, body: Body, max_bytes: usize) -> Result<Received, Fault> {
        let (declared, mut parts) = (body.size_hint().lower(), body.into_data_stream());
        let (mut received, mut deadline) = (Received::default(), Instant::now() + PATIENCE);
        while declared.max(received.bytes.len() as u64) <= max_bytes as u64 {
            if received.bytes.len() > LARGE_BYTES && received.turn.is_none() {
                received.turn = self.0.clone().acquire_owned().await.ok();
                deadline = Instant::now() + PATIENCE;
            }
            match timeout_at(deadline, parts.next()).await {
                Ok(None) => return Ok(received),
                Ok(Some(Ok(part))) => received.bytes.extend_from_slice(&part),
                Ok(Some(Err(cause))) => return Err(FaultKind::BadRequest.because(cause)),
                Err(_) => return Err(FaultKind::RequestTimeout.because("the rest of the body did not come")),
            }
        }
        Err(FaultKind::TooLarge.because(format_args!("the body is larger than {} MiB; send less", max_bytes >> 20)))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_body_waits_for_its_turn_and_a_small_one_does_not() {
        let intake = Intake::new(1);
        let read_at_once = |len| intake.read(Body::from(vec![b' '; len]), 1 << 20).now_or_never().map(Result::unwrap);
        let first = read_at_once(LARGE_BYTES + 1).unwrap();
        assert!(read_at_once(LARGE_BYTES + 1).is_none());
        assert_eq!(read_at_once(LARGE_BYTES).unwrap().bytes().len(), LARGE_BYTES);
        drop(first);
        assert!(read_at_once(1 << 20).is_some());
    }
}
