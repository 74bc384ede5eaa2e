//! Fetches and decodes the files of requests. A few kilobytes can unpack to a gigabyte, so files take turns.

use std::sync::Arc;

use chaski_api::{Answer, Decoding, Fault, FaultKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::answer::off_thread;
use crate::fetch::{Fetcher, Reach};

const DECODED_AT_ONCE: usize = 2;
const FETCHED_AT_ONCE: usize = 4;
/// The bodies of all requests that wait for a turn, of which each counts as at least the smallest.
const WAITING_BYTES: usize = 1 << 30;
const SMALLEST_BYTES: usize = 4 << 20;
/// The tokens of decoded media in all requests, unless the context is longer. Each takes up to 12 KiB of pixels.
const HELD_TOKENS: usize = 1 << 17;

pub struct Media {
    fetcher: Option<Fetcher>,
    fetching: Arc<Semaphore>,
    decoding: Arc<Semaphore>,
    waiting_bytes: Arc<Semaphore>,
    held_tokens: Arc<Semaphore>,
}

/// A request's share of the room for decoded media.
pub type Share = Vec<OwnedSemaphorePermit>;

impl Media {
    pub fn new(reach: Option<Reach>, context_len: usize) -> Self {
        let [fetching, decoding, waiting_bytes, held_tokens] =
            [FETCHED_AT_ONCE, DECODED_AT_ONCE, WAITING_BYTES, HELD_TOKENS.max(context_len)]
                .map(|permits| Arc::new(Semaphore::new(permits)));
        Self { fetcher: reach.map(Fetcher::new), fetching, decoding, waiting_bytes, held_tokens }
    }

    /// Decodes the next file of a request whose body had `body_len` bytes.
    pub async fn step(&self, mut decoding: Decoding, body_len: usize, share: &mut Share) -> Result<Answer, Fault> {
        let _waiting = take(&self.waiting_bytes, body_len.max(SMALLEST_BYTES))?;
        // A turn goes along with its work, which runs on if the client leaves.
        let mut fetching = None;
        if let Some((link, fetcher)) = decoding.link().map(str::to_owned).zip(self.fetcher.clone()) {
            let turn = self.fetching.clone().acquire_owned().await.ok();
            let (outcome, turn) = off_thread(move || (fetcher.get(&link), turn)).await?;
            decoding.fetched(outcome)?;
            fetching = turn;
        }
        let turns = (fetching, self.decoding.clone().acquire_owned().await);
        let (tokens, answer) = off_thread(|| (decoding.step(), turns)).await?.0?;
        share.push(take(&self.held_tokens, tokens)?);
        Ok(answer)
    }
}

fn take(room: &Arc<Semaphore>, amount: usize) -> Result<OwnedSemaphorePermit, Fault> {
    let permit = room.clone().try_acquire_many_owned(amount.try_into().unwrap_or(u32::MAX));
    permit.map_err(|_| FaultKind::TooManyRequests.because("too many images and recordings wait; try again shortly"))
}
