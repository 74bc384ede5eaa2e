//! Fetches and decodes the files of requests. A few kilobytes can unpack to a gigabyte, so files take turns.

use std::sync::Arc;

use chaski_api::{Answer, BuiltInDecoders, Decoding, Fault, FaultKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::answer::off_thread;
use crate::fetch::{Fetcher, Reach};

const DECODED_AT_ONCE: usize = 2;
const FETCHED_AT_ONCE: usize = 4;
/// The bodies of all requests that have files left to decode.
const WAITING_BYTES: usize = 1 << 30;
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

    /// Decodes all files of a request whose body had `body_len` bytes.
    pub async fn decode(&self, mut decoding: Decoding, body_len: usize, share: &mut Share) -> Result<Answer, Fault> {
        let _waiting = take(&self.waiting_bytes, body_len)?;
        loop {
            let (tokens, answer) = self.decode_next(decoding).await?;
            share.push(take(&self.held_tokens, tokens)?);
            let Answer::Decoding(rest) = answer else { return Ok(answer) };
            decoding = rest;
        }
    }

    async fn decode_next(&self, mut decoding: Decoding) -> Result<(usize, Answer), Fault> {
        // A turn goes along with its work, which runs on if the client leaves.
        let mut fetching = None;
        if let Some((link, fetcher)) = decoding.link().map(str::to_owned).zip(self.fetcher.clone()) {
            let turn = self.fetching.clone().acquire_owned().await.ok();
            let (outcome, turn) = off_thread(move || (fetcher.get(&link), turn)).await?;
            decoding.fetched(outcome)?;
            fetching = turn;
        }
        let turns = (fetching, self.decoding.clone().acquire_owned().await);
        off_thread(|| (decoding.step(&BuiltInDecoders), turns)).await?.0
    }
}

fn take(room: &Arc<Semaphore>, amount: usize) -> Result<OwnedSemaphorePermit, Fault> {
    let permit = room.clone().try_acquire_many_owned(amount.try_into().unwrap_or(u32::MAX));
    permit.map_err(|_| FaultKind::TooManyRequests.because("too many images and recordings wait; try again shortly"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::{Duration, Instant};

    use base64::prelude::{BASE64_STANDARD, Engine as _};
    use chaski_api::{Arrival, LoadOptions, ProjectorFile, ROUTES, Service, ServiceOptions};
    use chaski_engine::Engine;
    use chaski_gguf::Gguf;
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    /// A tiny model, and requests to it with any number of pictures.
    fn model() -> (Engine, impl Fn(usize) -> Decoding) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/media/gemma3");
        let projector = ProjectorFile::open(&folder.join("mmproj.gguf"), true);
        let options = LoadOptions { threads: 1, ..LoadOptions::default() };
        let loaded = chaski_api::load_with(&Gguf::open(&folder.join("model.gguf")).unwrap(), Some(projector), &options);
        let chaski_api::Loaded { engine, language, limits, about } = loaded.unwrap();
        let options = ServiceOptions { names: vec!["tiny".into()], ..ServiceOptions::default() };
        let service = Service::new(language, limits, about, options).unwrap();
        let url = BASE64_STANDARD.encode(std::fs::read(folder.join("image.png")).unwrap());
        let request = move |pictures| {
            let parts = vec![json!({"type": "image_url", "image_url": url}); pictures];
            let body = json!({"messages": [{"role": "user", "content": parts}], "max_tokens": 1}).to_string();
            let chat = ROUTES.iter().find(|route| route.paths[0] == "/v1/chat/completions").unwrap();
            let Ok((Answer::Decoding(decoding), _)) = service.answer(chat, body.as_bytes(), &Arrival::default()) else {
                panic!("there is nothing to decode")
            };
            decoding
        };
        (engine, request)
    }

    fn is_refused(outcome: Result<Answer, Fault>) -> bool {
        outcome.map_err(|fault| assert_eq!(fault.kind, FaultKind::TooManyRequests)).is_err()
    }

    #[tokio::test]
    async fn a_body_is_refused_while_others_fill_the_room_for_waiting() {
        let (media, (_, request)) = (Media::new(None, 0), model());
        let no_turns = media.decoding.acquire_many(DECODED_AT_ONCE as u32).await;
        let mut shares = [Share::new(), Share::new()];
        let [first, second] = &mut shares;
        let (first, ()) = tokio::join!(biased; media.decode(request(2), WAITING_BYTES - 9, first), async {
            assert!(is_refused(media.decode(request(1), 10, second).await));
            drop(no_turns);
        });
        assert!(!is_refused(first) && !is_refused(media.decode(request(1), WAITING_BYTES, second).await));
    }

    #[tokio::test]
    async fn decoded_media_take_room_until_the_engine_is_done_whether_or_not_the_answer_is_read() {
        let (engine, request) = model();
        let room = 3 * request(1).step(&BuiltInDecoders).unwrap().0;
        let media = Media { held_tokens: Arc::new(Semaphore::new(room)), ..Media::new(None, 0) };
        let (driver, queue) = Driver::new(engine, 1);
        let mut place = queue.admit().unwrap();
        let Ok(Answer::Pending(tasks, _)) = media.decode(request(2), 0, &mut place.share).await else { panic!() };
        let _unread = queue.submit(place.into(), tasks, Instant::now()).unwrap();
        assert!(is_refused(media.decode(request(2), 0, &mut Share::new()).await));
        assert!(!is_refused(media.decode(request(1), 0, &mut Share::new()).await));

        std::thread::spawn(|| driver.run());
        let all_room = tokio::time::timeout(Duration::from_secs(120), media.held_tokens.acquire_many(room as u32));
        assert!(all_room.await.is_ok());
    }
}
